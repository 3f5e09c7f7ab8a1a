"""Fetch and verify a data set: download.py DATASET."""

import sys

import _bootstrap  # noqa: F401

from transferable.pipeline.download import download_dataset
from transferable.pipeline.plan.cache_keys import verify_cache_key
from transferable.pipeline.plan.schema import DatasetPlan

if __name__ == "__main__":
    with verify_cache_key(DatasetPlan.get_path(sys.argv[1])):
        download_dataset(sys.argv[1])
