"""Leave-one-out nearest-neighbour accuracy within each domain (ACDA table 6)."""

from dataclasses import replace
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field

from transferable.datasets.tasks import Task
from transferable.domains import UNLABELLED, to_dense
from transferable.pipeline.analyses._jobs import Job, compute_accuracy_percent, run_tasks
from transferable.pipeline.analysis_plan import AnalysisPlan, AnalysisSettings
from transferable.settings import Count
from transferable.solvers.neighbours import compute_majority_vote, find_nearest_neighbours


class Settings(AnalysisSettings):
    repeated = False
    quantity = "accuracy"

    counts: Annotated[list[Count], Field(min_length=1)] = [1, 3]  # noqa: RUF012


def run(plan: AnalysisPlan) -> dict[str, Any]:
    domains = run_tasks(replace(plan, tasks=_build_domain_tasks(plan.tasks)), _score_neighbours)
    metrics = {f"{name}.{k}": scores[k] for name, scores in domains.items() for k in scores}
    return {"tasks": domains, "metrics": metrics}


def _build_domain_tasks(tasks: list[Task]) -> list[Task]:
    """Return a task per domain, as a target if possible: fine-tuning has used a source's labels."""
    by_name: dict[str, Task] = {}
    for index in 1, 0:
        for task in tasks:
            name, domain = task.name.split("-", 1)[index], (task.source, task.target)[index]
            by_name.setdefault(name, Task(name, task.source, domain, domain))
    return [by_name[name] for name in sorted(by_name)]


def _score_neighbours(job: Job) -> dict[int, float | None]:
    counts, is_labelled = sorted(set(job.plan.settings["counts"])), job.target_labels != UNLABELLED
    if is_labelled.sum() < 2:
        return dict.fromkeys(counts)
    classes, codes = np.unique(job.target_labels[is_labelled], return_inverse=True)
    X, y = torch.from_numpy(to_dense(job.target[is_labelled])).float(), torch.from_numpy(codes)
    _, indices = find_nearest_neighbours(X, min(counts[-1], len(X) - 1))
    votes = {k: compute_majority_vote(y, indices[:, :k], len(classes)).numpy() for k in counts}
    return {k: compute_accuracy_percent(classes[votes[k]], classes[codes]) for k in counts}
