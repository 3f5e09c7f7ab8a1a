"""Self-training in a discriminant subspace, which separates many classes better than a graph.

The projection and the selection are those of SPL. Each round starts from the ensemble, without
which SPL collapses under a large drift.
"""

import torch
from torch import Tensor

from transferable.model.layers import Layer, Logarithm, Project, Softmax, UnitRows, apply_layers
from transferable.solvers import selective_labelling
from transferable.solvers.clustering import compute_class_directions
from transferable.solvers.feature_space import FeatureSpace, rescale_to_unit_interval

ROUND_COUNT = 4
RANK = 128
MAX_WEIGHT = 0.4
# Class counts at which the weight is 0 and `MAX_WEIGHT`. With few classes the subspace is too small
# to retain the target's clusters.
CLASS_COUNT_RANGE = 20, 50


def compute_discriminant_weight(class_count: int) -> float:
    return MAX_WEIGHT * rescale_to_unit_interval(class_count, *CLASS_COUNT_RANGE)


def fit_discriminant(space: FeatureSpace, ensemble_probabilities: Tensor) -> list[Layer]:
    """Fit to the source of `space`, and to a growing fraction of each predicted target class."""
    space = space.standardise().apply_layers(UnitRows())
    probabilities, class_count = ensemble_probabilities, ensemble_probabilities.shape[1]
    for round_number in range(1, ROUND_COUNT + 1):
        confidence, pseudo_labels = probabilities.max(1)
        fraction = round_number / (ROUND_COUNT + 1)
        mask = selective_labelling.select_confident_rows(confidence, pseudo_labels, fraction)
        rows = torch.cat([space.source, space.target[mask]])
        labels = torch.cat([space.labels, pseudo_labels[mask]])
        matrix = selective_labelling.fit_projection(rows, labels, class_count, RANK)
        encoder: list[Layer] = [Project(matrix, -space.rows.mean(0) @ matrix), UnitRows()]
        codes = apply_layers(encoder, space.target)
        means = compute_class_directions(apply_layers(encoder, rows), labels, class_count)
        classifier = selective_labelling.fit_centroid_classifier(means, codes)
        head: list[Layer] = [classifier, Logarithm(), Softmax(10.0)]
        probabilities = (apply_layers(head, codes) + ensemble_probabilities) / 2
    return [*space.layers, *encoder, *head]
