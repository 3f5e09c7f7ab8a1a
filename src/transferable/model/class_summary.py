"""A Gaussian model of each class, from which a saved model can adapt again without its data."""

from dataclasses import dataclass

import numpy as np

from transferable.domains import Matrix, to_dense
from transferable.model.outliers import clip_outliers
from transferable.model.scaling import infer_scaling
from transferable.utils.sampling import sample_indices

# Statistics of fewer rows could identify a row. This applies to the rows of a class, and to the
# rows of a column that differ from its median.
MIN_ROWS = 5
MAX_RANK, ROWS_PER_RANK = 8, 10
MAX_COLUMNS = 4096  # Of a wider matrix, only the columns with the most non-zero values are used.
MAX_CLASS_ROWS = 500  # The sample of each class from which its statistics are estimated.
_MAX_LOADING_CELLS = 2**21
# Mean squared difference of the column means, in units of its sampling variance, from which a
# target is shifted. Unshifted development targets reach about 3, even under label shift.
SHIFT_THRESHOLD = 6
_MAX_TEST_ROWS = 1000  # Caps the power of that test, so that it ignores negligible differences.


@dataclass(frozen=True, eq=False)
class ClassSummary:
    """Per-class Gaussians with low-rank plus diagonal covariance. No shape depends on the rows.

    Attributes
    ----------
    columns : ndarray of shape (n_columns,)
        The ascending indices of the summarised input columns.
    counts : ndarray of shape (n_classes,)
        The row count of each class, or 0 if it has no statistics.
    means, stds : ndarray of shape (n_classes, n_columns)
        The mean and the standard deviation of each class.
    loadings : ndarray of shape (n_classes, rank, n_columns)
        The leading principal directions of each class, times their standard deviations.
    """

    columns: np.ndarray
    counts: np.ndarray
    means: np.ndarray
    stds: np.ndarray
    loadings: np.ndarray

    def detect_shift(self, X: Matrix, labels: np.ndarray) -> bool:
        """Test whether the mean of `X` differs from that of the classes predicted as `labels`.

        The expected mean uses the proportions of `labels`, so label shift alone is not detected.
        """
        indices = np.flatnonzero(self.counts[labels])
        if not len(indices):
            return False
        indices = indices[sample_indices(len(indices), _MAX_TEST_ROWS)]
        rows = to_dense(clip_outliers(X[indices])[:, self.columns]).astype(float)
        prior = np.bincount(labels[indices], minlength=len(self.counts)) / len(indices)
        mean = prior @ self.means
        variance = (prior @ (self.stds**2 + (self.means - mean) ** 2) + rows.var(0)) / 2
        is_used = self.stds.any(0) & (variance > 0)
        squared_errors = (rows.mean(0) - mean)[is_used] ** 2 / variance[is_used]
        sampling_variance = 1 / len(rows) + prior**2 @ (1 / self.counts.clip(1, MAX_CLASS_ROWS))
        return bool(squared_errors.sum() > SHIFT_THRESHOLD * sampling_variance * is_used.sum())

    def sample_rows(self, row_count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Draw about `row_count` synthetic rows, and return them with their class indices."""
        rng, rows, labels = np.random.default_rng(seed), [], []
        for label in np.flatnonzero(self.counts):
            count = max(MIN_ROWS, row_count * self.counts[label] // self.counts.sum())
            loadings = self.loadings[label]
            residual_std = np.sqrt((self.stds[label] ** 2 - (loadings**2).sum(0)).clip(0))
            noise = residual_std * rng.normal(size=(count, len(self.columns)))
            rows.append(
                self.means[label] + noise + rng.normal(size=(count, len(loadings))) @ loadings
            )
            labels += [label] * count
        return np.concatenate(rows, dtype=np.float32), np.array(labels)


def summarise_classes(
    X: Matrix, labels: np.ndarray, class_count: int, previous: ClassSummary | None = None
) -> ClassSummary:
    """Fit a Gaussian to the rows of `X` in each class, given their class indices `labels`.

    A class with fewer than `MIN_ROWS` rows keeps its Gaussian from `previous`, if it has one.
    """
    X = clip_outliers(X)
    if previous is None:
        columns = np.sort(np.argsort(-(X != 0).sum(0), kind="stable")[:MAX_COLUMNS])
        # The principal directions of word counts would be those of single long documents.
        is_counts = infer_scaling(X) == "counts"
        rank = 0 if is_counts else min(MAX_RANK, _MAX_LOADING_CELLS // class_count // len(columns))
        means, stds = np.zeros((2, class_count, len(columns)), np.float32)
        loadings = np.zeros((class_count, rank, len(columns)), np.float32)
        previous = ClassSummary(columns, np.zeros(class_count, int), means, stds, loadings)
    summary = ClassSummary(*(array.copy() for array in vars(previous).values()))
    np.minimum(summary.counts, MIN_ROWS, out=summary.counts)  # An absent class is now a rare one.
    X = X[:, summary.columns]
    sample = to_dense(X[sample_indices(X.shape[0], 4 * MAX_CLASS_ROWS)])
    medians = np.quantile(sample, 0.5, axis=0, method="lower")
    median_counts = (sample == medians).sum(0)
    is_used = (len(sample) - median_counts >= MIN_ROWS) | (median_counts < MIN_ROWS)
    scale = np.where(is_used & (median_counts < len(sample)), sample.std(0, dtype=float), 1)
    counts = np.bincount(labels, minlength=class_count)
    for label in np.flatnonzero(counts >= MIN_ROWS):
        indices = np.flatnonzero(labels == label)
        indices = indices[sample_indices(len(indices), MAX_CLASS_ROWS)]
        rows = np.where(is_used, to_dense(X[indices]), medians).astype(float)
        summary.counts[label], summary.loadings[label] = counts[label], 0
        summary.means[label], summary.stds[label] = rows.mean(0), rows.std(0) * is_used
        if rank := min(summary.loadings.shape[1], len(rows) // ROWS_PER_RANK):
            centred = rows - rows.mean(0)
            directions = np.linalg.eigh((centred / scale) @ (centred / scale).T).eigenvectors
            summary.loadings[label, :rank] = directions[:, -rank:].T @ centred / len(rows) ** 0.5
    return summary
