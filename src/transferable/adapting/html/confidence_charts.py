"""The points of the report's charts of confidence, in fractions on both axes."""

from typing import Any

import numpy as np

from transferable.adapting.evaluation.data import EvaluationData
from transferable.measures.calibration import bin_by_confidence

MAX_CURVE_POINTS = 50
MIN_POINT_ROWS = 5  # The accuracy of fewer rows is noise.


def build_confidence_charts(data: EvaluationData) -> dict[str, Any]:
    """Return accuracy against coverage, as expected and as measured, and the reliability bins."""
    confidence, accepted = data.adapted.confidence, data.adapted.accepted
    charts: dict[str, Any] = {"expected": _build_coverage_curve(confidence, confidence)}
    if data.is_representative and len(data.true_labels) >= 2 * MIN_POINT_ROWS:
        scored = confidence[data.is_scored]
        charts["measured"] = _build_coverage_curve(scored, data.is_correct)
        charts["bins"] = bin_by_confidence(scored, data.is_correct)[:, :2].tolist()
    if accepted is not None and accepted.any():
        charts["coverage"] = float(accepted.mean())
    return charts


def _build_coverage_curve(confidence: np.ndarray, accuracies: np.ndarray) -> list[list[float]]:
    """Return the fraction and the mean of `accuracies` of the most confident rows."""
    totals, row_count = accuracies[np.argsort(-confidence, stable=True)].cumsum(), len(confidence)
    start = min(row_count, max(MIN_POINT_ROWS, row_count // MAX_CURVE_POINTS))
    counts = np.unique(np.linspace(start, row_count, MAX_CURVE_POINTS).astype(int))
    return np.c_[counts / row_count, totals[counts - 1] / counts].tolist()
