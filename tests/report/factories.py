"""Factories of plans and scores, for tests of the reports."""

from pathlib import Path

import numpy as np

from transferable.datasets.tasks import Task
from transferable.report import records
from transferable.report.results import Benchmark

PUBLISHED = Path(__file__).parents[2] / "data" / "published"
OFFICE31 = ["A-D", "A-W", "D-A", "D-W", "W-A", "W-D"]


def build_score(accuracy, tasks, seed_offsets=(-0.2, 0, 0.2), fingerprint="current", **fields):
    """Return a score with one `accuracy` for all `tasks`, or a list of one for each."""

    def build_fields(value):
        by_seed = [value + offset for offset in seed_offsets] if value else []
        return {"accuracy": value, "spread": 0.2, "class_mean": value, "by_seed": by_seed} | fields

    values = accuracy if isinstance(accuracy, list) else [accuracy] * len(tasks)
    return records.MethodScore(
        **build_fields(accuracy and float(np.mean(values))),
        precision="float32",
        seeds=len(seed_offsets),
        fingerprint=fingerprint,
        tasks={task: build_fields(value) for task, value in zip(tasks, values, strict=True)},
    )


def build_analysis(*tasks_by_seed, fingerprint="current"):
    return [
        records.AnalysisRecord(seed=seed, fingerprint=fingerprint, details="", tasks=tasks)
        for seed, tasks in enumerate(tasks_by_seed)
    ]


def build_planned_method(name, note=""):
    return records.PlannedMethod(title=name, note=note, seeds=3, fingerprint="current")


def build_benchmark(name, tasks, scores, analyses=None, notes=None, **plan_fields):
    """Return a benchmark whose plan lists exactly `scores` and `analyses`."""
    defaults = {
        "name": name,
        "title": name,
        "dataset": name,
        "on": True,
        "tasks": [Task(task, "source", "target", "target") for task in tasks],
        "development": [],
        "methods": {key: build_planned_method(key, (notes or {}).get(key, "")) for key in scores},
        "analyses": {kind: {"fingerprint": "current", "methods": {}} for kind in analyses or {}},
    }
    return Benchmark(records.BenchmarkPlan(**defaults | plan_fields), scores, analyses or {})
