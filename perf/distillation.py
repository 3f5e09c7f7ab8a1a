"""Accuracy and cost of the distilled student, with `auto` as its teacher.

Usage: distillation.py [BENCHMARK...]. The default is every benchmark in BENCHMARKS whose features
are in data/features. The recorded rows of the other benchmarks are retained.

Both models are fitted on two thirds of each target, and scored on those and on the held-out third.
A difference is the student's accuracy minus the teacher's, in percentage points.
"""

import os
import sys
import time
import tracemalloc

import numpy as np
from common import (
    PERF_RESULTS_DIRECTORY,
    ROOT,
    make_synthetic_task,
    measure_seconds,
    record_rows,
)
from scipy import sparse

import transferable
from transferable.datasets.catalogue import CATALOGUE
from transferable.pipeline.paths import FEATURES_DIRECTORY
from transferable.pipeline.storage import read_labels, read_rows
from transferable.training.distillation import distil_predictor
from transferable.utils.atomic_io import read_json

BENCHMARKS = ["heart", "wine", "mushrooms", "adult", "electricity", "gas", "music", "msrc_voc"]
BENCHMARKS += ["mnist_usps", "pacs", "reviews", "sentences", "office31", "office_home", "amazon"]
COST = "cost"  # In place of a benchmark name, it selects the measurement of time and memory.


def compare_on_task(benchmark: str, task) -> list[tuple[float, float, float]]:
    """Return the difference, the agreement and the total variation on fitted and held-out rows."""
    X, target = (read_rows(benchmark, name, task.source) for name in (task.source, task.target))
    y, target_labels = (read_labels(benchmark, name) for name in (task.source, task.target))
    order = np.random.default_rng(0).permutation(len(target_labels))
    fitted, held_out = np.split(order, [2 * len(order) // 3])
    teacher = transferable.create("auto").fit(X, y, X_target=target[fitted])
    student = distil_predictor(teacher.predict_proba, target[fitted], source_rows=X)
    results = []
    for indices in fitted, held_out:
        expected, actual = (model.predict_proba(target[indices]) for model in (teacher, student))
        teacher_accuracy, student_accuracy = (
            np.mean(teacher.classes_[probabilities.argmax(1)] == target_labels[indices])
            for probabilities in (expected, actual)
        )
        agreement = np.mean(actual.argmax(1) == expected.argmax(1))
        variation = abs(actual - expected).sum(1).mean() / 2
        results.append((100 * (student_accuracy - teacher_accuracy), 100 * agreement, variation))
    print(benchmark, task.name, len(held_out), np.round(results, 3).tolist(), flush=True)
    return results


def compare_on_benchmark(benchmark: str) -> list[dict]:
    """Summarise the tasks of `benchmark` whose two domains have stored features."""
    domains = {path.stem for path in (FEATURES_DIRECTORY / benchmark / "rows").iterdir()}
    tasks = [task for task in CATALOGUE[benchmark].tasks if {task.source, task.target} <= domains]
    results = np.array([compare_on_task(benchmark, task) for task in tasks])
    return [
        {
            "Benchmark": benchmark,
            "Rows": subset,
            "Tasks": len(differences),
            "Mean difference": differences.mean(),
            "Worst difference": differences.min(),
            "Tasks below -2": int((differences < -2).sum()),
            "Agreement (%)": agreements.mean(),
            "Total variation": variations.mean(),
        }
        for subset, (differences, agreements, variations) in zip(
            ["fitted", "held out"], results.transpose(1, 2, 0), strict=True
        )
    ]


def measure_cost(description: str, method: str, X, y, target) -> dict:
    """Measure distillation with a teacher that was fitted on at most 2,000 target rows."""
    teacher = transferable.create(method).fit(X, y, X_target=target[:2000])
    start = time.process_time()
    student = distil_predictor(teacher.predict_proba, target, source_rows=X)
    seconds = time.process_time() - start
    tracemalloc.start()  # It slows the run, and excludes the memory of the teacher's tensors.
    distil_predictor(teacher.predict_proba, target, source_rows=X)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {
        "Target": description,
        "Teacher": method,
        "CPU (s)": seconds,
        "Peak arrays (MiB)": peak_bytes / 2**20,
        "Student (KiB)": sum(array.nbytes for array in vars(student).values()) / 2**10,
        "One row (ms)": 1000 * measure_seconds(lambda: student.predict_proba(target[:1]), 50),
    }


def iter_cost_cases():
    for row_count, column_count in (500, 100), (200_000, 100), (2000, 2048):
        X, y, target, _ = make_synthetic_task(500, row_count, column_count, 5)
        yield f"{row_count:,} x {column_count:,}", "auto", X, y, target
    rng, shape = np.random.default_rng(0), (20_000, 100_000)
    words = (shape[1] ** rng.random((shape[0], 100))).astype(int).ravel()  # Zipf's law.
    row_indices = np.arange(shape[0]).repeat(100)
    counts = sparse.csr_array((np.ones(len(words), np.float32), (row_indices, words)), shape)
    yield "20,000 x 100,000, sparse", "svm", counts[:200], np.arange(200) % 2, counts


if __name__ == "__main__":
    os.chdir(ROOT)
    available = [name for name in BENCHMARKS if (FEATURES_DIRECTORY / name).is_dir()]
    path = PERF_RESULTS_DIRECTORY / "distillation.json"
    for name in sys.argv[1:] or [*available, COST]:
        if name == COST:
            record_rows("distillation_cost", [measure_cost(*case) for case in iter_cost_cases()])
        elif name not in available:
            sys.exit(f"{name} must be one of {BENCHMARKS}, and needs `dvc repro extract@{name}`.")
        else:
            rows = compare_on_benchmark(name)
            previous = read_json(path)["rows"] if path.exists() else []
            rows += [row for row in previous if row["Benchmark"] != name]
            record_rows(
                "distillation", sorted(rows, key=lambda r: BENCHMARKS.index(r["Benchmark"]))
            )
