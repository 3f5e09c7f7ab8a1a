"""Extract a benchmark's features: extract.py BENCHMARK."""

import sys

import _bootstrap  # noqa: F401

from transferable.pipeline.extract import extract_benchmark
from transferable.pipeline.plan.cache_keys import verify_cache_key
from transferable.pipeline.plan.schema import FeaturePlan

if __name__ == "__main__":
    with verify_cache_key(FeaturePlan.get_path(sys.argv[1])):
        extract_benchmark(sys.argv[1])
