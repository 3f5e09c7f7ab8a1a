import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.linear_model import LogisticRegression

from transferable.measures.validators import (
    compute_batch_nuclear_norm,
    compute_class_ami,
    is_collapsed,
    select_best_index,
    validate_estimator,
)


class ShiftedClassifier(LogisticRegression):
    """A classifier that assumes a target offset of `shift` in the first feature."""

    def __init__(self, shift=0.0):
        super().__init__()
        self.shift = shift

    def fit(self, X, y, X_target):
        return super().fit(X + np.array([self.shift, 0]), y)

    def transform(self, X):
        return X


def test_validators_prefer_the_unbiased_model_and_reject_the_collapsed_one():
    (X, y), (target, _) = (
        make_blobs(300, centers=[[0, 0], [6, 0], [12, 0]], random_state=seed) for seed in (0, 1)
    )
    unbiased, biased, collapsed = (
        validate_estimator(ShiftedClassifier(s), X, y, target)[1] for s in (0, 3, 50)
    )
    assert collapsed is None
    assert unbiased["reverse_validation"] > 0.95
    assert all(unbiased[name] > biased[name] for name in unbiased)


def test_select_best_index_skips_none_and_returns_the_first_maximum():
    assert select_best_index([None, 0.0, 0.7, 0.7]) == 2
    assert select_best_index([None, None]) is None


def test_is_collapsed_is_relative_to_the_source_class_prior():
    rare = np.repeat([0, 1], [95, 5])
    assert is_collapsed(rare, np.repeat([0, 1], 50))
    assert not is_collapsed(rare, rare)


def test_nuclear_norm_of_one_hot_and_uniform_predictions():
    assert compute_batch_nuclear_norm(np.eye(4)[np.arange(40) % 4]) == pytest.approx(1)
    assert compute_batch_nuclear_norm(np.full((40, 4), 0.25)) == pytest.approx(0.25)


def test_class_ami_is_one_for_cluster_labels_and_zero_for_random_labels():
    X, y = make_blobs(300, centers=[[0, 0], [20, 0], [0, 20]], random_state=0)
    assert compute_class_ami(X, y, 3) == pytest.approx(1)
    assert compute_class_ami(X, np.arange(300) % 3, 3) == pytest.approx(0, abs=0.03)
