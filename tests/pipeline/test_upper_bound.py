"""The cross-validation of `target_supervised`."""

import numpy as np
import pytest
from helpers.synthetic_data import make_shifted_blobs

import transferable
from transferable.domains import UNLABELLED
from transferable.pipeline.train import FitJob, _cross_validate_job


def run_cross_validation(rows, labels):
    settings = {"steps": 150, "random_state": 0}
    return _cross_validate_job(
        FitJob(
            "target_supervised", settings, np.array(labels), rows, rows, rows, [len(rows)], False
        )
    )


def test_every_row_is_predicted_including_unlabelled_ones_and_rare_classes():
    X, y, *_ = make_shifted_blobs()
    labels = [UNLABELLED, "!rare", *map(str, y[2:])]
    result = run_cross_validation(X, labels)
    assert result.classes == ["!rare", "0", "1", "2"]
    assert (np.array(result.classes)[result.predictions] == y.astype(str)).mean() > 0.9


def test_no_row_is_predicted_by_a_fit_that_saw_its_label():
    rng = np.random.default_rng(0)
    labels = rng.choice(["a", "b"], 100)
    result = run_cross_validation(rng.normal(size=(100, 200)).astype("f"), labels)
    assert (np.array(result.classes)[result.predictions] == labels).mean() < 0.7


def test_unlabelled_target_is_unavailable():
    assert run_cross_validation(np.ones((9, 2), "f"), [UNLABELLED] * 9) == "no target labels"


def test_adapt_refuses_the_upper_bound():
    with pytest.raises(transferable.InputError, match="upper bound"):
        transferable.adapt("source.csv", "target.csv", method="target_supervised")
