"""SPL's supervised projection, classifier and selection of pseudo-labels."""

import torch
from torch import Tensor

from transferable.model.layers import ClassDistances, Maximum, Softmax
from transferable.runtime.compute.matmul import multiply_without_grad
from transferable.solvers.clustering import run_spherical_kmeans, sum_by_class


def fit_projection(rows: Tensor, labels: Tensor, class_count: int, rank: int) -> Tensor:
    """Return the locality preserving projection for the graph that links rows with equal labels."""
    degrees = labels.bincount(minlength=class_count)[labels, None]
    total = multiply_without_grad((rows * degrees).T, rows).double()
    sums = sum_by_class(rows, labels, class_count).double()
    within = total - sums.T @ sums
    within.diagonal().add_(1 + 1e-6 * total.trace())  # The second term exceeds rounding errors.
    whitening = torch.linalg.inv(torch.linalg.cholesky(within))
    _, vectors = torch.linalg.eigh(whitening @ total @ whitening.T)
    return (whitening.T @ vectors[:, -rank:]).float()


def fit_centroid_classifier(class_means: Tensor, target: Tensor) -> Maximum:
    """Return a layer that scores a class by its source mean or its cluster in `target`.

    Each gives a softmax of negative distances, and the layer takes their elementwise maximum.
    """
    count = len(class_means)
    labels = torch.arange(count, device=target.device)
    centroids = class_means, run_spherical_kmeans(target, class_means, max_iterations=30)
    return Maximum([[ClassDistances(rows, labels, count), Softmax(-1.0)] for rows in centroids])


def select_confident_rows(confidence: Tensor, pseudo_labels: Tensor, fraction: float) -> Tensor:
    """Return a mask of the `fraction` of each predicted class with the highest `confidence`."""
    order = confidence.argsort(descending=True, stable=True)
    order = order[pseudo_labels[order].argsort(stable=True)]
    counts = pseudo_labels.bincount()
    ranks = order.argsort() - (counts.cumsum(0) - counts)[pseudo_labels]
    return ranks + 1 <= fraction * counts[pseudo_labels]
