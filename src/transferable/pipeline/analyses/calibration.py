"""The quality of a method's confidence, and of what `adapt` concludes from it without labels."""

from typing import Any

import numpy as np

from transferable.domains import UNLABELLED
from transferable.measures import calibration
from transferable.methods.registry import create
from transferable.pipeline.analyses import _jobs
from transferable.pipeline.analysis_plan import AnalysisPlan, AnalysisSettings
from transferable.settings import Count
from transferable.utils.sampling import sample_indices

HIGH_CONFIDENCE = 0.95
MIN_ACCURACIES = 0.8, 0.9, 0.95  # The requests that each draw of check rows is tested with.
DRAW_COUNT = 30
QUANTITIES = (
    *("accuracy", "gain", "estimate", "in_range", "calibration_error", "warned"),
    *("confident_rows", "confident_accuracy", "runs_accepting", "runs_missing"),
)


class Settings(AnalysisSettings):
    repeated = False

    methods: list[str] = ["auto"]  # noqa: RUF012
    check_rows: Count = 200

    def check_methods(self, methods: dict[str, dict[str, Any]]) -> None:
        _jobs.check_single_method(methods, "auto")


def run(plan: AnalysisPlan) -> dict[str, Any]:
    tasks = _jobs.run_tasks(plan, _measure_confidence)
    means = _jobs.average_tasks(tasks)
    return {
        "tasks": tasks,
        "metrics": {key: means[key] for key in ("calibration_error", "in_range")},
    }


def _measure_confidence(job: _jobs.Job) -> dict[str, float | None]:
    """Return each of `QUANTITIES` in percent."""
    if not (is_labelled := job.scored_labels != UNLABELLED).any():
        return dict.fromkeys(QUANTITIES)
    model, rows, labels = job.fit(job.case), job.scored[is_labelled], job.scored_labels[is_labelled]
    baseline = model.members_.get("source only")
    baseline = baseline or create("source_only").fit(job.source, job.source_labels)
    probabilities, baseline_labels = (
        model.predict_proba(rows),
        baseline.predict_proba(rows).argmax(1),
    )
    confidence, predicted = probabilities.max(1), probabilities.argmax(1)
    is_correct, is_confident = model.classes_[predicted] == labels, confidence >= HIGH_CONFIDENCE
    estimate, low, high = calibration.estimate_accuracy(confidence)
    outcomes = []
    for draw in range(DRAW_COUNT):
        rng = np.random.default_rng([job.plan.seed, draw])
        checks = sample_indices(
            len(labels), min(job.plan.settings["check_rows"], len(labels) // 2), rng
        )
        for goal in MIN_ACCURACIES:
            threshold = calibration.select_threshold(
                confidence[checks], is_correct[checks], goal
            ).threshold
            accepted = is_correct[confidence >= (np.inf if threshold is None else threshold)]
            outcomes.append((len(accepted) > 0, accepted.sum() < goal * len(accepted)))
    values = [
        is_correct.mean(),
        is_correct.mean() - (model.classes_[baseline_labels] == labels).mean(),
        estimate,
        low <= is_correct.mean() <= high,
        calibration.compute_calibration_error(confidence, is_correct),
        calibration.predict_effect(probabilities, predicted, baseline_labels) is not None,
        is_confident.mean(),
        is_correct[is_confident].mean() if is_confident.any() else None,
        *np.mean(outcomes, axis=0),
    ]
    percents = [None if value is None else 100 * float(value) for value in values]
    return dict(zip(QUANTITIES, percents, strict=True))
