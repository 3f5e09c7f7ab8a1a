"""Fast classifiers for the domain measures, which return out-of-fold predictions."""

import warnings
from collections.abc import Callable

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.utils.extmath import randomized_svd

from transferable.domains import Matrix, to_dense
from transferable.utils.sampling import sample_indices

# Maps features, class indices, sample weights and fold indices to predicted class indices.
ProbeClassifier = Callable[[Matrix, np.ndarray, np.ndarray, np.ndarray], np.ndarray]

CENTRE_COUNT = 1_024
RIDGE_PENALTY = 0.1
COMPONENT_COUNT = 64


def cross_predict_kernel_ridge(
    X: Matrix, labels: np.ndarray, weights: np.ndarray, folds: np.ndarray
) -> np.ndarray:
    """Predict by ridge regression on an exponential kernel with sampled centres (Nyström)."""
    centres = sample_indices(len(labels), CENTRE_COUNT, sort=False)
    distances = euclidean_distances(X, X[centres]).astype(np.float64)
    kernel = np.exp(-distances / (distances.mean() or 1))
    penalty = RIDGE_PENALTY * kernel[centres] + 1e-6 * np.eye(len(centres))
    kernel *= np.sqrt(weights)[:, None]
    targets = (labels[:, None] == np.arange(labels.max() + 1)) * np.sqrt(weights)[:, None]
    gram, moment = kernel.T @ kernel + penalty, kernel.T @ targets
    predicted = np.empty_like(labels)
    for fold in np.unique(folds):
        is_test = folds == fold
        block = kernel[is_test]
        solution = np.linalg.solve(gram - block.T @ block, moment - block.T @ targets[is_test])
        predicted[is_test] = (block @ solution).argmax(axis=1)
    return predicted


def cross_predict_logistic(
    X: Matrix, labels: np.ndarray, weights: np.ndarray, folds: np.ndarray
) -> np.ndarray:
    """Predict by logistic regression on at most `COMPONENT_COUNT` singular vectors."""
    if X.shape[1] > COMPONENT_COUNT:
        left, values, _ = randomized_svd(X, COMPONENT_COUNT, n_iter=2, random_state=0)
        X = left * values
    points = to_dense(X) - to_dense(X).mean(axis=0)
    points /= points.std() or 1
    predicted = np.zeros_like(labels)
    for fold in np.unique(folds):
        is_test = folds == fold
        if len(np.unique(labels[~is_test])) > 1:
            model = LogisticRegression(max_iter=30)  # Predictions converge before the loss does.
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                model.fit(points[~is_test], labels[~is_test], weights[~is_test])
            predicted[is_test] = model.predict(points[is_test])
    return predicted


PROBE_CLASSIFIERS = cross_predict_kernel_ridge, cross_predict_logistic
