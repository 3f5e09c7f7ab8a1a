"""Measures of confidence: calibration, label-free estimates and selective prediction."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy  # `scipy.stats` loads on first use, so `predict` does not import it.

BIN_COUNT = 10
# The half-width of the accuracy estimate's range, in standard deviations of one row's correctness.
# It covers about 85% of the development tasks.
RANGE_FACTOR = 0.42
HARM_THRESHOLD = -0.02  # An expected gain in accuracy below this is likely harm.
# The effect is unclear if at least this fraction of the labels changed, and the expected gain for
# each changed label is below `MIN_GAIN_PER_CHANGE`.
MIN_CHANGED_FRACTION, MIN_GAIN_PER_CHANGE = 0.1, 0.2
RISK_LEVEL = 0.1  # The probability that the rows above a selected threshold miss their accuracy.
THRESHOLD_RESOLUTION = 10_000  # Thresholds have the four decimals of predictions.csv.
_START_RATIO = 4  # Between the row counts at which sequences of tests start.
_MAX_REQUIRED_LABELS = 100_000


def bin_by_confidence(confidence: np.ndarray, is_correct: np.ndarray) -> np.ndarray:
    """Return the mean confidence, the accuracy and the row count of each equal-count bin."""
    bins = np.array_split(np.argsort(confidence, stable=True), min(BIN_COUNT, len(confidence)))
    return np.array([(confidence[b].mean(), is_correct[b].mean(), len(b)) for b in bins])


def compute_calibration_error(confidence: np.ndarray, is_correct: np.ndarray) -> float:
    """Return the mean absolute difference of confidence and accuracy over equal-count bins."""
    means, accuracies, counts = bin_by_confidence(confidence, is_correct).T
    return float(np.average(np.abs(means - accuracies), weights=counts))


def estimate_accuracy(confidence: np.ndarray) -> tuple[float, float, float]:
    """Return the accuracy that the calibrated `confidence` implies, and the ends of its range."""
    mean = float(confidence.mean())
    margin = RANGE_FACTOR * max(0, mean * (1 - mean)) ** 0.5
    return mean, max(0, mean - margin), min(1, mean + margin)


def predict_effect(
    probabilities: np.ndarray, labels: np.ndarray, baseline_labels: np.ndarray
) -> Literal["harm", "unclear"] | None:
    """Compare the class indices `labels` with `baseline_labels` under calibrated `probabilities`.

    Return None if there is no reason for a warning.
    """
    rows = np.arange(len(labels))
    gain = (probabilities[rows, labels] - probabilities[rows, baseline_labels]).mean()
    if gain < HARM_THRESHOLD:
        return "harm"
    changed_fraction = (labels != baseline_labels).mean()
    is_small = gain < MIN_GAIN_PER_CHANGE * changed_fraction
    return "unclear" if changed_fraction >= MIN_CHANGED_FRACTION and is_small else None


@dataclass(frozen=True)
class ThresholdSelection:
    """A confidence `threshold`, or if there is none, the label count that would likely give one.

    `required_count` is None too if no threshold reaches the accuracy on the labels so far.
    """

    threshold: float | None
    required_count: int | None = None


def select_threshold(
    confidence: np.ndarray, is_correct: np.ndarray, min_accuracy: float
) -> ThresholdSelection:
    """Find the lowest threshold at which random labelled rows show an accuracy of `min_accuracy`.

    This is Learn then Test (Angelopoulos et al., 2021): exact binomial tests in a fixed sequence
    from high thresholds to low, which stops at the first failure. With many labels, several
    sequences share `RISK_LEVEL`, so that an error among the first rows does not end the search.
    """
    min_count = _count_error_free_labels(min_accuracy, RISK_LEVEL)
    order = np.argsort(confidence)
    above = (np.floor(confidence * THRESHOLD_RESOLUTION) + 1) / THRESHOLD_RESOLUTION
    thresholds = np.unique(np.r_[0, above])[::-1]
    counts = len(order) - confidence[order].searchsorted(thresholds)
    errors = np.r_[0, np.cumsum(~is_correct[order[::-1]])][counts]
    p_values = scipy.stats.binom.cdf(errors, counts, 1 - min_accuracy)
    sequence_count = 1 + int(np.emath.logn(_START_RATIO, max(1, len(order) / min_count)))
    level, passed = RISK_LEVEL / sequence_count, []
    for index in range(sequence_count):
        start = min(len(order), _count_error_free_labels(min_accuracy, level) * _START_RATIO**index)
        is_tested = counts >= start
        passed += [*thresholds[is_tested][np.logical_and.accumulate(p_values[is_tested] <= level)]]
    if passed:
        return ThresholdSelection(float(min(passed)))
    if not len(order):
        return ThresholdSelection(None, min_count)
    # Extrapolate from each threshold that accepts at least a tenth of the rows.
    is_used = 10 * counts >= len(order)
    totals = np.unique(np.geomspace(len(order) + 1, len(order) + _MAX_REQUIRED_LABELS, 400).round())
    scales = totals[:, None] / len(order)
    expected = np.ceil(scales * errors[is_used]), np.floor(scales * counts[is_used])
    is_enough = (scipy.stats.binom.cdf(*expected, 1 - min_accuracy) <= level).any(1)
    return ThresholdSelection(None, int(totals[is_enough][0]) if is_enough.any() else None)


def _count_error_free_labels(accuracy: float, level: float) -> int:
    """Return the number of correct rows, with no error, that show `accuracy` at `level`."""
    return int(np.ceil(np.log(level) / np.log(accuracy)))
