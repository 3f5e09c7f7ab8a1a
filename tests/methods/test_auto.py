"""`auto` on shifts where single methods lose accuracy, and its components."""

import numpy as np
import pytest
import torch
from helpers.synthetic_data import Shift, make_fast_estimator, make_shifted_blobs
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import rankdata
from sklearn.datasets import make_moons

import transferable
from transferable.errors import InputError
from transferable.model.serialisation import load_predictor, save_predictor
from transferable.solvers.class_prior import TargetPriorEstimate, estimate_binary_prior
from transferable.solvers.feature_space import QUANTILE_COUNT, FeatureSpace, fit_ranks
from transferable.solvers.ridge import Ridge

PROPERTY_SETTINGS = settings(derandomize=True, deadline=None, max_examples=25)
TABLE = make_shifted_blobs(rows=300, columns=8, shift=0.7)


def compute_gain(shift, steps=200, **options):
    return shift.compute_accuracy(
        make_fast_estimator("auto", steps, **options)
    ) - shift.compute_accuracy(make_fast_estimator("source_only", steps))


@pytest.mark.parametrize("columns", [8, 40])
def test_auto_equals_source_only_without_shift(columns):
    same = make_shifted_blobs(rows=300, columns=columns, shift=0, noise=1.5)
    auto, baseline = (
        make_fast_estimator(n, 100).fit(*same[:2], X_target=same.target)
        for n in ("auto", "source_only")
    )
    assert auto.weights_ == {"source only": 1}
    np.testing.assert_array_equal(
        auto.predictor_.predict_proba(same.target), baseline.predict_proba(same.target)
    )


@pytest.mark.parametrize(
    "proportions", [[1, 1, 0, 0, 0, 0], [0, 0, 0, 0, 0, 1], [0.05, 1, 0.5, 0.1, 0.2, 0.05]]
)
def test_auto_matches_source_only_with_missing_or_rare_classes(proportions):
    shift = make_shifted_blobs(rows=600, classes=6, shift=0.6)
    mask = np.random.default_rng(0).random(600) < np.array(proportions)[shift.target_labels]
    assert (
        compute_gain(
            shift._replace(target=shift.target[mask], target_labels=shift.target_labels[mask])
        )
        >= -1
    )


def test_auto_distinguishes_collapse_from_label_shift():
    shift = make_shifted_blobs(rows=600, classes=6, shift=2)
    assert shift.compute_accuracy(make_fast_estimator("source_only", 200)) < 40
    assert shift.compute_accuracy(make_fast_estimator("auto", 200)) > 90


def test_rank_members_correct_monotonic_distortion():
    same = make_shifted_blobs(rows=300, columns=8, shift=0)
    distorted = same._replace(target=np.exp(2 * same.target) * np.geomspace(0.01, 100, 8))
    unranked = make_fast_estimator("auto", 100, without=["linear", "rank alignment", "trees"])
    assert distorted.compute_accuracy(make_fast_estimator("auto", 100)) > max(
        distorted.compute_accuracy(unranked) + 3, 95
    )


def test_auto_exceeds_source_only_on_rotated_moons():
    (X, y), (target, target_labels) = (
        make_moons(500, noise=0.08, random_state=seed) for seed in (0, 1)
    )
    cos, sin = np.cos(np.pi / 6), np.sin(np.pi / 6)
    rotated = (target - [0.5, 0.25]) @ [[cos, sin], [-sin, cos]] + [0.5, 0.25]
    assert compute_gain(Shift(X, y, rotated, target_labels), steps=300) > 5


def test_auto_normalises_each_source_separately():
    shift = make_shifted_blobs(rows=300, columns=4, classes=4, shift=0)
    domains = 1 + np.arange(300) % 3
    offsets = 10 * np.random.default_rng(0).normal(size=(4, 4))
    drifted = shift._replace(X=shift.X + offsets[domains])
    model = make_fast_estimator("auto", 100)
    pooled = drifted.compute_accuracy(model)
    rows, labels = np.vstack([drifted.X, shift.target]), np.r_[shift.y, np.full(300, -1)]
    model.fit(rows, labels, sample_domain=np.r_[domains, np.full(300, -1)])
    assert 100 * model.score(shift.target, shift.target_labels) > max(pooled + 5, 95)


def test_auto_matches_source_only_under_binary_label_shift():
    rng = np.random.default_rng(0)
    labels = np.r_[np.arange(1000) % 2, rng.random(1000) < 0.8]
    rows = rng.normal(size=(2000, 64))
    rows[:, 0] += 2 * labels - 1
    rows[1000:, :9] -= [0.3, *[1] * 8]  # A shift, which also masks part of the label shift.
    source, target = np.split(rows, 2)
    auto, baseline = (
        transferable.create(name, steps=300, scaling="none")
        .fit(source, labels[:1000], X_target=target)
        .score(target, labels[1000:])
        for name in ("auto", "source_only")
    )
    assert auto >= baseline - 0.01


