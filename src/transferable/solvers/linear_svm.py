"""A linear support vector machine whose cost is selected by cross-validation on the source."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits
from torch import Tensor
from torch.nn.functional import one_hot

from transferable.model.layers import Layer, Project, Rescale, Softmax
from transferable.runtime.compute.matmul import compute_gram_matrix, multiply_without_grad

# Candidate values of C, for centred rows with a mean squared norm of 1.
COSTS = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
_FOLD_COUNT = 3
_MAX_VALIDATION_ROWS = 6000
# Preconditioner for L-BFGS: it brings the curvature of the bias close to that of the weights.
_BIAS_SCALE = 0.1


def fit_linear_svm(X: Tensor, labels: Tensor, class_count: int, cost: float | None) -> list[Layer]:
    """Fit Weston and Watkins's multi-class SVM with the squared hinge loss, overwriting `X`.

    If `cost` is None, it is selected from `COSTS`. The layers map a row to probabilities.
    """
    mean = X.mean(0)
    X -= mean
    scale = len(X) ** 0.5 / (float(torch.linalg.vector_norm(X, dim=1).norm()) or 1)
    X *= scale
    inputs, targets = X, one_hot(labels, class_count).float()
    if is_wide := X.shape[1] > 2 * len(X):
        # The solution is in the row span, and the Cholesky factor has the same inner products.
        gram = compute_gram_matrix(X).double()
        gram.diagonal().add_(1e-4)
        inputs = torch.linalg.cholesky(gram).float().contiguous()
        del gram
    # SciPy's BLAS threads busy-wait between L-BFGS steps and would compete with torch's.
    with threadpool_limits(1, "blas"):
        cost = cost or _select_cost(inputs, targets)
        *_, (weights, bias) = _iter_path(inputs, targets, [*(c for c in COSTS if c < cost), cost])
    if is_wide:
        dual_weights = torch.linalg.solve_triangular(inputs.T, weights, upper=True)
        weights = multiply_without_grad(X.T, dual_weights)
    return [Rescale(mean, scale), Project(weights, bias), Softmax(3.0)]


def _select_cost(X: Tensor, targets: Tensor) -> float:
    indices = torch.randperm(len(X))[:_MAX_VALIDATION_ROWS]
    folds, correct_counts = torch.arange(len(indices)) % _FOLD_COUNT, np.zeros(len(COSTS))
    for fold in range(min(_FOLD_COUNT, len(indices))):
        train, test = indices[folds != fold], indices[folds == fold]
        for cost_index, (weights, bias) in enumerate(_iter_path(X[train], targets[train], COSTS)):
            predicted_labels = (multiply_without_grad(X[test], weights) + bias).argmax(1)
            correct_counts[cost_index] += int((predicted_labels == targets[test].argmax(1)).sum())
    return COSTS[correct_counts.argmax()]


def _iter_path(X: Tensor, targets: Tensor, costs: Sequence[float]) -> Iterator[tuple[Tensor, ...]]:
    """Yield the weights and bias for each of `costs`, warm-started along the path."""

    def unpack_parameters(vector: np.ndarray) -> tuple[Tensor, Tensor]:
        matrix = torch.from_numpy(vector).to(X).view(-1, targets.shape[1])
        return matrix[:-1], matrix[-1] * _BIAS_SCALE

    def compute_objective(vector: np.ndarray, cost: float) -> tuple[float, np.ndarray]:
        weights, bias = unpack_parameters(vector)
        scores = multiply_without_grad(X, weights) + bias
        hinge = (1 + scores - (scores * targets).sum(1, keepdim=True)).clamp_(min=0) * (1 - targets)
        loss = cost * hinge.double().square().sum() + weights.double().square().sum() / 2
        score_gradient = 2 * cost * (hinge - targets * hinge.sum(1, keepdim=True))
        weight_gradient = multiply_without_grad(score_gradient.T, X).T + weights
        gradient = torch.cat([weight_gradient, score_gradient.sum(0, keepdim=True) * _BIAS_SCALE])
        return float(loss), gradient.flatten().double().cpu().numpy()

    vector = np.zeros((X.shape[1] + 1) * targets.shape[1])
    options = {"ftol": 1e-5, "maxiter": 200, "maxcor": 5}
    for cost in costs:
        vector = minimize(compute_objective, vector, cost, "L-BFGS-B", jac=True, options=options).x
        yield unpack_parameters(vector)
