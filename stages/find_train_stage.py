"""Print the DVC stage that `make row` runs: find_train_stage.py BENCHMARK METHOD."""

import sys

import _bootstrap  # noqa: F401

from transferable.errors import exit_on_user_error
from transferable.pipeline.plan.dvc_stages import find_train_stage

if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("usage: make row BENCHMARK=digits METHOD=dann")
    with exit_on_user_error():
        print(find_train_stage(*sys.argv[1:]))
