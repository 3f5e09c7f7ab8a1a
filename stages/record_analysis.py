"""Copy a computed analysis to metrics/: record_analysis.py KIND BENCHMARK."""

import sys

import _bootstrap  # noqa: F401

from transferable.pipeline.paths import PLAN_DIRECTORY
from transferable.pipeline.plan.cache_keys import verify_cache_key
from transferable.pipeline.record_analysis import record_analysis

if __name__ == "__main__":
    with verify_cache_key(PLAN_DIRECTORY / "record_analysis.json"):
        record_analysis(*sys.argv[1:])
