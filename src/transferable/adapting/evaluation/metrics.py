"""The content of metrics.json: a flat mapping of numbers, for `dvc metrics` and for scripts."""

from transferable.adapting.evaluation.data import EvaluationData
from transferable.adapting.evaluation.summary import EvaluationSummary
from transferable.measures.aggregation import compute_h_score
from transferable.measures.calibration import compute_calibration_error, estimate_accuracy


def compute_metrics(data: EvaluationData, summary: EvaluationSummary) -> dict[str, float]:
    """Return counts and fractions by name, omitting those that are unavailable."""
    estimate, estimate_low, estimate_high = estimate_accuracy(data.adapted.confidence)
    accepted = data.adapted.accepted
    metrics: dict[str, float | None] = {
        "do_not_use": int(summary.do_not_use),
        "target_rows": len(data.labels),
        "training_rows": len(data.training_labels),
        "scored_rows": len(data.true_labels),
        "changed_fraction": float(data.is_changed.mean()),
        "mean_confidence": estimate,
        "estimated_accuracy_low": estimate_low,
        "estimated_accuracy_high": estimate_high,
        "accepted_fraction": None if accepted is None else float(accepted.mean()),
        "threshold": data.adapted.rule.threshold,
        "a_distance": data.a_distance,
    }
    if (scores := data.scores) and (
        baseline := data.compute_scores(data.candidates[data.baseline])
    ):
        low, high = scores.interval if data.is_representative else (None, None)
        metrics |= {
            "accuracy": scores.accuracy,
            "accuracy_low": low,
            "accuracy_high": high,
            "balanced_accuracy": scores.balanced_accuracy,
            "auc": scores.auc,
            "average_precision": scores.average_precision,
            "h_score": compute_h_score(data.is_correct, data.true_labels),
            "calibration_error": compute_calibration_error(
                data.adapted.confidence[data.is_scored], data.is_correct
            ),
            "baseline_accuracy": baseline.accuracy,
            "is_representative": int(data.is_representative),
        }
    return {name: round(value, 6) for name, value in metrics.items() if value is not None}
