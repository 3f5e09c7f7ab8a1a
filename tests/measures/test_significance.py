import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from transferable.measures.aggregation import average_results, compute_mean_ranks
from transferable.measures.significance import compute_paired_difference


@pytest.mark.parametrize("shape", [(7, 1), (1, 4)])
def test_paired_difference_equals_t_test_for_one_seed_or_one_task(shape):
    first, second = np.random.default_rng(0).normal(size=(2, *shape))
    actual, expected = (
        compute_paired_difference(first, second),
        stats.ttest_rel(first.ravel(), second.ravel()),
    )
    assert actual.p_value == pytest.approx(expected.pvalue)
    assert actual.interval == pytest.approx(tuple(expected.confidence_interval()))


def test_paired_difference_has_no_interval_for_one_task_and_one_seed():
    actual = compute_paired_difference(np.array([[83.1]]), np.array([[82.9]]))
    assert (actual.interval, actual.p_value) == (None, None)


@pytest.mark.parametrize(
    ("task_std", "seed_std", "second_seed_count"), [(3, 0, 3), (1, 1, 3), (0, 2, 1)]
)
def test_interval_has_nominal_coverage_under_task_and_seed_noise(
    task_std, seed_std, second_seed_count
):
    rng = np.random.default_rng(0)

    def contains_true_difference():
        first = 2 + task_std * rng.normal(size=(6, 1)) + seed_std * rng.normal(size=3)
        noise = (0.3 * rng.normal(size=(6, seeds)) for seeds in (3, second_seed_count))
        low, high = compute_paired_difference(first + next(noise), next(noise)).interval
        return low < 2 < high

    assert 0.92 < np.mean([contains_true_difference() for _ in range(1000)]) < 0.98


@given(st.lists(st.lists(st.integers(0, 3), min_size=3, max_size=3), min_size=1, max_size=5))
def test_mean_ranks_match_scipy(accuracies):
    table = np.array(accuracies)
    np.testing.assert_allclose(compute_mean_ranks(table), stats.rankdata(-table, axis=0).mean(1))


def test_average_results_is_elementwise():
    results = [{"a": [1, 2], "b": "x", "c": 1}, {"a": [3, 5], "b": "x", "c": None}]
    assert average_results(results) == {"a": [2, 3.5], "b": "x", "c": None}
