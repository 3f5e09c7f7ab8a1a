"""Comparisons of `forest` with scikit-learn and of `linear_ot` with skada."""

import numpy as np
import pytest
import sklearn
import torch
from helpers.synthetic_data import make_fast_estimator, make_shifted_blobs
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from transferable.model.layers import apply_layers
from transferable.solvers import forest

X, y, *_ = make_shifted_blobs(rows=200, columns=5, noise=1.5)
NEIGHBOURING_FLOATS = np.float32(2**20) + np.round(X) / 8


@pytest.mark.parametrize(
    "rows",
    [X, np.sign(X), np.ones_like(X), NEIGHBOURING_FLOATS],
    ids=["distinct", "impure leaves", "no split", "thresholds between neighbouring floats"],
)
def test_forest_probabilities_match_scikit_learn(rows):
    actual = make_fast_estimator("forest", trees=20, random_state=4).fit(rows[:150], y[:150])
    expected = ExtraTreesClassifier(20, random_state=4).fit(rows[:150], y[:150])
    np.testing.assert_allclose(actual.predict_proba(rows), expected.predict_proba(rows), atol=1e-6)


def test_subsampled_trees_are_bounded_and_allow_absent_classes(monkeypatch):
    monkeypatch.setattr(forest, "MAX_ROWS_PER_TREE", 30)
    source, labels, _, _ = make_shifted_blobs(rows=300, columns=5)
    rows, labels = torch.from_numpy(source), torch.from_numpy(labels + 1)
    layers = forest.fit_extra_trees(rows, labels, class_count=5, tree_count=10)
    probabilities = apply_layers(layers, rows)
    assert len(layers[0].jumps) < 10 * 2 * 30
    assert (probabilities.argmax(1) == labels).float().mean() > 0.95
    assert not probabilities[:, [0, 4]].any()


@pytest.fixture
def skada():
    # Importing skada enables metadata routing globally, so the context restores the setting.
    with sklearn.config_context(enable_metadata_routing=True):
        yield pytest.importorskip("skada")


@pytest.mark.parametrize("class_count", [2, 4])
@pytest.mark.parametrize("ridge", [1e-6, 1.0])
def test_linear_ot_probabilities_match_skada(skada, class_count, ridge):
    source, labels, target, _ = make_shifted_blobs(
        rows=200, columns=8, classes=class_count, noise=1.5
    )
    target = target @ (np.eye(8) + 0.3 * np.random.default_rng(0).normal(size=(8, 8)))
    rows = StandardScaler().fit_transform(np.vstack([source, target]))
    masked, domains = np.r_[labels, [-1] * 200], np.repeat([1, -1], 200)
    actual, expected = (
        model.fit(rows, masked, sample_domain=domains).predict_proba(rows[200:])
        for model in (
            make_fast_estimator("linear_ot", ridge=ridge),
            skada.LinearOTMapping(LogisticRegression(), reg=ridge),
        )
    )
    np.testing.assert_allclose(actual, expected, atol=5e-3)


def test_linear_ot_reduces_to_components_and_corrects_shift():
    shift = make_shifted_blobs(rows=300, classes=4)
    model = make_fast_estimator("linear_ot", components=8)
    assert shift.compute_accuracy(model) > shift.compute_accuracy(make_fast_estimator("svm")) + 5
    assert model.transform(shift.target).shape == (300, 8)
