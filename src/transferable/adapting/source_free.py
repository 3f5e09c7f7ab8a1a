"""Source-free adaptation of a saved model to a new target. See docs/auto.md.

1. If the target's mean is what the saved class Gaussians predict, keep the saved model.
2. Otherwise fit `auto` with a synthetic source drawn from those Gaussians (generative replay).
3. Average it with the saved model, and refine the average by self-training.
4. Learn from target labels, if there are any.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from transferable.domains import Matrix
from transferable.methods.auto import Auto
from transferable.methods.auto.refinement import fit_refinement
from transferable.model.class_summary import ClassSummary, summarise_classes
from transferable.model.layers import Layer, Rescale
from transferable.model.loaders import apply_layers_in_blocks
from transferable.model.predictor import Predictor
from transferable.runtime.compute.determinism import use_deterministic_cuda
from transferable.runtime.compute.device import choose_float64_device, seed_rng
from transferable.semi_supervised.ensemble import SupervisedEnsemble, fit_with_target_labels
from transferable.semi_supervised.sampling import DomainSample
from transferable.solvers.class_prior import TargetPriorEstimate
from transferable.solvers.feature_space import FeatureSpace

MIN_REPLAY_ROWS, REPLAY_ROWS_PER_CLASS = 800, 25
REPLAY_STEPS = 200  # Gaussian classes need fewer steps than real ones.
SAVED_MODEL_WEIGHT = 1 / 3  # The rest is the weight of `auto` on the synthetic source.
PROBABILITY_FLOOR = 0.01  # Bounds the logits, so that the refinement can change confident rows.
# The refinement is weaker than in `auto`, because no labelled source row anchors it.
REFINEMENT_RELIABILITY = 0.4

type PredictProba = Callable[[Matrix], np.ndarray]


@dataclass(frozen=True)
class SourceFreeResult:
    """The result of `adapt_without_source`. Its predictors can be distilled, but not saved.

    Attributes
    ----------
    predictor, unlabelled_predictor : Predictor
        The final classifier, and the classifier before it learnt from target labels.
    ensemble : SupervisedEnsemble or None
        The result of learning from target labels, if there are any.
    replay_model : Auto or None
        The fit on the synthetic source, if there was one.
    sample : DomainSample
        The target, which with its pseudo-labels also serves as the source.
    is_shifted : bool
        If False, `unlabelled_predictor` is the saved model.
    summary : ClassSummary
        The class Gaussians to save with the new model.
    replay_rows : ndarray or None
        The synthetic source, which covers classes that the target lacks.
    """

    predictor: Predictor
    unlabelled_predictor: Predictor
    ensemble: SupervisedEnsemble | None
    replay_model: Auto | None
    sample: DomainSample
    is_shifted: bool
    summary: ClassSummary
    replay_rows: np.ndarray | None


@use_deterministic_cuda()
def adapt_without_source(
    predict_proba: PredictProba,
    summary: ClassSummary | None,
    target: Matrix,
    rows: np.ndarray | None = None,
    labels: np.ndarray | None = None,
    seed: int = 0,
) -> SourceFreeResult:
    """Adapt the saved model `predict_proba`, whose class Gaussians are `summary`, to `target`.

    `labels` are the class indices of the target rows at the indices `rows`. If `summary` is None,
    no shift can be measured, and only these labels change the model.
    """
    device, probabilities = choose_float64_device(), predict_proba(target)
    class_count, pseudo_labels = probabilities.shape[1], probabilities.argmax(1)

    def build_sample(pseudo_labels: np.ndarray) -> DomainSample:
        sample = DomainSample.from_arrays(target, pseudo_labels, target)
        return replace(sample, class_count=class_count)

    saved = adapted = Predictor([], [_wrap_as_layer(predict_proba)], device)
    sample, replay_rows, auto = build_sample(pseudo_labels), None, None
    is_shifted = summary is not None and summary.detect_shift(target, pseudo_labels)
    # Word counts have no loadings, and are too far from Gaussian to replay.
    if summary and summary.loadings.size and len(summary.columns) == target.shape[1]:
        row_count = max(MIN_REPLAY_ROWS, REPLAY_ROWS_PER_CLASS * class_count)
        if np.count_nonzero(summary.counts) > 1:
            replay_rows, replay_labels = summary.sample_rows(row_count, seed)
    if is_shifted:
        if replay_rows is not None:
            auto = Auto(steps=REPLAY_STEPS, random_state=seed)
            auto.fit(replay_rows, replay_labels, X_target=target)
            predict_proba = average_models(predict_proba, auto.predictor_, auto.classes_)
        with seed_rng(seed, device):
            adapted = _refine_labels(_wrap_as_layer(predict_proba), sample)
        pseudo_labels = adapted.predict_proba(target).argmax(1)

    predictor, ensemble = adapted, None
    if rows is not None and labels is not None and len(rows):
        candidates = (
            {"auto": adapted, "saved model": saved} if is_shifted else {"saved model": saved}
        )
        ensemble = fit_with_target_labels(build_sample(pseudo_labels), candidates, rows, labels)
        predictor = ensemble.predictor
        pseudo_labels = predictor.predict_proba(target).argmax(1)
        pseudo_labels[rows] = labels
    if summary is None or predictor is not saved:
        summary = summarise_classes(target, pseudo_labels, class_count, summary)
    return SourceFreeResult(
        predictor, adapted, ensemble, auto, sample, is_shifted, summary, replay_rows
    )


def _wrap_as_layer(predict_proba: PredictProba) -> Layer:
    def apply_model(rows: Tensor) -> Tensor:
        return torch.from_numpy(predict_proba(rows.cpu().numpy())).to(rows)

    return apply_model


def average_models(saved: PredictProba, replay: Predictor, classes: np.ndarray) -> PredictProba:
    """Average both models over the `classes` of `replay`. Other classes keep the `saved` output."""

    def predict_proba(rows: Matrix) -> np.ndarray:
        probabilities = saved(rows)
        shared = probabilities[:, classes]
        replayed = shared.sum(1, keepdims=True) * replay.predict_proba(rows)
        probabilities[:, classes] = replayed + SAVED_MODEL_WEIGHT * (shared - replayed)
        return probabilities

    return predict_proba


def _refine_labels(model: Layer, sample: DomainSample) -> Predictor:
    """Self-train on the target of `sample`, keeping the class proportions that `model` predicts."""
    layers: list[Layer] = [model, Rescale(-PROBABILITY_FLOOR)]
    target = sample.target[sample.target_indices]
    probabilities = apply_layers_in_blocks(target, layers, sample.device)
    prior = (probabilities.mean(0) - PROBABILITY_FLOOR).clamp(min=1e-4)
    sphere = sample.matched.project_to_sphere()
    space = FeatureSpace(sphere.target, sphere.labels[:0], sphere.layers)
    estimate = TargetPriorEstimate(prior, prior, REFINEMENT_RELIABILITY)
    return Predictor([], fit_refinement(space, layers, probabilities, estimate, 1), sample.device)
