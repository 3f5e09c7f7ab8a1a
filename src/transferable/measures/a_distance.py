"""Proxy A-distance: the separability of two domains by a classifier."""

from math import ceil
from typing import Any

import numpy as np

from transferable.measures import cross_validation as cv
from transferable.measures.probe_classifiers import cross_predict_kernel_ridge

MAX_REPETITIONS = 10
MIN_TOTAL_ROWS = 1_000  # A smaller sample is redrawn until this many rows per domain were used.


def a_distance(X_source: Any, X_target: Any) -> float:
    """Estimate the proxy A-distance between two domains, without labels.

    A kernel ridge classifier is trained to predict the domain of a row. The distance is
    ``2 * (1 - 2 * error)``, where ``error`` is its 5-fold cross-validated error rate.

    Parameters
    ----------
    X_source : {array-like, sparse matrix, DataFrame} of shape (n_source, n_features)
        Finite numeric features of the source, with at least 5 rows.
    X_target : {array-like, sparse matrix, DataFrame} of shape (n_target, n_features)
        The same features of the target. Data frames are matched by column name.

    Returns
    -------
    float
        From 0 for indistinguishable domains to 2 for perfectly separable ones.

    Raises
    ------
    InputError
        If a domain has fewer than 5 rows or a non-finite value, or if the columns differ.

    See Also
    --------
    adaptability : The error of one classifier trained with the labels of both domains.

    Notes
    -----
    Both domains are sampled to the same size, of at most 10,000 rows, with a fixed seed. The
    result does not depend on the unit of a column.

    References
    ----------
    Ben-David et al., "A theory of learning from different domains", Machine Learning, 2010.

    Examples
    --------
    >>> import numpy as np
    >>> from transferable import a_distance
    >>> X = np.random.default_rng(0).normal(size=(100, 3))
    >>> a_distance(X, X + 10)
    2.0
    """
    return estimate_a_distance(X_source, X_target)[0]


def estimate_a_distance(X_source: Any, X_target: Any) -> tuple[float, float]:
    """Return the proxy A-distance and its standard error over folds."""
    source, target = cv.check_domain_pair(X_source, X_target)
    # With unequal sizes, always predicting the larger domain would give an error below 0.5.
    row_count = min(cv.MAX_ROWS, source.shape[0], target.shape[0])
    rng, domains, estimates = np.random.default_rng(0), np.repeat([0, 1], row_count), []
    for _ in range(min(MAX_REPETITIONS, ceil(MIN_TOTAL_ROWS / row_count))):
        source_indices, target_indices = cv.sample_domain_pair(source, target, row_count, rng)
        samples = source[source_indices], target[target_indices]
        errors = cv.compute_fold_errors(*samples, domains, [cross_predict_kernel_ridge])
        estimates.append(cv.summarise_folds(2 * (1 - errors.sum(axis=1))))
    distance, standard_error = (float(np.mean(values)) for values in np.transpose(estimates))
    return max(0.0, distance), standard_error
