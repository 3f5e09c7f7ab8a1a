"""Adapting a saved model to a new target without source data."""

import numpy as np
import pytest
from helpers.synthetic_data import make_fast_estimator
from scipy import sparse

from transferable.adapting.source_free import adapt_without_source
from transferable.model.class_summary import (
    summarise_classes,
)


def make_batch(seed, drift=0.0, prior=(1, 1, 1), row_count=240):
    rng = np.random.default_rng(seed)
    y = rng.choice(3, row_count, p=np.divide(prior, sum(prior)))
    X = 3 * np.eye(3, 6)[y] + rng.normal(0, 0.6, (row_count, 6))
    X[:, 0] += drift
    return X.astype(np.float32), y


def compute_accuracy(predictor, X, y):
    return np.mean(predictor.predict_proba(X).argmax(1) == y)


@pytest.fixture(scope="module")
def saved():
    X, y = make_batch(0)
    return make_fast_estimator("svm").fit(X, y).predictor_, summarise_classes(X, y, 3)


def test_repeated_adaptation_follows_drift(saved):
    model, summary = saved
    for batch in 1, 2:
        X, y = make_batch(batch, drift=5 * batch)
        result = adapt_without_source(model.predict_proba, summary, X)
        new_rows = make_batch(10 + batch, drift=5 * batch)
        assert compute_accuracy(model, X, y) < 0.7
        assert compute_accuracy(result.predictor, *new_rows) > 0.95
        model, summary = result.predictor, result.summary
        assert not adapt_without_source(model.predict_proba, summary, new_rows[0]).is_shifted


@pytest.mark.parametrize("prior", [(1, 1, 1), (20, 4, 1), (0, 0, 1)])
@pytest.mark.parametrize("row_count", [1, 240, 3000])
def test_unshifted_or_skewed_target_changes_nothing(saved, prior, row_count):
    model, summary = saved
    X, _ = make_batch(1, prior=prior, row_count=row_count)
    result = adapt_without_source(model.predict_proba, summary, X)
    assert not result.is_shifted
    assert result.summary is summary
    np.testing.assert_allclose(result.predictor.predict_proba(X), model.predict_proba(X), atol=1e-6)


def test_labels_of_one_round_count_in_the_next(saved):
    swap = np.array([1, 0, 2])
    X, y = make_batch(1)
    result = adapt_without_source(saved[0].predict_proba, None, X, np.arange(60), swap[y[:60]])
    X, y = make_batch(2, drift=5)
    result = adapt_without_source(result.predictor.predict_proba, result.summary, X)
    assert compute_accuracy(result.predictor, X, swap[y]) > 0.95


def test_sparse_counts_are_refined_without_replay():
    rng, y = np.random.default_rng(0), np.arange(300) % 2
    rates = np.full((2, 300, 200), 0.02)
    rates[:, :, :10] += 0.6 * np.repeat(np.eye(2), 5, 1)[y]
    rates[1, :, 10:50] += 0.5 * np.repeat(np.eye(2), 20, 1)[y]  # Words of the target only.
    source, target = (sparse.csr_array(X, dtype=np.float32) for X in rng.poisson(rates))
    model = make_fast_estimator("source_only", 50).fit(source, y)
    result = adapt_without_source(model.predict_proba, summarise_classes(source, y, 2), target)
    assert result.is_shifted
    assert result.replay_rows is None
    assert compute_accuracy(result.predictor, target, y) > compute_accuracy(model, target, y)


def test_summary_keeps_gaussian_of_absent_class(saved):
    summary = summarise_classes(*make_batch(1, drift=5, prior=(1, 1, 0)), 3, saved[1])
    np.testing.assert_array_equal(summary.means[2], saved[1].means[2])
    assert set(summary.sample_rows(100, 0)[1]) == {0, 1, 2}


def test_summary_omits_rare_classes_and_rare_columns():
    X, y = make_batch(0)
    X[:, 5], X[10:14, 5], y[:4] = 0, 1, 3
    summary = summarise_classes(X, y, 4)
    for array in summary.means, summary.stds, summary.loadings:
        assert not array[3].any()
        assert not array[..., 5].any()


def test_summary_shapes_are_independent_of_row_count():
    small, large = (summarise_classes(*make_batch(0, row_count=n), 3) for n in (20, 2000))
    assert [a.shape for a in vars(small).values()] == [a.shape for a in vars(large).values()]
