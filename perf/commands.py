"""Process times of the `transferable` command, against a script of pandas and boosted trees."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from common import OFFICE31_SHAPE, get_peak_mib, make_synthetic_task, record_by_hardware

BASELINE_SCRIPT = """
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
source, target = pd.read_csv("source.csv"), pd.read_csv("target.csv")
labels = source.pop("label")
pd.Series(HistGradientBoostingClassifier().fit(source, labels).predict(target)).to_csv("plain.csv")
"""
COMMANDS = {
    "adapt": ["adapt", "source.csv", "target.csv", "--out", "model"],
    "predict": ["predict", "model", "target.csv", "--out", "new.csv"],
}
# Source rows, target rows, columns and classes, mapped to the number of repeats.
# On 31 classes, boosted trees take minutes, which would bias the ratio in our favour.
CASES = {(300, 200, 100, 5): 3, (*OFFICE31_SHAPE[:3], 2): 1, (20_000, 200_000, 10, 5): 1}


def measure_process(command: list, directory: str) -> tuple[float, float]:
    """Run `command` in `directory`, and return its wall seconds and its peak memory in GiB."""
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=directory, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed.")
    return time.perf_counter() - start, get_peak_mib(usage) / 1024


def run_measurements() -> list[dict]:
    rows, program = [], Path(sys.executable).with_name("transferable")
    for shape, repeat_count in CASES.items():
        with tempfile.TemporaryDirectory() as directory:
            X, y, target, _ = make_synthetic_task(*shape)
            tables = {"source": pd.DataFrame(X).add_prefix("x").assign(label=y)}
            tables["target"] = pd.DataFrame(target).add_prefix("x")
            for name, table in tables.items():
                table.to_csv(Path(directory, f"{name}.csv"), index=False)
            baseline_seconds, _ = min(
                measure_process([sys.executable, "-c", BASELINE_SCRIPT], directory)
                for _ in range(repeat_count)
            )
            for name, arguments in COMMANDS.items():
                our_seconds, peak_gib = min(
                    measure_process([program, *arguments], directory) for _ in range(repeat_count)
                )
                row = {"Command": name, "Rows": "{:,} + {:,}".format(*shape), "Columns": shape[2]}
                row |= {
                    "Time (s)": our_seconds,
                    "Memory (GiB)": peak_gib,
                    "Plain script (s)": baseline_seconds,
                }
                rows.append(row | {"Times as long": our_seconds / baseline_seconds})
    return rows


if __name__ == "__main__":
    record_by_hardware("commands", run_measurements())
