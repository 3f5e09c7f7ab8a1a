"""Lambda for the raw and the learned features, and spectra of the weights (TAT figure 2)."""

from typing import Any

import numpy as np

from transferable.domains import UNLABELLED
from transferable.measures.adaptability import compute_joint_errors
from transferable.measures.cross_validation import FOLD_COUNT, make_holdout_mask, summarise_folds
from transferable.measures.spectra import compute_relative_singular_values
from transferable.pipeline.analyses._jobs import RAW, Job, average_tasks, run_cases
from transferable.pipeline.analyses._representations import HOLDOUT_STRIDE, learn_representation
from transferable.pipeline.analysis_plan import AnalysisPlan, AnalysisSettings


class Settings(AnalysisSettings):
    takes_images = True
    quantity = "lambda"

    methods: list[str] = ["source_only", "dann", "mcd"]  # noqa: RUF012


def run(plan: AnalysisPlan) -> dict[str, Any]:
    tasks = {
        task: {
            "errors": {name: errors for name, (errors, _) in cases.items()},
            "spectra": {name: values for name, (_, values) in cases.items() if values is not None},
        }
        for task, cases in run_cases(plan, _measure_adaptability, [RAW, *plan.methods]).items()
    }
    errors = {name: task["errors"] for name, task in tasks.items()}
    metrics = average_tasks(errors, lambda estimates: estimates and estimates["lambda"][0])
    return {"tasks": tasks, "metrics": metrics}


def _measure_adaptability(job: Job) -> tuple[dict[str, Any] | None, np.ndarray | None]:
    job = job.with_compatible_inputs()
    source, target, spectrum = job.source, job.target, None
    holdout = make_holdout_mask(job.source_labels, HOLDOUT_STRIDE)
    if job.case != RAW:
        source, target, weights = learn_representation(job)
        spectrum = None if weights is None else compute_relative_singular_values(weights)
    is_labelled = job.target_labels != UNLABELLED
    if is_labelled.sum() < FOLD_COUNT:
        return None, spectrum
    target, target_labels = target[is_labelled], job.target_labels[is_labelled]
    errors = compute_joint_errors(source, job.source_labels, target, target_labels, holdout)
    parts = {"source": errors[:, 0], "target": errors[:, 1], "lambda": errors.sum(axis=1)}
    return {part: summarise_folds(values) for part, values in parts.items()}, spectrum
