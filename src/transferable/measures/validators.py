"""Validation scores that need no target labels. For each, higher is better."""

from typing import Any

import numpy as np
from scipy.stats import entropy
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_mutual_info_score

from transferable.domains import Matrix
from transferable.measures.cross_validation import MAX_ROWS, make_holdout_mask
from transferable.utils.sampling import sample_indices

VALIDATORS = ("reverse_validation", "source_accuracy", "bnm", "class_ami")


def validate_estimator(
    estimator: Any, X: Matrix, y: np.ndarray, X_target: Matrix
) -> tuple[Any, dict[str, float] | None]:
    """Fit a clone of `estimator` on 90% of the source, and return it with its validation scores.

    The scores are None if the model has collapsed. Reverse validation (Zhong et al., 2010) fits
    another clone from the target predictions to the source, and scores it on the held-out 10%.
    """
    holdout = make_holdout_mask(y, stride=10)
    model = clone(estimator).fit(X[~holdout], y[~holdout], X_target=X_target)
    predicted = model.predict(X_target)
    if is_collapsed(predicted, y):
        return model, None
    reverse_model = clone(estimator).fit(X_target, predicted, X_target=X)
    sample = sample_indices(len(predicted), MAX_ROWS)
    features = model.transform(X_target[sample])
    scores = (
        np.mean(reverse_model.predict(X[holdout]) == y[holdout]),
        np.mean(model.predict(X[holdout]) == y[holdout]),
        compute_batch_nuclear_norm(model.predict_proba(X_target)),
        compute_class_ami(features, predicted[sample], len(model.classes_)),
    )
    return model, dict(zip(VALIDATORS, map(float, scores), strict=True))


def select_best_index(scores: list[float | None]) -> int | None:
    """Return the index of the first maximum of `scores`, or None if all are None."""
    best = max((score for score in scores if score is not None), default=None)
    return None if best is None else scores.index(best)


def is_collapsed(predicted: np.ndarray, source_labels: np.ndarray) -> bool:
    """Return whether `predicted` has less than half the entropy of `source_labels`."""
    entropies = [entropy(np.unique(y, return_counts=True)[1]) for y in (predicted, source_labels)]
    return bool(entropies[0] < entropies[1] / 2)


def compute_batch_nuclear_norm(probabilities: np.ndarray) -> float:
    """Return BNM (Cui et al., 2020), scaled so that balanced one-hot predictions score 1."""
    return float(np.linalg.norm(probabilities, "nuc") / np.sqrt(probabilities.size))


def compute_class_ami(features: Matrix, predicted: np.ndarray, class_count: int) -> float:
    """Return the AMI of `predicted` and k-means clusters of `features` (Musgrave et al., 2022)."""
    clustering = KMeans(min(class_count, len(predicted)), n_init=1, random_state=0)
    return float(adjusted_mutual_info_score(predicted, clustering.fit_predict(features)))
