"""Adaptability: the error of one classifier trained with the labels of both domains."""

from typing import Any

import numpy as np
import pandas as pd

from transferable.errors import InputError
from transferable.measures import cross_validation as cv
from transferable.measures.probe_classifiers import PROBE_CLASSIFIERS


def adaptability(X_source: Any, y_source: Any, X_target: Any, y_target: Any) -> float:
    """Estimate lambda, the joint error of the best classifier for both domains.

    One classifier is trained on the labelled rows of both domains, with equal weight for each
    domain. Lambda is the sum of its 5-fold cross-validated source and target error rates. A high
    value means that no single classifier fits both, so that aligning them cannot succeed.

    Parameters
    ----------
    X_source : {array-like, sparse matrix, DataFrame} of shape (n_source, n_features)
        Finite numeric features of the source, with at least 5 rows.
    y_source : array-like of shape (n_source,)
        Class labels of the source, with no missing value.
    X_target : {array-like, sparse matrix, DataFrame} of shape (n_target, n_features)
        The same features of the target. Data frames are matched by column name.
    y_target : array-like of shape (n_target,)
        Class labels of the target, with no missing value.

    Returns
    -------
    float
        From 0 (best) to 2. It is about 1 if the target's two classes are the source's, swapped.

    Raises
    ------
    InputError
        If a domain has fewer than 5 rows, a non-finite value or a row without a label, or if the
        columns differ.

    See Also
    --------
    a_distance : The separability of two domains, which needs no labels.

    Notes
    -----
    The classifier is kernel ridge regression or logistic regression, whichever has the lower
    error. Each domain is sampled to at most 10,000 rows, with a fixed seed.

    References
    ----------
    Ben-David et al., "A theory of learning from different domains", Machine Learning, 2010.

    Examples
    --------
    >>> import numpy as np
    >>> from transferable import adaptability
    >>> y = np.arange(100) % 2
    >>> X = np.random.default_rng(0).normal(size=(100, 3)) + 10 * y[:, None]
    >>> adaptability(X, y, X + 1, y)
    0.0
    """
    return float(compute_joint_errors(X_source, y_source, X_target, y_target).mean(axis=0).sum())


def compute_joint_errors(
    X_source: Any, y_source: Any, X_target: Any, y_target: Any, is_holdout: np.ndarray | None = None
) -> np.ndarray:
    """Return the error rates of the joint classifier, with shape (folds, 2): source and target.

    A learned representation memorises the source labels that it was trained on. `is_holdout` masks
    the other source rows, and if it is provided only those count in the source error.
    """
    source, target = cv.check_domain_pair(X_source, X_target)
    source_indices, target_indices = cv.sample_domain_pair(source, target)
    source_labels = _check_labels(y_source, source.shape[0], "y_source")[source_indices]
    target_labels = _check_labels(y_target, target.shape[0], "y_target")[target_indices]
    labels, _ = pd.factorize(np.concatenate([source_labels, target_labels]))
    is_scored = np.ones(len(labels), bool)
    if is_holdout is not None:
        is_scored[: len(source_indices)] = is_holdout[source_indices]
    samples = source[source_indices], target[target_indices]
    return cv.compute_fold_errors(*samples, labels, PROBE_CLASSIFIERS, is_scored)


def _check_labels(y: Any, row_count: int, name: str) -> np.ndarray:
    labels = np.asarray(y, dtype=object).ravel()
    if len(labels) != row_count:
        raise InputError(f"{name} has {len(labels)} labels for {row_count} rows. Pass one per row.")
    if (missing := pd.isna(labels)).any():
        raise InputError(f"{name} has no label in row {missing.argmax()}. Label or drop that row.")
    return labels
