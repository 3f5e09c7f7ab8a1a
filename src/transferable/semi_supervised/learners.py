"""Learners for a few target labels, each with closed-form leave-one-out predictions.

In each function, `inputs` are the labelled target rows and `targets` are their one-hot labels.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import one_hot

from transferable.domains import Matrix
from transferable.model import layers
from transferable.model.layers import Layer, NeighbourMean, Project, Rescale, build_weighted_sum
from transferable.model.loaders import apply_layers_in_blocks
from transferable.model.predictor import Predictor
from transferable.semi_supervised.sampling import DomainSample
from transferable.solvers import feature_space
from transferable.solvers.feature_space import FeatureSpace, compute_rms_deviation
from transferable.solvers.logistic import fit_logistic_regression
from transferable.solvers.neighbours import build_laplacian
from transferable.solvers.propagation import propagate_labels
from transferable.solvers.ridge import Ridge

_SOFTMAX = layers.Softmax(feature_space.INVERSE_TEMPERATURE)
SOURCE_WEIGHT_IN_LABELS = 100  # The maximum total weight of the source, in target labels.
NEIGHBOUR_COUNT = 7
PROPAGATION_ALPHA = 0.95  # A label propagates over about twenty edges.
_PROPAGATION_STEPS = 40
PRIOR_MASS_FRACTION = 0.02  # The weight of the prior, relative to the mean propagated mass.
PREDICTION_NEIGHBOUR_COUNT = 3  # The graph nodes that are averaged to predict a row.
# The (weight, gamma) of each RBF kernel, on unit-variance rows concatenated with the prior.
RBF_KERNELS = (1.5, 0.5), (0.45, 2.0)
PRIOR_KERNEL_WEIGHT = 0.3  # The weight of a linear kernel on the prior, which can permute classes.
PRIOR_MEAN_WEIGHT = 0.5  # The weight of the prior in the mean function. The rest is uniform.
NOISE_VARIANCE = 0.3  # Observation noise, which limits the effect of one wrong label.


@dataclass(frozen=True)
class Learner:
    """The `layers` that output probabilities, and each labelled row's leave-one-out prediction."""

    layers: list[Layer]
    leave_one_out_probabilities: Tensor


def fit_ridge(space: FeatureSpace, inputs: Matrix, targets: Tensor) -> Learner:
    """Fit ridge regression to the source of `space` and the labelled target rows."""
    source_count = len(space.labels)
    rows = torch.cat([space.source, space.transform(inputs)])
    targets = torch.cat([one_hot(space.labels, targets.shape[1]).float(), targets])
    weights = torch.ones_like(rows[:, 0])
    weights[source_count:] = max(1, source_count / SOURCE_WEIGHT_IN_LABELS)
    centring = Rescale(weights @ rows / weights.sum())
    ridge = Ridge(centring(rows), weights, feature_space.RIDGE_PENALTY)
    leave_one_out = _SOFTMAX(ridge.predict_leave_one_out(targets)[source_count:])
    return Learner([*space.layers, centring, ridge.fit(targets), _SOFTMAX], leave_one_out)


def fit_labels_alone(sample: DomainSample, rows: np.ndarray, labels: np.ndarray) -> Predictor:
    """Fit logistic regression to the class indices `labels` of the target's `rows` alone."""
    space = sample.pooled
    classes, y = torch.as_tensor(labels, device=sample.device).unique(return_inverse=True)
    scale = Rescale(factor=space.rows.shape[1] ** 0.5 / (compute_rms_deviation(space.target) or 1))
    inputs = scale(space.transform(sample.target[rows]))
    head = fit_logistic_regression(inputs, y, 1.0)
    padding = Project(one_hot(classes, sample.class_count).float())
    return Predictor([], [*space.layers, scale, *head, padding], sample.device)


def fit_label_propagation(
    sample: DomainSample, prior: Layer, inputs: Matrix, targets: Tensor
) -> Learner:
    """Propagate the labels over the target's k-NN graph, using `prior` where few arrive."""
    space, device = sample.matched.project_to_sphere(), sample.device
    anchors, rows = space.target.clone(), space.transform(inputs)
    node_count = len(anchors)
    node_indices = torch.arange(node_count, device=device).float()[:, None]
    seed_nodes = NeighbourMean(anchors, node_indices, 1)(rows).flatten().long().cpu()
    seeds = one_hot(seed_nodes, node_count).T.float().contiguous()
    laplacian = build_laplacian(anchors, NEIGHBOUR_COUNT)
    adjacency = sparse.eye_array(node_count, dtype=np.float32) - laplacian

    def average_neighbours(scores: Tensor) -> Tensor:
        return torch.from_numpy(adjacency @ scores.numpy()).float()

    # One column per labelled row, so that leaving a row out means zeroing one entry.
    mass = propagate_labels(seeds, average_neighbours, PROPAGATION_ALPHA, _PROPAGATION_STEPS)
    mass = mass.to(device).clamp(min=0)
    prior_mass = PRIOR_MASS_FRACTION * mass.sum(1).mean()

    def compute_probabilities(mass: Tensor, inputs: Matrix) -> Tensor:
        totals = mass @ targets + prior_mass * apply_layers_in_blocks(inputs, [prior], device)
        return totals / totals.sum(1, keepdim=True)

    count = min(PREDICTION_NEIGHBOUR_COUNT, node_count)
    leave_one_out_mass = NeighbourMean(anchors, mass, count)(rows).fill_diagonal_(0)
    node_probabilities = compute_probabilities(mass, sample.target[sample.target_indices])
    head = NeighbourMean(anchors, node_probabilities, count)
    return Learner([*space.layers, head], compute_probabilities(leave_one_out_mass, inputs))


def fit_gaussian_process(
    sample: DomainSample, with_prior: Layer, inputs: Matrix, targets: Tensor
) -> Learner:
    """Fit a Gaussian process to the prior's residuals. Its input is the output of `with_prior`."""
    class_count = sample.class_count
    rows = apply_layers_in_blocks(inputs, [with_prior], sample.device)
    factors = torch.full_like(rows[0], 1 / (compute_rms_deviation(sample.matched.target) or 1))
    factors[-class_count:] = 1
    scale, prior = Rescale(factor=factors), layers.LastColumns(class_count)
    terms: list[tuple[float, list[Layer]]] = [
        (weight, [scale, layers.GaussianKernel(scale(rows), gamma)])
        for weight, gamma in RBF_KERNELS
    ]
    terms.append((PRIOR_KERNEL_WEIGHT, [prior, Project(prior(rows).T.contiguous())]))
    kernel = build_weighted_sum(terms)
    shrink = Rescale(-(1 - PRIOR_MEAN_WEIGHT) / PRIOR_MEAN_WEIGHT / class_count, PRIOR_MEAN_WEIGHT)
    covariance = kernel(rows).double()
    covariance.diagonal().add_(NOISE_VARIANCE)
    precision = torch.linalg.inv(covariance).float()
    coefficients = precision @ (targets - shrink(prior(rows)))
    scores = build_weighted_sum([(1, [prior, shrink]), (1, [kernel, Project(coefficients)])])
    leave_one_out = targets - coefficients / precision.diagonal()[:, None]
    return Learner([scores, _SOFTMAX], _SOFTMAX(leave_one_out))
