"""The paired difference between two methods, over tasks and seeds."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

CONFIDENCE_LEVEL = 0.95
ROW_DEGREES = 4  # The degrees of freedom of a standard error over five folds.


@dataclass(frozen=True)
class Difference:
    mean: float
    # Both are None for one task with one seed, which gives no variance estimate.
    interval: tuple[float, float] | None = None
    p_value: float | None = None


def compute_paired_difference(first: np.ndarray, second: np.ndarray) -> Difference:
    """Return the mean of `first - second`, each of shape (tasks, seeds), with Welch's t interval.

    Seeds of one task are not independent tasks, so the variance of the mean has two terms: that of
    the difference between tasks, and that of its mean over tasks between seeds.
    """
    by_task = first.mean(1) - second.mean(1)
    if first.shape == second.shape:
        samples = [by_task, (first - second).mean(0)]
    else:
        samples = [by_task, first.mean(0), second.mean(0)]
    terms = [(x.var(ddof=1) / len(x), len(x) - 1) for x in samples if len(x) > 1]
    return _compute_welch_interval(float(by_task.mean()), terms)


def compute_task_differences(
    differences: np.ndarray, row_variances: np.ndarray | float
) -> list[Difference]:
    """Return each task's mean of `differences`, of shape (tasks, seeds), with its own interval.

    Its variance is that between seeds plus the task's element of `row_variances`. All seeds are
    scored on the same rows, so more seeds do not reduce the latter.
    """
    variances = np.broadcast_to(row_variances, len(differences))
    return [
        _compute_welch_interval(
            float(x.mean()), [(x.var(ddof=1) / len(x), len(x) - 1), (variance, ROW_DEGREES)]
        )
        for x, variance in zip(differences, variances, strict=True)
    ]


def _compute_welch_interval(mean: float, terms: list[tuple[float, int]]) -> Difference:
    """Return `mean` with its interval. `terms` are variances with their degrees of freedom."""
    if not terms:
        return Difference(mean)
    variance = sum(term for term, _ in terms)
    if variance < 1e-20:
        return Difference(mean, (mean, mean), float(mean == 0))
    dof = variance**2 / sum(term**2 / degrees for term, degrees in terms)
    margin = float(stdtrit(dof, (1 + CONFIDENCE_LEVEL) / 2) * variance**0.5)
    p_value = float(2 * stdtr(dof, -abs(mean) / variance**0.5))
    return Difference(mean, (mean - margin, mean + margin), p_value)
