import numpy as np
import pytest

from transferable.measures import calibration
from transferable.measures.aggregation import compute_h_score


def test_calibration_error_is_the_gap_between_confidence_and_accuracy():
    is_correct = np.arange(100) % 2 == 0
    assert calibration.compute_calibration_error(np.full(100, 0.9), is_correct) == pytest.approx(
        0.4
    )


@pytest.mark.parametrize(("count", "expected"), [(44, None), (45, 0)])
def test_45_correct_labels_are_the_fewest_that_show_95_percent(count, expected):
    selection = calibration.select_threshold(np.linspace(0.5, 1, count), np.ones(count, bool), 0.95)
    assert selection.threshold == expected
    assert selection.required_count == (45 if expected is None else None)


@pytest.mark.parametrize("count", [50, 400])
def test_accepted_rows_reach_the_requested_accuracy_in_nine_draws_of_ten(count):
    rng, thresholds = np.random.default_rng(0), []
    for _ in range(200):
        confidence = rng.uniform(0.5, 1, count)
        is_correct = rng.random(count) < confidence
        thresholds.append(calibration.select_threshold(confidence, is_correct, 0.8).threshold)
    accuracies = np.array([(max(x, 0.5) + 1) / 2 for x in thresholds if x is not None])
    assert len(accuracies) > 50
    assert (accuracies < 0.8).sum() <= 20


def test_h_score_is_the_harmonic_mean_of_both_recalls():
    labels = np.array(["a", "b", "<unknown>", "<unknown>"])
    assert compute_h_score(np.array([1, 1, 1, 0], bool), labels) == pytest.approx(2 / 3)
