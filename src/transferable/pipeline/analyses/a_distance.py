"""The proxy A-distance of raw features, learned ones and generated examples (TAT table 7)."""

from typing import Any

from transferable.measures.a_distance import estimate_a_distance
from transferable.measures.cross_validation import sample_domain_pair
from transferable.pipeline.analyses._jobs import RAW, Job, average_tasks, run_cases
from transferable.pipeline.analyses._representations import (
    fit_without_holdout,
    learn_representation,
)
from transferable.pipeline.analysis_plan import AnalysisPlan, AnalysisSettings


class Settings(AnalysisSettings):
    takes_images = True
    quantity = "a_distance"

    tasks: list[str] | None = ["D-W", "W-A"]  # noqa: RUF012
    methods: list[str] = ["dann", "mcd", "tat"]  # noqa: RUF012


def run(plan: AnalysisPlan) -> dict[str, Any]:
    tasks = run_cases(plan, _measure_distance, [RAW, *plan.methods])
    return {"tasks": tasks, "metrics": average_tasks(tasks, lambda estimate: estimate[0])}


def _measure_distance(job: Job) -> tuple[float, float]:
    job = job.with_compatible_inputs()
    source, target = job.source, job.target
    source_indices, target_indices = sample_domain_pair(source, target)
    if job.case != RAW and hasattr(job.create_estimator(job.case), "transferable_examples"):
        sample = source[source_indices], job.source_labels[source_indices], target[target_indices]
        return estimate_a_distance(*fit_without_holdout(job).transferable_examples(*sample))
    if job.case != RAW:
        source, target, _ = learn_representation(job)
    return estimate_a_distance(source[source_indices], target[target_indices])
