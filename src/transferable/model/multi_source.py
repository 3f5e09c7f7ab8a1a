"""Fitting of an estimator to one or several source domains."""

from typing import Any

import numpy as np

from transferable.domains import stack_rows

TARGET_DOMAIN = -1  # The target's value in `sample_domain`. Sources are numbered from 1.


def fit_to_sources(
    estimator: Any, source: Any, labels: np.ndarray, row_counts: list[int], target: Any
) -> Any:
    """Fit `estimator` to `source`, which stacks domains of `row_counts` rows, and to `target`."""
    if len(row_counts) == 1:
        return estimator.fit(source, labels, X_target=target)
    domain_ids = [*range(1, len(row_counts) + 1), TARGET_DOMAIN]
    sample_domain = np.repeat(domain_ids, [*row_counts, target.shape[0]])
    padded = np.pad(labels, (0, target.shape[0]), "edge")  # `fit` ignores the target's labels.
    return estimator.fit(stack_rows([source, target]), padded, sample_domain=sample_domain)
