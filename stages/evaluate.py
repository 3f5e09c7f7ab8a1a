"""Score a benchmark's predictions: evaluate.py BENCHMARK [METHOD...]."""

import sys

import _bootstrap  # noqa: F401

from transferable.pipeline.evaluate import evaluate_benchmark
from transferable.pipeline.paths import PLAN_DIRECTORY
from transferable.pipeline.plan.cache_keys import verify_cache_key

if __name__ == "__main__":
    with verify_cache_key(PLAN_DIRECTORY / "evaluate.json"):
        evaluate_benchmark(*sys.argv[1:])
