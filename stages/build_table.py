"""Run `make table`, which is not a DVC stage: build_table.py TABLE ROWS COLS BENCHMARK."""

import subprocess
import sys

import _bootstrap  # noqa: F401

from transferable.errors import exit_on_user_error
from transferable.pipeline.evaluate import evaluate_benchmark
from transferable.pipeline.paper_table import TableRequest
from transferable.pipeline.plan.stage import write_plans


def split_names(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.split(","))))


if __name__ == "__main__":
    if len(sys.argv) != 5 or not sys.argv[1]:
        sys.exit(
            "usage: make table TABLE=tat-table1 [ROWS=DANN,TAT] [COLS=A-W,Mean] [BENCHMARK=NAME]"
        )
    name, rows, columns, benchmark = sys.argv[1:]
    request = TableRequest(name.lower(), split_names(rows), split_names(columns), benchmark)
    with exit_on_user_error():
        write_plans()
        # Without targets, `dvc repro` would run the whole pipeline.
        if (stages := request.list_stages()) and (
            status := subprocess.call([sys.executable, "-m", "dvc", "repro", *stages])
        ):
            sys.exit(status)
        for result in request.list_results():
            evaluate_benchmark(*result)
        print(f"Wrote {request.write_files()}, and the same table as .md, .csv and .tex.")
