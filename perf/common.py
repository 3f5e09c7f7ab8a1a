"""Inputs, timers and result files for the speed benchmarks."""

import os
import platform
import sys
import time
from pathlib import Path

import numpy as np
from joblib import cpu_count

from transferable.domains import Domain, read_domains
from transferable.pipeline.paths import FEATURES_DIRECTORY, RAW_DIRECTORY
from transferable.pipeline.storage import read_labels, read_rows
from transferable.runtime.compute.huge_pages import enable_huge_pages
from transferable.utils.atomic_io import read_json, write_json

ROOT = Path(__file__).parent.parent
PERF_RESULTS_DIRECTORY = ROOT / "perf" / "results"
sys.path.append(str(ROOT / "tests"))  # For the tests' reference implementations.
enable_huge_pages()  # As in the stages and the command.

OFFICE31_SHAPE = 2817, 795, 2048, 31
VISDA_SHAPE = 152_397, 55_388, 2048, 12


def make_synthetic_task(
    source_count: int, target_count: int, feature_count: int, class_count: int
) -> tuple:
    """Return X, y, X_target and y_target: rectified mixtures of 64 shifted latent factors."""
    rng = np.random.default_rng(0)
    mixing = rng.standard_normal((64, feature_count), np.float32) / 8
    centres, shift = 0.6 * rng.normal(size=(class_count, 64)), 0.6 * rng.normal(size=64)
    parts = []
    for count, offset in (source_count, 0), (target_count, shift):
        labels, rows = (
            rng.permutation(count) % class_count,
            np.empty((count, feature_count), np.float32),
        )
        for start in range(0, count, 4096):
            factors = centres[labels[start : start + 4096]] + offset
            factors += rng.normal(size=factors.shape)
            noise = rng.random((len(factors), feature_count), np.float32) - 0.5
            rows[start : start + 4096] = (factors.astype(np.float32) @ mixing + 3 * noise).clip(0)
        parts += [rows, labels]
    return tuple(parts)


def measure_seconds(function, repeat_count: int = 1) -> float:
    """Return the minimum wall time of `repeat_count` calls of `function`."""

    def time_call() -> float:
        start = time.perf_counter()
        function()
        return time.perf_counter() - start

    return min(time_call() for _ in range(repeat_count))


def measure_step_ms(train, steps: int, repeat_count: int = 3) -> float:
    """Return the marginal time of a step of `train`, from two runs so that set-up cancels out."""
    warm_up_steps = max(1, steps // 5)
    short_seconds, long_seconds = (
        measure_seconds(lambda n=n: train(n), repeat_count)
        for n in (warm_up_steps, warm_up_steps + steps)
    )
    return 1000 * (long_seconds - short_seconds) / steps


def scale_step_count(cpu_step_count: int) -> int:
    """Multiply `cpu_step_count` on a GPU, whose steps are short relative to the timing noise."""
    return cpu_step_count * (10 if get_hardware_kind() == "GPU" else 1)


def get_peak_mib(usage) -> float:
    """Return the peak memory of `usage`, a `resource.struct_rusage`."""
    return usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def list_training_precisions() -> list[str]:
    from transferable.runtime.compute.device import choose_device
    from transferable.runtime.compute.precision import has_bfloat16

    return ["float32", "bfloat16"] if has_bfloat16(choose_device()) else ["float32"]


def record_rows(name: str, rows: list[dict], machines: list[str] | None = None) -> None:
    write_json(
        PERF_RESULTS_DIRECTORY / f"{name}.json",
        {"machines": machines or [describe_machine()], "rows": _round_rows(rows)},
    )


def record_by_hardware(name: str, rows: list[dict]) -> None:
    """Replace the rows of this kind of hardware, and keep those that other machines gave."""
    path, hardware_kind = PERF_RESULTS_DIRECTORY / f"{name}.json", get_hardware_kind()
    previous = read_json(path) if path.exists() else {"machines": [], "rows": []}
    machines = [line for line in previous["machines"] if not line.startswith(f"{hardware_kind}: ")]
    other_rows = [row for row in previous["rows"] if row["Hardware"] != hardware_kind]
    rows = other_rows + [{"Hardware": hardware_kind} | row for row in _round_rows(rows)]
    rows.sort(key=lambda row: row["Hardware"])
    write_json(path, {"machines": sorted([*machines, describe_machine()]), "rows": rows})


def _round_rows(rows: list[dict]) -> list[dict]:
    def round_value(column: str, value):
        digits = 5 if "cosine" in column else 4 if "accuracy" in column else 3
        return float(f"{value:.{digits}g}") if isinstance(value, float) else value

    rows = [{column: round_value(column, value) for column, value in row.items()} for row in rows]
    print(*rows, sep="\n")
    return rows


def get_hardware_kind() -> str:
    """Return the device class, since virtual machines of different speeds share a CPU name."""
    import torch

    from transferable.runtime.compute.device import choose_device
    from transferable.runtime.compute.precision import has_bfloat16

    device = choose_device()
    if device.type != "cpu":
        return "GPU"
    return (
        "bfloat16 CPU" if has_bfloat16(device) else f"{torch.backends.cpu.get_cpu_capability()} CPU"
    )


def describe_machine() -> str:
    import torch

    from transferable.runtime.compute.device import choose_device

    cpuinfo_path = Path("/proc/cpuinfo")
    lines = cpuinfo_path.read_text().splitlines() if cpuinfo_path.exists() else []
    names = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    name = next(names, platform.processor())
    if choose_device().type == "cuda":
        name = torch.cuda.get_device_name()
    version = torch.__version__.partition("+")[0]
    return f"{get_hardware_kind()}: {name}, {cpu_count()} cores, torch {version}"


def read_office31_task(source: str, target: str, benchmark: str = "office31") -> tuple:
    """Return X, y, X_target and y_target from the pipeline's features, or exit if absent."""
    if not (ROOT / FEATURES_DIRECTORY / benchmark).is_dir():
        sys.exit(f"{Path(sys.argv[0]).name} needs `dvc repro extract@{benchmark}`.")
    os.chdir(ROOT)
    parts = []
    for domain in source, target:
        labels = np.unique(read_labels(benchmark, domain), return_inverse=True)[1]
        parts += [read_rows(benchmark, domain, source), labels]
    return tuple(parts)


def read_raw_domains(dataset: str) -> dict[str, Domain]:
    if not (ROOT / RAW_DIRECTORY / dataset).is_dir():
        sys.exit(f"{Path(sys.argv[0]).name} needs `dvc repro download@{dataset}`.")
    return read_domains(ROOT / RAW_DIRECTORY / dataset)
