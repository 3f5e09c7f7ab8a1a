"""Calibration of `auto`'s probabilities without target labels. See docs/confidence.md.

Self-training makes nearly every row certain, so the confidence comes from the ensemble before it.
The coefficients maximise the likelihood on the development tasks.
"""

import math
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from transferable.model.estimator import Problem
from transferable.model.layers import Layer, NeighbourMean, apply_layers
from transferable.model.loaders import apply_layers_in_blocks
from transferable.solvers.feature_space import FeatureSpace, compute_class_prior
from transferable.solvers.novelty import NoveltyDetector
from transferable.utils.sampling import sample_indices

INTERCEPT, CLASS_COUNT_WEIGHT, PURITY_WEIGHT = -2.41, 0.33, 0.4
MAX_PURITY = 0.98
# This multiple of a class's prior, or of the uniform prior if that is smaller, is added to the
# ensemble's probability, which bounds the odds.
SMOOTHING = 0.04
NEIGHBOUR_COUNT = 6  # A target row is one of its own neighbours.
MAX_ANCHORS = 4096
_MIN_SUPPORT = 1e-3  # Keeps the label's probability strictly the largest.


@dataclass
class Calibration:
    """A layer from an input row to calibrated probabilities, with the labels of `classifier`."""

    classifier: list[Layer]
    ensemble: list[Layer]
    neighbour_votes: list[Layer]
    smoothing: Tensor
    intercept: float
    novelty: NoveltyDetector | None

    def __call__(self, rows: Tensor) -> Tensor:
        labels = apply_layers(self.classifier, rows).argmax(1)
        is_label = one_hot(labels, len(self.smoothing)).float()
        votes = _normalise_votes(apply_layers(self.ensemble, rows))
        smoothed = (votes + apply_layers(self.neighbour_votes, rows)) / 2 + self.smoothing
        odds = (smoothed * is_label).sum(1) / (smoothed * (1 - is_label)).amax(1)
        support = (self.intercept + odds.log()).sigmoid()[:, None]
        if self.novelty:
            support = support * (1 - self.novelty(rows))
        # At a support of 0, the label is exactly as probable as the second class.
        others = normalize(votes * (1 - is_label), p=1, eps=1e-30)
        tie = normalize(others + is_label * others.amax(1, keepdim=True), p=1)
        return tie.lerp(is_label, support.clamp(min=_MIN_SUPPORT))


def fit_calibration(
    problem: Problem,
    space: FeatureSpace,
    classifier: list[Layer],
    ensemble: list[Layer],
    novelty: NoveltyDetector | None,
) -> Calibration:
    """Calibrate `classifier`, which was derived from `ensemble`. Neighbours are found in `space`.

    With `novelty`, rows that resemble no class get a low confidence.
    """
    indices = sample_indices(problem.target.shape[0], MAX_ANCHORS, 0)
    scores, votes = (
        apply_layers_in_blocks(problem.target[indices], layers, problem.device)
        for layers in (classifier, ensemble)
    )
    anchors, is_label = space.target[torch.from_numpy(indices)], one_hot(scores.argmax(1)).float()
    average = partial(NeighbourMean, anchors, count=min(NEIGHBOUR_COUNT, len(anchors)))
    # Labels that follow the target's clusters are more often correct.
    neighbour_labels = apply_layers_in_blocks(anchors, [average(is_label)], problem.device)
    purity = (neighbour_labels * is_label).sum(1).mean()
    intercept = INTERCEPT + CLASS_COUNT_WEIGHT * math.log(problem.classes)
    intercept += PURITY_WEIGHT * float(purity.logit(1 - MAX_PURITY))
    prior = compute_class_prior(problem.labels, problem.classes)
    smoothing = SMOOTHING * prior.clamp(max=1 / problem.classes)
    neighbour_votes: list[Layer] = [*space.layers, average(_normalise_votes(votes))]
    return Calibration(classifier, ensemble, neighbour_votes, smoothing, intercept, novelty)


def _normalise_votes(votes: Tensor) -> Tensor:
    return normalize(votes.clamp(min=1e-12), p=1)
