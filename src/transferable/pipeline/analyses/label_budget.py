"""Accuracy against the number of target labels that are used for training."""

from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, Field
from sklearn.linear_model import LogisticRegression

from transferable.domains import UNLABELLED
from transferable.methods.registry import create
from transferable.model.loaders import apply_layers_in_blocks
from transferable.pipeline.analyses import _jobs
from transferable.pipeline.analysis_plan import AnalysisPlan, AnalysisSettings
from transferable.semi_supervised import ensemble
from transferable.semi_supervised.sampling import DomainSample
from transferable.settings import check_unique
from transferable.utils.sampling import sample_indices

# The baseline's features are scaled to this total variance, or to 1 per column if that is less.
# This equals the default C=1 on standardised columns, with a stronger penalty for many columns.
BASELINE_VARIANCE = 20
BASELINE_REPETITIONS = 3

Budgets = Annotated[list[Annotated[int, Field(ge=0, le=1000)]], Field(min_length=1)]


class Settings(AnalysisSettings):
    repeated = False
    quantity = "accuracy"

    methods: list[str] = ["auto"]  # noqa: RUF012
    budgets: Annotated[Budgets, AfterValidator(check_unique)] = [0, 10, 50]  # noqa: RUF012

    def check_methods(self, methods: dict[str, dict[str, Any]]) -> None:
        _jobs.check_single_method(methods)


def run(plan: AnalysisPlan) -> dict[str, Any]:
    tasks = _jobs.run_tasks(plan, _evaluate_budgets)
    metrics: dict[str, float | None] = {}
    for arm in "taught", "logistic":
        means = _jobs.average_tasks({name: task[arm] for name, task in tasks.items()})
        metrics |= {f"{arm}_{budget}": mean for budget, mean in means.items()}
    return {"tasks": tasks, "metrics": metrics}


def _evaluate_budgets(job: _jobs.Job) -> dict[str, dict[int, float | None]]:
    budgets = sorted(job.plan.settings["budgets"])
    if (job.target_labels == UNLABELLED).all():
        return {arm: dict.fromkeys(budgets) for arm in ("taught", "logistic")}
    model = job.fit(job.case)
    classes = model.classes_
    source_labels = np.searchsorted(classes, job.source_labels)
    sample = DomainSample.from_arrays(job.source, source_labels, job.target)
    candidates = ensemble.get_candidate_predictors(job.case, model)
    for name in ensemble.BASELINE_METHODS:
        if name not in candidates:
            baseline = create(name, random_state=job.plan.seed).fit(job.source, job.source_labels)
            candidates[name] = baseline.predictor_

    def get_labels(indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the target `indices` whose label is a source class, and their class indices."""
        indices = indices[np.isin(job.target_labels[indices], classes)]
        return indices, np.searchsorted(classes, job.target_labels[indices])

    def score_predictions(predicted: np.ndarray, training_indices: np.ndarray) -> float | None:
        labels = job.scored_labels.copy()
        if all(task.scored == task.target for task in job.plan.tasks):
            labels[training_indices] = UNLABELLED
        return _jobs.compute_accuracy_percent(classes[predicted], labels)

    def score_method(budget: int) -> float | None:
        selected = sample.select_representative_rows(budget)
        indices, labels = get_labels(selected)
        fitted = model.predictor_
        if len(indices):
            fitted = ensemble.fit_with_target_labels(sample, candidates, indices, labels).predictor
        return score_predictions(fitted.predict_proba(job.scored).argmax(1), selected)

    def score_baseline(budget: int) -> float | None:
        accuracies = []
        for repetition in range(BASELINE_REPETITIONS if budget else 1):
            rng = np.random.default_rng([job.plan.seed, repetition])
            selected = sample_indices(len(job.target_labels), budget, rng, sort=False)
            predicted = _predict_baseline(sample, *get_labels(selected), job.scored)
            accuracies.append(score_predictions(predicted, selected))
        return _jobs.compute_mean(accuracies)

    arms = {"taught": score_method, "logistic": score_baseline}
    return {arm: {budget: score(budget) for budget in budgets} for arm, score in arms.items()}


def _predict_baseline(
    sample: DomainSample, indices: np.ndarray, labels: np.ndarray, X_test: Any
) -> np.ndarray:
    """Fit logistic regression to the source and, with equal total weight, the target `indices`."""
    space = sample.pooled
    scale = min(space.rows.shape[1], BASELINE_VARIANCE) ** 0.5

    def transform(X: Any) -> np.ndarray:
        features = apply_layers_in_blocks(X.astype(np.float32), space.layers, sample.device)
        return scale * features.cpu().numpy()

    X, y = scale * space.source.cpu().numpy(), space.labels.cpu().numpy()
    weights = np.ones(len(y))
    if len(indices):
        weights = np.r_[weights, np.full(len(indices), len(y) / len(indices))]
        X, y = np.r_[X, transform(sample.target[indices])], np.r_[y, labels]
    return LogisticRegression(max_iter=1000).fit(X, y, weights).predict(transform(X_test))
