"""Accuracy of each method on a seeded shift, compared with a control that does not adapt."""

import numpy as np
import pytest
import torch
from helpers.synthetic_data import BASELINES, Shift, make_fast_estimator, make_shifted_blobs
from sklearn.base import clone
from sklearn.datasets import make_moons

from transferable import create
from transferable.methods.acda import ACDA, compute_probabilities, fit_variants

SHIFT = make_shifted_blobs(rows=300, classes=4)
ADAPTATION_PARAMS = {
    "weight",
    "entropy",
    "source_weight",
    "target_weight",
    "inner_steps",
    "penalty",
}


@pytest.fixture(scope="module")
def source_only_accuracy():
    return SHIFT.compute_accuracy(create("source_only"))


@pytest.mark.parametrize("name", [*BASELINES, "tat"])
def test_trained_method_beats_itself_without_adaptation(name):
    model = create(name)
    control = clone(model).set_params(
        **dict.fromkeys(ADAPTATION_PARAMS & set(model.get_params()), 0)
    )
    assert SHIFT.compute_accuracy(model) > SHIFT.compute_accuracy(control) + 2


@pytest.mark.parametrize(
    "name", ["acda", "auto", "artl", "mda", "meda", "spl", "coral", "jgsa", "gsm", "ssd", "tda"]
)
def test_method_beats_source_only(name, source_only_accuracy):
    assert SHIFT.compute_accuracy(create(name)) > source_only_accuracy + 5


def test_tda_beats_itself_without_its_penalty():
    assert (
        SHIFT.compute_accuracy(create("tda")) > SHIFT.compute_accuracy(create("tda", weight=0)) + 5
    )


def test_acda_variants_match_separate_fits_and_share_rounds(monkeypatch):
    base = make_fast_estimator("acda", steps=60, width=32, threshold=0.5)
    variants = [
        {},
        {"alignment": False},
        {"transfer": False},
        {"threshold": 1.0, "class_fraction": 0.2},
    ]
    variants += [{"correlation": False, "alignment": False}]
    separate = [
        clone(base).set_params(**v).fit(*SHIFT[:2], X_target=SHIFT.target) for v in variants
    ]
    rounds, train = [], ACDA.train
    monkeypatch.setattr(ACDA, "train", lambda *arguments: rounds.append(train(*arguments)))
    for shared, expected in zip(fit_variants(base, variants, *SHIFT[:3]), separate, strict=True):
        np.testing.assert_array_equal(
            shared.predict_proba(SHIFT.X), expected.predict_proba(SHIFT.X)
        )
    assert len(rounds) == 2 + 3  # Two first rounds, and three second ones.


def test_acda_selects_the_same_fraction_of_each_predicted_class():
    confidence = torch.tensor([0.99, 0.98, 0.97, 0.96, 0.8, 0.7, 0.6, 0.55])
    probabilities = torch.stack([confidence, 1 - confidence], 1)
    probabilities[4:] = probabilities[4:].flip(1)
    by_class = ACDA(threshold=0.975).select_target_rows(probabilities)
    by_threshold = ACDA(threshold=0.975, class_fraction=None).select_target_rows(probabilities)
    assert by_class.nonzero().flatten().tolist() == [0, 1, 4, 5]
    assert by_threshold.nonzero().flatten().tolist() == [0, 1]


def test_acda_beats_source_only_on_columns_in_mixed_units():
    units = 10.0 ** (np.arange(SHIFT.X.shape[1]) % 5)
    mixed = SHIFT._replace(X=SHIFT.X * units + 3 * units, target=SHIFT.target * units + 3 * units)
    assert (
        mixed.compute_accuracy(make_fast_estimator("acda", 100))
        > mixed.compute_accuracy(make_fast_estimator("source_only", 100)) + 5
    )


def test_acda_classifies_rotated_moons():
    (X, y), (target, target_labels) = (
        make_moons(300, noise=0.1, random_state=seed) for seed in (0, 1)
    )
    rotation = np.array([[3**0.5, 1], [-1, 3**0.5]]) / 2
    moons = Shift(X - X.mean(0), y, (target - X.mean(0)) @ rotation, target_labels)
    assert moons.compute_accuracy(make_fast_estimator("acda", 300)) > 95


def test_acda_disables_graph_only_below_graph_odds():
    def predict_graph_variants(shift):
        variants = [{}, {"graph_weight": 0}, {"graph_odds": 0}]
        models = fit_variants(make_fast_estimator("acda", width=32), variants, *shift[:3])
        return [model.predict_proba(shift.target) for model in models]

    default, without, always = predict_graph_variants(make_shifted_blobs(200, classes=2, noise=2.5))
    assert (default == without).all()
    assert (default != always).any()
    default, without, always = predict_graph_variants(SHIFT)
    assert (default == always).all()
    assert (default != without).any()


@pytest.mark.parametrize("margin", [16, 16.2, 17, 40, 1000])
def test_acda_threshold_uses_unrounded_probability(margin):
    confidence = compute_probabilities(torch.tensor([[margin, 0.0]])).max()
    assert confidence < 1
    assert (confidence >= 0.9999999) == (margin > np.log(9_999_999))


@pytest.mark.parametrize("norm", ["source", "none", "both"])
def test_tat_control_depends_on_target_only_with_shared_batch_norm(norm):
    control = make_fast_estimator(
        "tat", 20, inner_steps=0, entropy=0, scaling="none", classifier_norm=norm
    )
    first, second = (
        control.fit(SHIFT.X, SHIFT.y, X_target=target).predict_proba(SHIFT.X)
        for target in (SHIFT.target, 3 * SHIFT.target)
    )
    assert np.array_equal(first, second) == (norm != "both")
