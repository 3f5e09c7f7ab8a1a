"""Fit a method and its backbone on images: train_end_to_end.py BENCHMARK METHOD."""

import sys

import _bootstrap  # noqa: F401

from transferable.pipeline.plan.cache_keys import verify_cache_key
from transferable.pipeline.plan.schema import TrainPlan
from transferable.pipeline.recipes.end_to_end import read_images
from transferable.pipeline.train import train_method

if __name__ == "__main__":
    benchmark, method = sys.argv[1:]
    with verify_cache_key(TrainPlan.get_path(benchmark, method)):
        settings = TrainPlan.load(benchmark, method).inputs.features
        train_method(benchmark, method, lambda _, name, __: read_images(benchmark, name, settings))
