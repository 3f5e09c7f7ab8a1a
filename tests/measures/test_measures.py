import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import make_moons

from transferable.errors import InputError
from transferable.measures import cross_validation
from transferable.measures.a_distance import a_distance
from transferable.measures.adaptability import adaptability, compute_joint_errors
from transferable.measures.cross_validation import compute_fold_errors, make_holdout_mask
from transferable.measures.spectra import compute_relative_singular_values


def sample_gaussian(row_count, column_count=10, seed=0):
    return np.random.default_rng(seed).normal(size=(row_count, column_count))


@pytest.mark.parametrize("columns", [2, 20, 256])
def test_a_distance_is_near_zero_for_unequal_samples_of_one_gaussian(columns):
    rows = sample_gaussian(1000, columns)
    assert 0 <= a_distance(rows[:900], rows[900:]) < 0.15


def test_a_distance_is_near_two_for_separated_gaussians():
    assert 1.95 < a_distance(sample_gaussian(900), sample_gaussian(100, seed=1) + 3) <= 2


def test_a_distance_matches_bayes_error_of_overlapping_gaussians():
    # Unit Gaussians two apart are confused with probability 0.1587.
    distance = a_distance(sample_gaussian(500, 1), sample_gaussian(500, 1, seed=1) + 2)
    assert distance == pytest.approx(2 * (1 - 2 * 0.1587), abs=0.15)


def test_a_distance_detects_a_change_of_variance():
    assert a_distance(sample_gaussian(200), sample_gaussian(200, seed=1) * 3) > 1.5


def test_a_distance_is_near_zero_for_rows_sorted_by_class():
    classes = np.repeat(np.arange(5), 40)[:, None] * 4
    assert a_distance(sample_gaussian(200) + classes, sample_gaussian(200, seed=1) + classes) < 0.2


def test_a_distance_is_zero_for_constant_or_identical_domains():
    assert a_distance(np.ones((20, 3)), np.ones((30, 3))) == 0
    assert a_distance(sample_gaussian(50), sample_gaussian(50)) == 0


def test_a_distance_samples_domains_above_max_rows(monkeypatch):
    sample_sizes = []

    def record_sizes(source, target, *rest):
        sample_sizes.append((len(source), len(target)))
        return compute_fold_errors(source, target, *rest)

    monkeypatch.setattr(cross_validation, "MAX_ROWS", 100)
    monkeypatch.setattr(cross_validation, "compute_fold_errors", record_sizes)
    assert a_distance(sample_gaussian(5000), sample_gaussian(3000, seed=1) + 3) > 1.9
    assert set(sample_sizes) == {(100, 100)}


def test_adaptability_is_near_zero_for_a_common_linear_boundary():
    source, target = sample_gaussian(300), sample_gaussian(300, seed=1) + np.eye(10)[1] * 3
    assert adaptability(source, source[:, 0] > 0, target, target[:, 0] > 0) < 0.08


def test_adaptability_is_near_zero_for_a_common_nonlinear_boundary():
    source, target = (make_moons(300, noise=0.1, random_state=seed) for seed in (0, 1))
    assert adaptability(*source, *target) < 0.03


@pytest.mark.parametrize("target_seed", [0, 1], ids=["same rows", "different rows"])
def test_adaptability_is_near_one_for_flipped_labels(target_seed):
    source, target = sample_gaussian(300), sample_gaussian(300, seed=target_seed)
    flipped = adaptability(source, source[:, 0] > 0, target, target[:, 0] < 0)
    assert flipped == pytest.approx(1, abs=0.1)


def test_source_error_counts_only_holdout_rows():
    labels, holdout = np.arange(200) % 2, np.arange(200) >= 100
    source = np.where(holdout[:, None], 0, labels[:, None] * 20 - 10) + sample_gaussian(200, 1)
    target = labels[:, None] * 20 - 10 + sample_gaussian(200, 1, seed=1)
    source_error, target_error = compute_joint_errors(source, labels, target, labels, holdout).mean(
        axis=0
    )
    assert source_error == pytest.approx(0.5, abs=0.12)
    assert target_error == 0


@given(st.lists(st.integers(-12, 12), min_size=3, max_size=3))
def test_adaptability_is_invariant_to_column_units(exponents):
    source, target, units = (
        sample_gaussian(40, 3),
        sample_gaussian(40, 3, seed=1) + 1,
        4.0 ** np.array(exponents),
    )
    y_source, y_target = source[:, 0] > 0, target[:, 1] > 1
    expected = adaptability(source, y_source, target, y_target)
    assert adaptability(source * units, y_source, target * units, y_target) == expected


def test_measures_are_equal_for_dense_sparse_and_data_frame_input():
    source, target = sample_gaussian(60, 3).clip(0), (sample_gaussian(50, 3, seed=1) + 1).clip(0)
    labels = [np.where(rows[:, 0] > 0.5, "a & b", "007") for rows in (source, target)]
    frames = [pd.DataFrame(rows, columns=list("abc")) for rows in (source, target)]
    expected = a_distance(source, target), adaptability(source, labels[0], target, labels[1])
    for left, right in (
        (sparse.csr_matrix(source), sparse.coo_array(target)),
        (frames[0], frames[1][list("cab")]),
        (source.tolist(), sparse.csr_array(target)),
    ):
        actual = a_distance(left, right), adaptability(left, labels[0], right, pd.Series(labels[1]))
        assert actual == pytest.approx(expected)


@pytest.mark.parametrize(
    ("target", "labels", "message"),
    [
        (sample_gaussian(20, 4), [0] * 20, "X_target has 4 features"),
        (sample_gaussian(20) * np.nan, [0] * 20, "X_target.*NaN"),
        (sample_gaussian(2), [0] * 2, "X_target has 2 rows"),
        (sample_gaussian(20), [0] * 19, "y_target has 19 labels for 20 rows"),
        (sample_gaussian(20), [0] * 19 + [None], "y_target has no label in row 19"),
    ],
)
def test_adaptability_error_names_the_invalid_argument(target, labels, message):
    with pytest.raises(InputError, match=message):
        adaptability(sample_gaussian(20), np.arange(20) % 2, target, labels)


@given(st.lists(st.integers(0, 4), min_size=6, max_size=40), st.integers(2, 10))
def test_holdout_mask_leaves_every_class_in_the_training_set(labels, stride):
    labels = np.array(labels)
    holdout = make_holdout_mask(labels, stride)
    assert holdout.any()
    assert set(labels[~holdout]) == set(labels)


def test_singular_values_are_divided_by_their_mean():
    assert compute_relative_singular_values(np.diag([10.0, 30.0])) == pytest.approx([1.5, 0.5])
