"""Cross-validated error rates, per domain, of one classifier trained on two domains."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.sparsefuncs import mean_variance_axis

from transferable.domains import Matrix, hash_matrix_rows, stack_rows, to_dense
from transferable.errors import InputError
from transferable.measures.probe_classifiers import ProbeClassifier
from transferable.model.validation import check_features, get_column_names
from transferable.utils.sampling import sample_indices

FOLD_COUNT = 5
MAX_ROWS = 10_000  # Per domain. The standard error of an error rate is then at most 0.005.


def check_domain_pair(X_source: Any, X_target: Any) -> tuple[Matrix, Matrix]:
    """Return two finite matrices with the same columns. Data frames are matched by column name."""
    source = check_features(X_source, "X_source")
    target = check_features(X_target, "X_target", source.shape[1], get_column_names(X_source))
    for name, row_count in ("X_source", source.shape[0]), ("X_target", target.shape[0]):
        if row_count < FOLD_COUNT:
            raise InputError(f"{name} has {row_count} rows, but {FOLD_COUNT} folds need one each.")
    return source, target


def sample_domain_pair(
    source: Any, target: Any, max_count: int = MAX_ROWS, rng: np.random.Generator | int = 0
) -> list[np.ndarray]:
    """Return the sorted indices of at most `max_count` rows of `source`, and those of `target`."""
    rng = np.random.default_rng(rng)
    return [sample_indices(X.shape[0], max_count, rng) for X in (source, target)]


def make_holdout_mask(labels: np.ndarray, stride: int) -> np.ndarray:
    """Return a stratified mask of one row in `stride`, which never covers a whole class."""
    shuffled = np.random.default_rng(0).permutation(len(labels))
    order = shuffled[np.argsort(labels[shuffled], kind="stable")]
    candidates = order[1:][labels[order[1:]] == labels[order[:-1]]]
    if not len(candidates):
        raise InputError("Every source class has one row, so none can be held out. Add rows.")
    return np.isin(np.arange(len(labels)), candidates[::stride])


def compute_fold_errors(
    source: Matrix,
    target: Matrix,
    labels: np.ndarray,
    classifiers: Sequence[ProbeClassifier],
    is_scored: np.ndarray | slice = slice(None),
) -> np.ndarray:
    """Return the error rates of the best of `classifiers`, with shape (folds, 2).

    `labels` holds the class indices of `source`, followed by those of `target`. All rows are used
    for training, but only those in `is_scored` for the error rates.
    """
    X = stack_rows([source, target])
    domains = np.repeat([0, 1], [source.shape[0], target.shape[0]])
    folds, X = assign_folds(X, domains, labels), _standardise_columns(X)
    weights = (len(domains) / 2 / np.bincount(domains))[domains]  # Equal totals for both domains.

    def compute_errors(classifier: ProbeClassifier) -> np.ndarray:
        is_wrong = pd.Series((classifier(X, labels, weights, folds) != labels)[is_scored])
        rates = is_wrong.groupby([folds[is_scored], domains[is_scored]]).mean().unstack()
        return rates.fillna(rates.mean()).to_numpy()  # A small fold may lack one domain.

    return min(map(compute_errors, classifiers), key=np.sum)


def summarise_folds(values: np.ndarray) -> tuple[float, float]:
    """Return the mean of `values`, which has one element per fold, and its standard error."""
    std = values.std(ddof=1) if len(values) > 1 else 0
    return float(values.mean()), float(std / np.sqrt(len(values)))


def assign_folds(X: Matrix, domains: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return shuffled, stratified fold indices. Duplicate rows get the same, to prevent leakage."""
    groups, _ = pd.factorize(np.array(hash_matrix_rows(X)))
    _, first = np.unique(groups, return_index=True)
    order = np.lexsort([np.random.default_rng(0).random(len(first)), labels[first], domains[first]])
    return np.argsort(order)[groups] % FOLD_COUNT


def _standardise_columns(X: Matrix) -> Matrix:
    """Divide each column by the geometric mean of its standard deviation and its range."""
    if isinstance(X, np.ndarray):
        X = X - X.mean(axis=0, dtype=np.float64).astype(X.dtype)
        std = X.std(axis=0, dtype=np.float64)
    else:
        std = np.sqrt(mean_variance_axis(X.astype(np.float64), axis=0)[1])
    # The standard deviation alone inflates rare words, and one outlier dominates the range alone.
    scale = np.sqrt(std * to_dense(X.max(axis=0) - X.min(axis=0)).ravel())
    scaled = X * (1 / np.where(scale > 0, scale, 1)).astype(X.dtype)
    return scaled if isinstance(X, np.ndarray) else sparse.csr_array(scaled)
