"""The probability that a prediction is correct, improved by any labelled target rows."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logit

from transferable.domains import Matrix
from transferable.semi_supervised.ensemble import SupervisedEnsemble
from transferable.training.temperature import EstimateConfidence

# The Gaussian prior of a logistic regression on the reference's log-odds, the ensemble's, and 1.
PRIOR_MEANS, PRIOR_STDS = np.array([0.4, 0.6, 0.0]), np.array([0.3, 0.3, 0.7])
PROBABILITY_RANGE = 0.1, 0.999  # A label that the reference excludes may have been taught.


def build_confidence_estimator(
    reference: Callable[[Matrix], np.ndarray], ensemble: SupervisedEnsemble | None
) -> EstimateConfidence:
    """Return a function from rows and their predicted class indices to their confidence.

    It is the predicted class's probability under `reference`, which is calibrated without labels.
    With an `ensemble`, it is fitted to whether the leave-one-out predictions were correct.
    """
    if ensemble is None:
        return lambda rows, labels: reference(rows)[np.arange(len(labels)), labels]

    def compute_features(rows: Matrix, labels: np.ndarray, supervised: np.ndarray) -> np.ndarray:
        columns = [p[np.arange(len(labels)), labels] for p in (reference(rows), supervised)]
        return np.c_[logit(np.clip(columns, *PROBABILITY_RANGE)).T, np.ones(len(labels))]

    predicted = ensemble.held_out_probabilities.argmax(1)
    features = compute_features(ensemble.inputs, predicted, ensemble.held_out_probabilities)
    signs = np.where(predicted == ensemble.labels, 1, -1)

    def compute_loss(weights: np.ndarray) -> float:
        penalty = np.square((weights - PRIOR_MEANS) / PRIOR_STDS).sum() / 2
        return penalty - log_expit(signs * (features @ weights)).sum()

    weights = minimize(compute_loss, PRIOR_MEANS).x
    predict_proba = ensemble.predictor.predict_proba
    return lambda rows, labels: expit(compute_features(rows, labels, predict_proba(rows)) @ weights)
