"""Decision boundaries and generated examples, for features with two columns (TAT figure 4)."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from transferable.domains import to_dense
from transferable.errors import InputError
from transferable.measures.cross_validation import sample_domain_pair
from transferable.pipeline.analyses._jobs import RAW, Job, average_tasks, run_cases
from transferable.pipeline.analysis_plan import AnalysisPlan, AnalysisSettings

GRID_SIZE = 100
MAX_PLOTTED_ROWS = 400


class Settings(AnalysisSettings):
    repeated = False
    quantity = "accuracy"

    methods: Annotated[list[str], Field(min_length=1)] = ["source_only", "tat"]  # noqa: RUF012


def run(plan: AnalysisPlan) -> dict[str, Any]:
    tasks = {
        task: cases[RAW] | {"methods": {name: cases[name] for name in plan.methods}}
        for task, cases in run_cases(plan, _compute_boundary, [RAW, *plan.methods]).items()
    }
    models = {name: task["methods"] for name, task in tasks.items()}
    metrics = average_tasks(models, lambda model: model["accuracy"])
    return {"tasks": {}, "metrics": metrics, "details": tasks}


def _compute_boundary(job: Job) -> dict[str, Any]:
    if job.source.shape[1] != 2:
        raise InputError(
            f"{job.plan.benchmark} has {job.source.shape[1]} columns, and a boundary can be drawn "
            "only for two. Remove it from analyses.boundaries.benchmarks in params.yaml."
        )
    source_indices, target_indices = sample_domain_pair(job.source, job.target, MAX_PLOTTED_ROWS)
    source, target = to_dense(job.source[source_indices]), to_dense(job.target[target_indices])
    labels = job.source_labels[source_indices]
    points = np.concatenate([source, target])
    margin = 0.1 * np.ptp(points, axis=0)
    axes = np.linspace(points.min(axis=0) - margin, points.max(axis=0) + margin, GRID_SIZE).T
    if job.case == RAW:
        return {"axes": axes, "source": source, "labels": labels, "target": target}
    model = job.fit(job.case)
    grid = np.stack(np.meshgrid(*axes), axis=2).reshape(-1, 2)
    has_examples = hasattr(model, "transferable_examples")
    return {
        "accuracy": job.compute_accuracy(model),
        "probabilities": model.predict_proba(grid).reshape(GRID_SIZE, GRID_SIZE, -1),
        "examples": model.transferable_examples(source, labels, target) if has_examples else None,
    }
