"""Run the benchmarks one after another, or those that are named, and renew the docs' tables."""

import subprocess
import sys
from pathlib import Path

PERF_DIRECTORY = Path(__file__).parent
SCRIPTS = ["extraction", "tat_step", "baseline_fits", "estimators", "commands", "scale"]
SCRIPTS += ["reading", "prediction", "examples", "components"]
SCRIPTS += ["gpu_extraction", "gpu_backbone_step", "gpu_study"]  # Each skips without a GPU.
REAL_DATA_SCRIPTS = ["alignment", "skewed_targets", "end_to_end", "int8_accuracy"]
REAL_DATA_SCRIPTS += ["distillation", "readapting", "unknown_classes"]

if all(
    (PERF_DIRECTORY.parent / "data" / part).is_dir()
    for part in ("features/office31", "features/office31_clip", "raw/sentences")
):
    SCRIPTS += REAL_DATA_SCRIPTS
else:
    print(f"Skipped: {', '.join(REAL_DATA_SCRIPTS)}.")
    print("They need `dvc repro extract@office31 extract@office31_clip download@sentences`.")
for name in sys.argv[1:] or SCRIPTS:
    print(f"\n{name}", flush=True)
    subprocess.run([sys.executable, PERF_DIRECTORY / f"{name}.py"], check=True)
subprocess.run([sys.executable, PERF_DIRECTORY / "headline.py"], check=True)
subprocess.run([sys.executable, PERF_DIRECTORY.parent / "docs/update_tables.py"], check=True)
