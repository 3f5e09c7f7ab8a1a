"""Aggregation of results over classes, tasks and seeds."""

from typing import Any

import numpy as np

from transferable.domains import UNKNOWN


def compute_balanced_accuracy(is_correct: np.ndarray, labels: np.ndarray) -> float:
    """Return the mean recall over the classes in `labels`, as a fraction.

    `is_correct` has shape (rows,) or (seeds, rows). The evaluate stage calls this, and would take
    a second longer if it imported scikit-learn.
    """
    return float(np.mean([is_correct[..., labels == label].mean() for label in np.unique(labels)]))


def compute_h_score(is_correct: np.ndarray, labels: np.ndarray) -> float | None:
    """Return the harmonic mean of the known classes' mean recall and the recall of `UNKNOWN`.

    Return None unless `labels` has rows of both kinds.
    """
    is_unknown = labels == UNKNOWN
    if is_unknown.all() or not is_unknown.any():
        return None
    known = compute_balanced_accuracy(is_correct[~is_unknown], labels[~is_unknown])
    unknown = float(is_correct[is_unknown].mean())
    return 2 * known * unknown / ((known + unknown) or 1)


def compute_seed_accuracies(is_correct: list[np.ndarray]) -> np.ndarray:
    """Return each seed's mean accuracy in percent, from one (seeds, rows) mask per task."""
    return 100 * np.mean([task.mean(1) for task in is_correct], axis=0)


def compute_seed_std(accuracies: np.ndarray) -> float | None:
    """Return the standard deviation of `accuracies` over seeds, or None for a single seed."""
    return float(accuracies.std(ddof=1)) if len(accuracies) > 1 else None


def compute_mean_ranks(accuracies: np.ndarray) -> np.ndarray:
    """Return the mean rank of each row of (methods, tasks). The best is 1; ties are averaged."""
    differences = accuracies[None] - accuracies[:, None]
    return (0.5 + (differences > 0).sum(1) + (differences == 0).sum(1) / 2).mean(1)


def average_results(results: list[Any]) -> Any:
    """Return the elementwise mean of equally nested `results`. Strings come from the first."""
    first = results[0]
    if len(results) == 1 or isinstance(first, str):
        return first
    if any(result is None for result in results):
        return None
    if isinstance(first, dict):
        return {key: average_results([result[key] for result in results]) for key in first}
    if isinstance(first, list):
        return [average_results(list(items)) for items in zip(*results, strict=True)]
    return sum(results) / len(results)
