"""Check params.yaml and write the plan of every stage."""

import _bootstrap  # noqa: F401

from transferable.errors import exit_on_user_error
from transferable.pipeline.plan.stage import write_plans

if __name__ == "__main__":
    with exit_on_user_error():
        write_plans()
