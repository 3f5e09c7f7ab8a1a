"""Hash the files of a custom data set: watch.py DATASET."""

import sys

import _bootstrap  # noqa: F401

from transferable.errors import exit_on_user_error
from transferable.pipeline.custom_datasets import hash_dataset_files

if __name__ == "__main__":
    with exit_on_user_error():
        hash_dataset_files(sys.argv[1])
