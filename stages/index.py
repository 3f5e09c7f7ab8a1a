"""Read and validate a custom data set: index.py DATASET SECTION."""

import sys

import _bootstrap  # noqa: F401

from transferable.pipeline.custom_datasets import index_dataset
from transferable.pipeline.plan.cache_keys import verify_cache_key
from transferable.pipeline.plan.schema import DatasetPlan

if __name__ == "__main__":
    with verify_cache_key(DatasetPlan.get_path(sys.argv[1])):
        index_dataset(*sys.argv[1:])
