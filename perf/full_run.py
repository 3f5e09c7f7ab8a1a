"""The cost of the whole pipeline. It takes hours, so `make bench` leaves it out.

Arguments go to `dvc repro`, and `--force` times every stage anew. Each stage's time is kept, so a
run may be stopped or made in parts, even on several machines.
"""

import re
import shutil
import subprocess
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

import yaml
from common import ROOT, describe_machine, record_rows
from huggingface_hub import scan_cache_dir

from transferable.pipeline.paths import (
    FEATURES_DIRECTORY,
    PLAN_DIRECTORY,
    RAW_DIRECTORY,
    RESULTS_DIRECTORY,
    RUNS_DIRECTORY,
)
from transferable.runtime.stage_cache import CACHE_PATH
from transferable.utils.atomic_io import read_json, write_json

STAGE_SECONDS_FILE = ROOT / "perf" / "results" / "stage_seconds.json"
# By the first word of a stage's name: its row, and where it writes.
PARTS = {
    "download": ("Data sets, unpacked", [RAW_DIRECTORY]),
    "extract": ("Features and fine-tuning", [FEATURES_DIRECTORY]),
    "train": ("Training", [RUNS_DIRECTORY]),
    "compute": ("Analyses", [Path("data/analyses")]),
    "": ("Plan, scores and reports", [PLAN_DIRECTORY, RESULTS_DIRECTORY, Path("reports")]),
}


def time_stages(arguments: list[str]) -> dict[str, dict]:
    """Run `dvc repro` with `arguments`, and return all recorded times, DVC's overhead included."""
    times, machine_name = (
        read_json(STAGE_SECONDS_FILE) if STAGE_SECONDS_FILE.exists() else {},
        describe_machine(),
    )
    if "--force" in arguments:  # Otherwise a stage would reuse the arrays of the previous run.
        shutil.rmtree(ROOT / CACHE_PATH, ignore_errors=True)
    command = [sys.executable, "-u", "-m", "dvc", "repro", *arguments]
    stage, start = None, time.perf_counter()
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout:
            if match := re.match(r"Running stage '(.+)'", line):
                stage = match[1]
                print(time.strftime("%X"), line, end="", flush=True)
            elif not line.strip():  # DVC ends a stage's lines with an empty one.
                if stage:
                    seconds = round(time.perf_counter() - start, 1)
                    times[stage] = {"seconds": seconds, "machine": machine_name}
                    write_json(STAGE_SECONDS_FILE, times)
                stage, start = None, time.perf_counter()
    if process.returncode:
        sys.exit(process.returncode)
    return times


def sum_minutes_by_part(times: dict[str, dict]) -> dict[str, Counter]:
    """Sum `times` by hardware and part, since a total over processors would describe none."""
    command = [sys.executable, "-m", "dvc", "stage", "list", "--name-only"]
    stages = subprocess.check_output(command, cwd=ROOT, text=True).split()
    if untimed := set(stages) - set(times):
        sys.exit(f"{len(untimed)} stages were cached, and so not timed. Add --force.")
    minutes = defaultdict(Counter)
    for stage in stages:
        prefix = re.match("[a-z]+", stage)[0]
        hardware = times[stage]["machine"].partition(":")[0]
        minutes[hardware][prefix if prefix in PARTS else ""] += times[stage]["seconds"] / 60
    return minutes


def sum_output_megabytes(directories: list[Path]) -> int:
    """Sum the outputs under `directories` from the lock file, which lists absent ones too."""
    stages = yaml.safe_load((ROOT / "dvc.lock").read_text())["stages"].values()
    outputs = {Path(out["path"]): out["size"] for stage in stages for out in stage["outs"]}
    sizes = (size for path, size in outputs.items() if any(map(path.is_relative_to, directories)))
    return round(sum(sizes) / 1e6)


def sum_backbone_megabytes() -> int:
    plans = " ".join(
        path.read_text() for path in (ROOT / PLAN_DIRECTORY / "features").glob("*.json")
    )
    repos = [r for r in scan_cache_dir().repos if r.repo_id.removeprefix("timm/") in plans]
    return round(sum(repo.size_on_disk for repo in repos) / 1e6)


def build_cost_rows(times: dict[str, dict]) -> list[dict]:
    minutes = sum_minutes_by_part(times)
    columns = [*(f"Minutes, {hardware}" for hardware in minutes), "Disk (MB)"]
    parts = {"Backbones, downloaded": [0] * len(minutes) + [sum_backbone_megabytes()]} | {
        title: [
            *(by_part[prefix] for by_part in minutes.values()),
            sum_output_megabytes(directories),
        ]
        for prefix, (title, directories) in PARTS.items()
    }
    parts["All"] = [sum(column) for column in zip(*parts.values(), strict=True)]
    return [
        {"Part": title} | {name: cost or None for name, cost in zip(columns, row, strict=True)}
        for title, row in parts.items()
    ]


if __name__ == "__main__":
    times = time_stages(sys.argv[1:])
    if all(argument.startswith("-") for argument in sys.argv[1:]):  # No target, so every stage.
        record_rows(
            "full_run",
            build_cost_rows(times),
            sorted({entry["machine"] for entry in times.values()}),
        )