def test_auto_preserves_nonlinear_boundary():
    rng = np.random.default_rng(0)
    labels, angles = np.arange(800) % 2, rng.uniform(0, 2 * np.pi, 800)
    rings = (
        np.c_[np.cos(angles), np.sin(angles)] * (1 + 2 * labels + rng.normal(0, 0.1, 800))[:, None]
    )
    model = transferable.create("auto", steps=300).fit(
        rings[:400], labels[:400], X_target=rings[400:] * 1.2
    )
    assert model.score(rings[400:] * 1.2, labels[400:]) > 0.97


def test_refinement_learns_target_only_features():
    rng = np.random.default_rng(0)
    labels = np.arange(2000) % 2
    rows = rng.normal(size=(2000, 64))
    rows[:, 0] += 0.7 * (2 * labels - 1)
    rows[1000:, 1:17] += 0.7 * labels[1000:, None]
    rows[1000:, 17:] += 0.5
    shift = Shift(rows[:1000], labels[:1000], rows[1000:], labels[1000:])
    refined, unrefined = (
        shift.compute_accuracy(make_fast_estimator("auto", 100, without=w))
        for w in ([], ["refinement"])
    )
    assert refined > unrefined + 5


def test_loaded_table_model_predicts_single_rows_identically(tmp_path):
    model = make_fast_estimator("auto", 20).fit(*TABLE[:2], X_target=TABLE.target)
    assert set(model.members_) == {"source only", "linear", "alignment", "rank alignment", "trees"}
    assert sum(model.weights_.values()) == pytest.approx(1)
    save_predictor(model.predictor_, tmp_path / "model")
    loaded, new = load_predictor(tmp_path / "model"), 3 * TABLE.X[:9]
    alone = np.vstack([loaded.predict_proba(row[None]) for row in new])
    np.testing.assert_allclose(alone, model.predictor_.predict_proba(new), atol=1e-3)
    calibrated = np.vstack([model.predict_proba(row[None]) for row in new])
    np.testing.assert_allclose(calibrated, model.predict_proba(new), atol=1e-3)
    np.testing.assert_array_equal(calibrated.argmax(1), alone.argmax(1))


def test_without_excludes_members_and_rejects_invalid_values():
    def fit(*components):
        return make_fast_estimator("auto", without=components).fit(
            *TABLE[:2], X_target=TABLE.target
        )

    assert fit("source only", "linear", "alignment", "rank alignment").weights_ == {"trees": 1}
    with pytest.raises(InputError, match="excludes every ensemble member"):
        fit("source only", "linear", "alignment", "rank alignment", "trees")
    with pytest.raises(InputError, match="'trees'"):
        fit("forest")


@pytest.mark.parametrize("proportion", [0.2, 0.5, 0.8])
def test_binary_prior_estimate_is_robust_to_sparse_drift(proportion):
    torch.manual_seed(0)
    labels = (torch.rand(4000) < torch.tensor([0.5, proportion]).repeat_interleave(2000)).long()
    rows = torch.randn(4000, 20) + labels[:, None]
    rows[2000:, :2] += 2
    assert estimate_binary_prior(FeatureSpace(rows, labels[:2000], []))[1] == pytest.approx(
        proportion, abs=0.08
    )


@PROPERTY_SETTINGS
@given(st.integers(1, 300), st.sampled_from([1, 3, 1000]))
def test_ranks_match_scipy_with_ties(count, levels):
    torch.manual_seed(count)
    rows = torch.randint(levels, (count, 2)).float()
    ranks = fit_ranks(rows, torch.full((count,), 1 / count))(rows)
    expected = (rankdata(rows, axis=0) - 0.5) / count
    np.testing.assert_allclose(ranks, expected, atol=1 / QUANTILE_COUNT)


@PROPERTY_SETTINGS
@given(st.integers(1, 40), st.integers(2, 6), st.sampled_from([0.0, 1.0, 200.0]))
def test_sinkhorn_scaling_normalises_and_approaches_prior(count, classes, logit_scale):
    torch.manual_seed(count)
    proportions = torch.randn(classes).softmax(0)
    before = (logit_scale * torch.randn(count, classes)).softmax(1)
    after = TargetPriorEstimate(proportions, proportions).apply_sinkhorn_scaling(before)
    torch.testing.assert_close(after.sum(1), torch.ones(count))
    divergences = [-proportions @ p.mean(0).clamp(min=1e-12).log() for p in (before, after)]
    assert divergences[1] <= divergences[0] + 1e-4


@PROPERTY_SETTINGS
@given(st.integers(3, 30), st.integers(1, 12))
def test_ridge_leave_one_out_equals_fit_without_row(count, width):
    torch.manual_seed(count)
    rows, targets, weights = torch.randn(count, width), torch.randn(count, 2), torch.rand(count)
    mean = weights @ targets / weights.sum()
    weighted = rows * weights[:, None]
    penalty = 0.1 * (weighted * rows).sum() * torch.eye(width)
    others = torch.linalg.solve(
        weighted[1:].T @ rows[1:] + penalty, weighted[1:].T @ (targets[1:] - mean)
    )
    predicted = Ridge(rows, weights, 0.1).predict_leave_one_out(targets)[0]
    torch.testing.assert_close(predicted, rows[0] @ others + mean, atol=1e-3, rtol=1e-3)
