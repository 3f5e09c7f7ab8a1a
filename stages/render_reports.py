"""Run `make tables`, which is not a DVC stage: render every report from metrics/ alone."""

import _bootstrap  # noqa: F401

from transferable.errors import exit_on_user_error
from transferable.pipeline.plan.stage import write_plans
from transferable.pipeline.report import render_all_reports

if __name__ == "__main__":
    with exit_on_user_error():
        write_plans()
        render_all_reports()
