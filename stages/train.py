"""Fit a method on every task and seed: train.py BENCHMARK METHOD."""

import sys

import _bootstrap  # noqa: F401

from transferable.pipeline.plan.cache_keys import verify_cache_key
from transferable.pipeline.plan.schema import TrainPlan
from transferable.pipeline.train import train_method

if __name__ == "__main__":
    benchmark, method = sys.argv[1:]
    with verify_cache_key(TrainPlan.get_path(benchmark, method)):
        train_method(benchmark, method)
