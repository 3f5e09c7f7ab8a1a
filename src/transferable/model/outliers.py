"""Clipping of isolated extreme values, so that no single cell determines a fitted statistic.

The bounds come from order statistics. Measured from the opposite 2% quantile, a value in a 2% tail
is an outlier if it is more than `MAX_GAP_RATIO` times as far as the next value inwards. Continuous
tails, even heavy ones, seldom have such a gap, so clean data is usually returned unchanged.
"""

import warnings

import numpy as np
from scipy import sparse

from transferable.domains import Matrix, to_dense
from transferable.model.scaling import infer_scaling

TAIL_FRACTION = 0.02
MIN_TAIL_ROWS = 3  # In small domains, subject to a limit of one row in `_ROWS_PER_TAIL_ROW`.
_ROWS_PER_TAIL_ROW = 8
MAX_GAP_RATIO = 3
# Outliers are clipped to this multiple of the last inlier's distance. Above 1, a rare cluster stays
# separable. Below MAX_GAP_RATIO, clipping twice changes nothing more.
CLIP_RATIO = 2
_BLOCK_CELLS = 2**24


@np.errstate(over="ignore", invalid="ignore")
def clip_outliers(X: Matrix, per_column: bool = False) -> Matrix:
    """Return a copy of one domain's rows `X` with outliers clipped, or `X` itself if it has none.

    Values are compared with the extremes of the other rows. If the columns have separate units,
    or with `per_column`, they are then also compared within their column.
    """
    row_count = X.shape[0]
    tail_count = max(MIN_TAIL_ROWS, int(TAIL_FRACTION * row_count))
    if not (tail_count := min(tail_count, row_count // _ROWS_PER_TAIL_ROW)):
        return X
    minima, maxima = (to_dense(values).reshape(-1, 1) for values in (X.min(1), X.max(1)))
    lower, upper = _compute_bounds(np.sort(minima, 0), np.sort(maxima, 0), tail_count)
    if len(rows := np.flatnonzero((minima < lower) | (maxima > upper))):
        X = _clip_block(X, to_dense(X[rows]), rows, np.arange(X.shape[1]), lower, upper)
    if not per_column and infer_scaling(X) != "columns":
        return X
    # The other columns have equal quantiles, and therefore no bounds.
    candidates = np.flatnonzero((X != 0).sum(0) > tail_count)
    block_width = 1 + _BLOCK_CELLS // row_count
    for columns in np.split(candidates, range(block_width, len(candidates), block_width)):
        block = to_dense(X[:, columns])
        ordered = np.sort(block, 0)
        lower, upper = _compute_bounds(ordered, ordered, tail_count)
        X = _clip_block(X, block, np.arange(row_count), columns, lower, upper)
    return X


def _compute_bounds(minima: np.ndarray, maxima: np.ndarray, tail_count: int) -> list[np.ndarray]:
    """Return the lower and upper bound of each column of the sorted `minima` and `maxima`."""
    low_tail, high_tail = minima[tail_count::-1], maxima[-1 - tail_count :]
    bounds = []
    for sign, distances in (-1, high_tail[0] - low_tail), (1, high_tail - low_tail[0]):
        # A nearly constant column, such as a rare indicator, has no scale to compare with.
        is_gap = (distances[1:] > MAX_GAP_RATIO * distances[:-1]) & (distances[0] > 0)
        inlier_distance = np.where(is_gap, distances[:-1], np.inf).min(0)
        origin = low_tail[0] if sign > 0 else high_tail[0]
        bounds.append(origin + sign * CLIP_RATIO * inlier_distance)
    return bounds


def _clip_block(
    X: Matrix, block: np.ndarray, rows: np.ndarray, columns: np.ndarray, *bounds: np.ndarray
) -> Matrix:
    """Return `X` with `block`, its dense submatrix at `rows` and `columns`, clipped to `bounds`."""
    clipped = np.clip(block, *bounds)
    row_indices, column_indices = np.nonzero(clipped != block)
    if len(row_indices):
        X = X.copy()
        with warnings.catch_warnings(action="ignore", category=sparse.SparseEfficiencyWarning):
            X[rows[row_indices], columns[column_indices]] = clipped[row_indices, column_indices]
    return X
