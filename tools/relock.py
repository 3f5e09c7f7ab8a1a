"""`make relock`: record the committed results under the current code keys, without running them.

This asserts that the edits change no result, so use it only after a refactor.
"""

import subprocess
import sys
from pathlib import Path

from dvc.utils.serialize import modify_yaml
from lock_state import LOCK_FILE, PLAN_STAGE, compare_with_lock, find_reruns


def update_lock_file() -> None:
    """Update the lock file, and exit with status 1 if any stage's settings or data changed."""
    if status := subprocess.call([sys.executable, "-m", "dvc", "repro", "--quiet", PLAN_STAGE]):
        sys.exit(status)
    states = compare_with_lock(Path())
    refusals = find_reruns(states, include_code=False)
    relocked = [name for name in states if states[name].updates and name not in refusals]
    with modify_yaml(LOCK_FILE) as lock:
        for name in relocked:
            record = lock["stages"][name]
            for entry in (*record["deps"], *record["outs"]):
                entry.update(states[name].updates.get(entry["path"], {}))
    for name in relocked:
        print(f"relocked {name}")
    for name, reason in refusals.items():
        print(f"refused {name}: {reason}", file=sys.stderr)
    print(f"Stages relocked: {len(relocked)}.")
    if refusals:
        sys.exit(f"error: stages refused: {len(refusals)}. Run `dvc repro`, or undo the change.")


if __name__ == "__main__":
    update_lock_file()
