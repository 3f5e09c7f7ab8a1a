"""`make status`: list the stages that the working tree's edits would rerun, with their minutes."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from lock_state import compare_with_lock, find_reruns

STAGE_SECONDS_FILE = Path("perf/results/stage_seconds.json")
UNLINKED_PATHS = "data", "data/plan", "metrics"  # The plan stage writes into these.


def print_status() -> None:
    """Print a line for each stage that would rerun and a total, or nothing if there is none."""
    with tempfile.TemporaryDirectory() as directory:  # The plan must not modify the working tree.
        Path(directory, "data").mkdir()
        for path in (*Path().iterdir(), *Path().glob("data/*")):  # A backbone may be a local path.
            if path.as_posix() not in UNLINKED_PATHS:
                Path(directory, path).symlink_to(path.absolute())
        if status := subprocess.call([sys.executable, "stages/plan.py"], cwd=directory):
            sys.exit(status)
        reasons = find_reruns(compare_with_lock(Path(directory)), include_code=True)
    if not reasons:
        return
    timings = json.loads(STAGE_SECONDS_FILE.read_bytes()) if STAGE_SECONDS_FILE.exists() else {}
    minutes = {name: timings[name]["seconds"] / 60 for name in reasons if name in timings}
    name_width = max(map(len, reasons))
    for name, reason in reasons.items():
        duration = f"{minutes[name]:.1f} min" if name in minutes else "untimed"
        print(f"{name:<{name_width}}  {duration:>9}  {reason}")
    untimed_count = len(reasons) - len(minutes)
    print(
        f"Stages to rerun: {len(reasons)}, with {sum(minutes.values()):.1f} recorded minutes"
        + (f" and {untimed_count} untimed." if untimed_count else ".")
    )


if __name__ == "__main__":
    print_status()
