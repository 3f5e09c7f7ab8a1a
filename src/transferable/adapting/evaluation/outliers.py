"""Notes on implausible numbers: isolated cells, and target rows outside the source's range."""

from dataclasses import dataclass

import numpy as np

from transferable.adapting.evaluation.drift import describe_out_of_range, get_numeric_columns
from transferable.inputs.loading import DomainPair
from transferable.utils.formatting import format_count, format_list

MAX_TYPOS = 2  # Per column. More outliers may be a rare cluster, and count towards its range.


@dataclass(frozen=True)
class Outlier:
    column: str
    id: str
    value: float

    def __str__(self) -> str:
        return f"{self.value:.7g} in {self.column!r:.200} (id {self.id!r:.200})"


def describe_outliers(pair: DomainPair) -> list[str]:
    """Return a note for each domain with outlying cells, and one on the target's range."""
    count = len(pair.sources)
    titles = [f"source {n + 1}" if count > 1 else "source" for n in range(count)] + ["target"]
    notes, inliers = [], []
    for title, domain in zip(titles, [*pair.sources, pair.target], strict=True):
        cells, columns = [], get_numeric_columns(domain, dense_only=True)
        for name, values in columns.items():
            rows = _find_outliers(values)
            cells += [Outlier(name, domain.ids[row], values[row]) for row in rows]
            if len(rows) <= MAX_TYPOS:
                columns[name] = np.delete(values, rows)
        inliers.append(columns)
        if cells:
            notes.append(
                f"{title}: {format_count(len(cells), 'cell')} far outside the rest of the column:"
                f" {format_list(cells, 5)}. Check for a typo or a missing value."
            )
    ranges = {}
    for name in inliers[0] if count else []:
        values = np.concatenate([columns.get(name, []) for columns in inliers[:-1]])
        if len(values := values[~np.isnan(values)]):
            ranges[name] = float(values.min()), float(values.max()), len(values)
    if text := describe_out_of_range(pair.target, ranges):
        notes.append(f"target: outside the source's range are {text}. Check the units.")
    return notes


def _find_outliers(values: np.ndarray) -> np.ndarray:
    """Return the indices of the `values` that `clip_outliers` changes."""
    from transferable.model.outliers import clip_outliers

    rows = np.flatnonzero(~np.isnan(values))
    column = values[rows, None]
    return rows[(clip_outliers(column, per_column=True) != column)[:, 0]]
