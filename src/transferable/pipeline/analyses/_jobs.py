"""Shared code of the analyses, which runs one job for each task and case."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from statistics import fmean
from typing import Any

import numpy as np

from transferable.domains import UNLABELLED
from transferable.errors import InputError
from transferable.methods.registry import create, get_method_class
from transferable.model.loaders import BatchLoader
from transferable.pipeline.analysis_plan import AnalysisPlan
from transferable.pipeline.storage import read_labels, read_rows
from transferable.runtime.parallel.jobs import run_jobs

RAW = "raw"  # The case in which no method is fitted.
# Imported by name, so that a change to it does not invalidate the analyses of features.
IMAGE_RECIPE = "transferable.pipeline.recipes.end_to_end"


@dataclass(frozen=True)
class Job:
    """The data of one task, and a `case` such as a method name. Target labels are for scoring."""

    plan: AnalysisPlan
    case: Any
    source: Any  # A Matrix, or Images on an end-to-end benchmark.
    source_labels: np.ndarray
    target: Any
    target_labels: np.ndarray
    scored: Any
    scored_labels: np.ndarray

    def create_estimator(self, name: str, **overrides: Any) -> Any:
        """Create the listed method `name`, with `overrides` of its hyperparameters."""
        entry = self.plan.methods[name]
        return create(entry["method"], **entry["settings"] | overrides, random_state=self.plan.seed)

    def fit(self, name: str, **overrides: Any) -> Any:
        """Create the listed method `name`, and fit it to the task."""
        estimator = self.create_estimator(name, **overrides)
        return estimator.fit(self.source, self.source_labels, X_target=self.target)

    def with_compatible_inputs(self) -> Job:
        """Replace images with frozen features, unless the method `case` trains a backbone."""
        entry = self.plan.methods.get(self.case)
        trains_backbone = entry is not None and get_method_class(entry["method"]).takes_images
        if trains_backbone or not isinstance(self.source, BatchLoader):
            return self
        precisions = (method["settings"].get("precision") for method in self.plan.methods.values())
        precision = next(filter(None, precisions), "auto")
        domains = {"source": self.source, "target": self.target, "scored": self.scored}
        features = {X: X.extract_frozen_features(precision) for X in set(domains.values())}
        return replace(self, **{field: features[X] for field, X in domains.items()})

    def compute_accuracy(self, model: Any) -> float | None:
        """Return the accuracy of `model` on `scored` in percent, or None without labels."""
        return compute_accuracy_percent(model.predict(self.scored), self.scored_labels)


def run_cases(
    plan: AnalysisPlan, function: Callable[[Job], Any], cases: Sequence[Any]
) -> dict[str, dict[Any, Any]]:
    """Return `function(job)` for each task of `plan` and each of `cases`, keyed in that order."""

    def iter_jobs() -> Iterator[Job]:
        for task in plan.tasks:
            names = task.source, task.target, task.scored
            rows = {name: _read_domain(plan, name, task.source) for name in set(names)}
            fields = [x for name in names for x in (rows[name], read_labels(plan.benchmark, name))]
            yield from (Job(plan, case, *fields) for case in cases)

    description = f"{plan.kind} on {plan.benchmark}"
    results = iter(run_jobs(function, iter_jobs(), description, len(plan.tasks) * len(cases)))
    return {task.name: {case: next(results) for case in cases} for task in plan.tasks}


def _read_domain(plan: AnalysisPlan, domain: str, source: str) -> Any:
    if plan.inputs.get("recipe") != "end_to_end":
        return read_rows(plan.benchmark, domain, source)
    return import_module(IMAGE_RECIPE).read_images(plan.benchmark, domain, plan.inputs["features"])


def run_tasks(plan: AnalysisPlan, function: Callable[[Job], Any]) -> dict[str, Any]:
    """Return `function(job)` for each task. The case is the first listed method, or else `RAW`."""
    case = next(iter(plan.methods), RAW)
    return {task: cases[case] for task, cases in run_cases(plan, function, [case]).items()}


def compute_accuracy_percent(predicted: np.ndarray, labels: np.ndarray) -> float | None:
    """Return the accuracy in percent over the labelled rows, or None if there are none."""
    is_correct = (predicted == labels)[labels != UNLABELLED]
    return 100 * float(is_correct.mean()) if len(is_correct) else None


def compute_mean(values: Iterable[Any]) -> float | None:
    """Return the mean of `values`, or None if any is None."""
    values = list(values)
    return None if None in values else fmean(values)


def average_tasks(tasks: dict[str, Any], get_value: Callable[[Any], Any] = lambda x: x) -> dict:
    """Return the mean over `tasks` of `get_value(task[key])`, for each key of a task."""
    keys = next(iter(tasks.values()))
    return {key: compute_mean(get_value(task[key]) for task in tasks.values()) for key in keys}


def check_single_method(methods: dict[str, dict[str, Any]], method: str | None = None) -> None:
    """Raise InputError unless `methods` has one entry, which is `method` if that is provided."""
    if len(methods) != 1 or any(method not in (None, m["method"]) for m in methods.values()):
        expected = f"{method} or a variant of it" if method else "one method"
        raise InputError(f"`methods` must list just {expected}, but it is {list(methods)}.")
