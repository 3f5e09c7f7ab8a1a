"""The train stages of the Office-31 study on a GPU, against the same with one fit at a time.

As under DVC on Linux, each stage runs in a new fork of a process that has imported the libraries.
With method names as arguments, only those run, and nothing is recorded.
"""

import multiprocessing
import os
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from common import ROOT, make_synthetic_task, measure_seconds
from gpu_common import OFFICE31_DOMAINS, exit_without_cuda, record_comparisons

from transferable.pipeline.paths import FEATURES_DIRECTORY, RUNS_DIRECTORY
from transferable.pipeline.plan.benchmarks import BenchmarkPlanner, PlanFiles
from transferable.pipeline.plan.params import read_params
from transferable.pipeline.storage import write_rows
from transferable.pipeline.train import train_method
from transferable.runtime.compute.device import choose_device
from transferable.runtime.parallel.jobs import WORKERS_VARIABLE
from transferable.utils.atomic_io import write_json

STUDY = BENCHMARK = "office31"


def run_in_fork(function, *arguments) -> bool:
    """Return whether `function` succeeded. This process must not initialise CUDA before a fork."""
    process = multiprocessing.get_context("fork").Process(target=function, args=arguments)
    process.start()
    process.join()
    return process.exitcode == 0


def write_features() -> str:
    """Write the benchmark's features in the working directory, and return their description."""
    directory = FEATURES_DIRECTORY / BENCHMARK
    if (ROOT / directory).is_dir():
        shutil.copytree(ROOT / directory, directory)
        return "ResNet-50 features"
    (amazon_count, _), (dslr_count, _), (webcam_count, _) = OFFICE31_DOMAINS.values()
    X, y, X_target, y_target = make_synthetic_task(
        amazon_count, dslr_count + webcam_count, 2048, 31
    )
    domains = {"amazon": (X, y), "dslr": (X_target[:dslr_count], y_target[:dslr_count])}
    domains["webcam"] = X_target[dslr_count:], y_target[dslr_count:]
    for name, (rows, labels) in domains.items():
        write_rows(directory, name, rows)
        write_json(directory / "labels" / f"{name}.json", list(map(str, labels)))
    return "synthetic features"


def run_stage(method: str, worker_count: str) -> tuple[float, bytes]:
    """Return the time and the predictions of the stage `method`. An empty count is the default."""
    os.environ[WORKERS_VARIABLE] = worker_count
    seconds = measure_seconds(
        lambda: run_in_fork(train_method, BENCHMARK, method) or sys.exit(f"{method} failed.")
    )
    return seconds, (RUNS_DIRECTORY / BENCHMARK / method / "predictions.safetensors").read_bytes()


def compare_study(methods: list[str]) -> None:
    params, files = read_params(ROOT / "params.yaml"), PlanFiles()
    with chdir(ROOT):
        BenchmarkPlanner(params, BENCHMARK, files).add_plans()
    for path, content in files.items():
        write_json(path, content)
    description, seconds, serial_seconds = write_features(), [], []
    for method in methods or params.studies[STUDY].methods:
        (elapsed, actual), (serial_elapsed, expected) = (run_stage(method, n) for n in ("", "1"))
        print(f"{method}: {elapsed:.1f} s, against {serial_elapsed:.1f} s", flush=True)
        assert actual == expected, f"The predictions of {method} depend on the concurrent fits."
        seconds.append(elapsed)
        serial_seconds.append(serial_elapsed)
    if not methods:
        inputs, peer = f"{len(seconds)} methods, {description}", "one fit at a time"
        record_comparisons("The Office-31 study", inputs, sum(seconds), {peer: sum(serial_seconds)})


if __name__ == "__main__":
    if sys.platform != "linux":
        print("Skipped: gpu_study.py needs Linux.")
        sys.exit()
    exit_without_cuda(run_in_fork(lambda: sys.exit(choose_device().type != "cuda")))
    with tempfile.TemporaryDirectory() as directory, chdir(Path(directory)):
        compare_study(sys.argv[1:])
