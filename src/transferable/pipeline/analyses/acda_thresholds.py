"""ACDA's confidence threshold (table 5, figure 5) and its most confident errors (figure 4)."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from transferable.domains import UNLABELLED
from transferable.methods.acda import fit_variants
from transferable.pipeline.analyses._jobs import Job, average_tasks, check_single_method, run_tasks
from transferable.pipeline.analysis_plan import AnalysisPlan, AnalysisSettings
from transferable.pipeline.storage import read_ids
from transferable.settings import Fraction

PAPER_THRESHOLDS = [0.5, 0.7, 0.9, 0.9999, 0.9999999, 1.0]


class Settings(AnalysisSettings):
    quantity = "accuracy"

    methods: list[str] = ["acda"]  # noqa: RUF012
    thresholds: Annotated[list[Fraction], Field(min_length=1)] = PAPER_THRESHOLDS
    mistakes: Annotated[int, Field(ge=0, le=100)] = 2  # The number displayed per task.

    def check_methods(self, methods: dict[str, dict[str, Any]]) -> None:
        check_single_method(methods, "acda")


def run(plan: AnalysisPlan) -> dict[str, Any]:
    tasks = run_tasks(plan, _sweep_thresholds)
    ids, mistakes = read_ids(plan.benchmark), {}
    for task in plan.tasks:
        mistakes[task.name] = tasks[task.name].pop("mistakes")
        for mistake in mistakes[task.name]:
            mistake["id"] = ids[task.target][mistake.pop("row")]
    sweeps = {name: task["thresholds"] for name, task in tasks.items()}
    metrics = average_tasks(sweeps, lambda result: result["accuracy"])
    return {"tasks": tasks, "metrics": metrics, "details": mistakes}


def _sweep_thresholds(job: Job) -> dict[str, Any]:
    thresholds = sorted(set(job.plan.settings["thresholds"]))
    variants = [{"threshold": threshold} for threshold in thresholds]
    base = job.create_estimator(
        job.case, transfer=True, class_fraction=None
    )  # The paper's selection.
    models = fit_variants(base, variants, job.source, job.source_labels, job.target)
    probabilities = models[0].first_round_
    confidence, predicted = probabilities.max(axis=1), models[0].classes_[probabilities.argmax(1)]
    labels, is_labelled = job.target_labels, job.target_labels != UNLABELLED
    is_wrong = is_labelled & (predicted != labels)
    mistake_indices = np.flatnonzero(is_wrong)[np.argsort(-confidence[is_wrong], kind="stable")]
    sweep = {
        np.format_float_positional(threshold, trim="-"): {
            "selected": np.sum(confidence >= threshold),
            "wrong": np.sum(confidence[is_wrong] >= threshold) if is_labelled.any() else None,
            "accuracy": job.compute_accuracy(model),
        }
        for threshold, model in zip(thresholds, models, strict=True)
    }
    mistakes = [
        {"row": i, "label": labels[i], "predicted": predicted[i], "confidence": confidence[i]}
        for i in mistake_indices[: job.plan.settings["mistakes"]]
    ]
    return {"rows": len(confidence), "thresholds": sweep, "mistakes": mistakes}
