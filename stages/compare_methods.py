"""Run `make compare`, which is not a DVC stage: compare_methods.py BENCHMARK METHOD BASELINE."""

import sys

import _bootstrap  # noqa: F401

from transferable.errors import exit_on_user_error
from transferable.pipeline.compare import compare_methods

if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit("usage: make compare BENCHMARK=office31 METHOD=tat RIVAL=cdan")
    with exit_on_user_error():
        print(compare_methods(*sys.argv[1:]))
