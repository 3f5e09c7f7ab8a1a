"""Hyperparameter search without target labels, with the same number of trials for each method."""

from dataclasses import replace
from itertools import chain
from math import prod
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from transferable.errors import InputError, check_choice
from transferable.measures.validators import VALIDATORS, select_best_index, validate_estimator
from transferable.methods.registry import create
from transferable.pipeline.analyses._jobs import Job, compute_mean, run_cases
from transferable.pipeline.analysis_plan import AnalysisPlan, AnalysisSettings

ORACLE = "oracle"
MAX_TRIALS = 1_000
Grid = dict[str, Annotated[list[Any], Field(min_length=1)]]


class Settings(AnalysisSettings):
    repeated = False
    quantity = "accuracy"

    tasks: list[str] | None = ["A-W"]  # noqa: RUF012
    methods: Annotated[list[str], Field(min_length=1)] = ["tat"]  # noqa: RUF012
    spaces: dict[str, Grid] = {}  # noqa: RUF012
    # The search space of the methods that are not in `spaces`.
    grid: Grid = {"domain_step": [0.3, 1.0, 3.0], "class_step": [0.05, 0.5]}  # noqa: RUF012
    trials: Annotated[int, Field(ge=1)] | None = None  # Default: the size of the smallest space.

    def check_methods(self, methods: dict[str, dict[str, Any]]) -> None:
        for name in self.spaces:
            check_choice(name, self.methods, "listed method")
        for name, entry in methods.items():
            if "random_state" in self.get_space(name):
                raise InputError(f"random_state cannot be searched. Remove it for {name}.")
            self.sample_candidates(name)
            for key, values in self.get_space(name).items():
                for value in values:
                    create(entry["method"], **{key: value})

    def get_space(self, method: str) -> Grid:
        return self.spaces.get(method, self.grid)

    def sample_candidates(self, method: str) -> list[dict[str, Any]]:
        """Return a seeded sample of the search space of `method`, in grid order."""
        sizes = {name: prod(map(len, self.get_space(name).values())) for name in self.methods}
        trials, space = self.trials or min(sizes.values()), self.get_space(method)
        if trials > MAX_TRIALS:
            raise InputError(f"`trials` must be at most {MAX_TRIALS}, but it is {trials}.")
        if trials > sizes[method]:
            raise InputError(
                f"The search space of {method} has only {sizes[method]} of the {trials} trials. "
                "Add values, or lower `trials`."
            )
        indices = np.sort(np.random.default_rng(0).choice(sizes[method], trials, replace=False))
        shape = [len(values) for values in space.values()]
        points = (zip(space, np.unravel_index(index, shape), strict=True) for index in indices)
        return [{key: space[key][index] for key, index in point} for point in points]


def run(plan: AnalysisPlan) -> dict[str, Any]:
    settings = Settings(**plan.settings)
    candidates = {name: settings.sample_candidates(name) for name in plan.methods}
    cases = {name: [(name, i) for i in range(len(candidates[name]))] for name in candidates}
    trials = run_cases(replace(plan, settings=candidates), _run_trial, [*chain(*cases.values())])
    tasks = {
        task: {name: _select_candidates([results[case] for case in cases[name]]) for name in cases}
        for task, results in trials.items()
    }
    metrics = {
        f"{name}.{rule}": compute_mean(_get_accuracy(task[name], rule) for task in tasks.values())
        for name in plan.methods
        for rule in (*VALIDATORS, ORACLE)
    }
    return {"tasks": tasks, "metrics": metrics}


def _run_trial(job: Job) -> dict[str, Any]:
    name, trial = job.case
    settings = job.plan.settings[name][trial]
    estimator = job.create_estimator(name, **settings)
    model, scores = validate_estimator(estimator, job.source, job.source_labels, job.target)
    description = ", ".join(f"{key}={value}" for key, value in settings.items())
    return {"settings": description, "scores": scores, "accuracy": job.compute_accuracy(model)}


def _select_candidates(candidates: list[dict[str, Any]]) -> dict[str, Any]:
    scores = {rule: [c["scores"] and c["scores"][rule] for c in candidates] for rule in VALIDATORS}
    scores[ORACLE] = [candidate["accuracy"] for candidate in candidates]
    best_indices = {rule: select_best_index(values) for rule, values in scores.items()}
    return {"candidates": candidates, "chosen": best_indices}


def _get_accuracy(search: dict[str, Any], rule: str) -> float | None:
    """Return the target accuracy of the candidate in `search` that `rule` selects."""
    index = search["chosen"][rule]
    return None if index is None else search["candidates"][index]["accuracy"]
