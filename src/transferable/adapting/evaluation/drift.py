"""The profile of a domain, and detection of drift from it. No label is read."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Annotated

import numpy as np
import scipy
from pydantic import Field
from scipy import sparse

from transferable.adapting.evaluation.column_statistics import (
    MAX_ROWS,
    MIN_ROWS,
    MIN_STORED_ROWS,
    CategoryFrequencies,
    CoarseHistogram,
    ColumnShift,
    EmbeddingStatistics,
    QuantileTable,
    StoredStatistics,
    format_number,
)
from transferable.domains import Domain, Matrix, to_dense
from transferable.encoders.hashing import MIN_NAMED_ROW_COUNT
from transferable.utils.formatting import format_list
from transferable.utils.sampling import sample_indices

MAX_COLUMNS = 1_000  # A wider table is summarised as an embedding, as images and text are.
MAX_NAMED_COLUMNS = 5
KS_CRITICAL_VALUE = 1.95  # Kolmogorov-Smirnov at the 0.1% level, in standard errors.
# A column has drifted if its distance exceeds the sampling error by the first threshold, or if its
# out-of-range fraction exceeds the second.
DRIFT_DISTANCE_THRESHOLD, OUT_OF_RANGE_THRESHOLD = 0.25, 0.1
# Values may be in another unit if they exceed the range by this fraction of its width, or a
# positive minimum by this factor, and are more numerous than sampling explains at this level.
RANGE_MARGIN, RANGE_FACTOR, RANGE_SIGNIFICANCE_LEVEL = 0.1, 2.0, 0.01
# This many values suffice if they exceed the range by its width, or a positive minimum tenfold.
MIN_EXTREME_ROWS = 3


class DriftProfile(StoredStatistics):
    """The statistics of a domain. Dates are excluded, since new rows are expected to be later."""

    row_count: Annotated[int, Field(alias="rows")]
    numbers: dict[str, CoarseHistogram | QuantileTable]
    categories: dict[str, CategoryFrequencies]
    embedding: Annotated[EmbeddingStatistics | None, Field(alias="cloud")] = None

    @classmethod
    def from_sources(cls, sources: Sequence[Domain]) -> DriftProfile:
        """Summarise the columns of `sources` exactly. The result must not be saved in a model."""
        numbers, categories = _sample_columns(sources)
        return cls(
            row_count=sum(len(domain.ids) for domain in sources),
            numbers={name: QuantileTable.from_values(x) for name, x in numbers.items()},
            categories={n: CategoryFrequencies.from_cells(x, 1) for n, x in categories.items()},
        )

    @classmethod
    def from_target(cls, target: Domain, X: Matrix) -> DriftProfile | None:
        """Summarise `target` and its features `X` without any row's values, if it has enough."""
        if len(target.ids) < MIN_STORED_ROWS:
            return None
        numbers, categories = _sample_columns([target])
        is_wide = target.table is None or target.texts or target.table.shape[1] > len(numbers)
        return cls(
            row_count=len(target.ids),
            numbers={name: CoarseHistogram.from_values(x) for name, x in numbers.items()},
            categories={
                name: CategoryFrequencies.from_cells(cells, MIN_NAMED_ROW_COUNT)
                for name, cells in categories.items()
            },
            embedding=EmbeddingStatistics.from_features(X) if is_wide else None,
        )

    def compute_shifts(self, domain: Domain) -> list[ColumnShift]:
        """Return the shift of each column of `domain`, in descending order of distance."""
        numbers, cells = _sample_columns([domain])
        shifts = [s.compute_shift(n, numbers[n]) for n, s in self.numbers.items() if n in numbers]
        shifts += [s.compute_shift(n, cells[n]) for n, s in self.categories.items() if n in cells]
        return sorted(shifts, key=lambda shift: -shift.distance)

    def detect_drift(self, domain: Domain, X: Matrix) -> list[str]:
        """Return a warning message if `domain` or its features `X` have drifted, else no item."""
        if self.row_count < MIN_ROWS:
            return []
        sampling_error = KS_CRITICAL_VALUE * (1 / self.row_count + 1 / len(domain.ids)) ** 0.5
        # No distance exceeds 1, so in very few rows only values outside the range can be drift.
        if DRIFT_DISTANCE_THRESHOLD + sampling_error >= 1:
            domain = self._select_unseen_columns(domain)
        drifted = [
            shift
            for shift in self.compute_shifts(domain)
            if shift.distance > DRIFT_DISTANCE_THRESHOLD + sampling_error
            or shift.out_of_range > OUT_OF_RANGE_THRESHOLD
        ]
        prefix = "The new rows are unlike the target that the model was adapted to"
        hint = "or run `transferable adapt` again with these rows as the target."
        if columns := format_list(drifted, MAX_NAMED_COLUMNS):
            return [f"{prefix}, in {columns}. Check the units and spellings, {hint}"]
        if text := describe_out_of_range(domain, self._ranges):
            return [f"{prefix}: outside its range are {text}. Check the units, {hint}"]
        if self.embedding and self.embedding.has_drifted(X, sampling_error):
            return [f"{prefix}. Check that they are the same type of data, {hint}"]
        return []

    @cached_property
    def _ranges(self) -> dict[str, tuple[float, float, int]]:
        return {
            name: (*s.range, round(min(self.row_count, MAX_ROWS) * (1 - s.missing_fraction)))
            for name, s in self.numbers.items()
            if s.range
        }

    def _select_unseen_columns(self, domain: Domain) -> Domain:
        """Keep the columns of `domain` that have a value outside their range or categories."""
        if domain.columns is None or not isinstance(table := domain.table, np.ndarray):
            return domain
        bounds = [self._ranges.get(name, (-np.inf, np.inf, 0)) for name in domain.columns]
        low, high, _ = np.array(bounds).reshape(-1, 3).T
        indices = np.flatnonzero(((table < low) | (table > high)).any(axis=0))
        known = {name: s.frequencies.keys() for name, s in self.categories.items()}
        raw = {n: x for n, x in domain.raw.items() if n in known and {*x.cells} - known[n] - {""}}
        columns = [domain.columns[index] for index in indices]
        return replace(domain, table=table[:, indices], columns=columns, raw=raw)


def describe_out_of_range(domain: Domain, ranges: dict[str, tuple[float, float, int]]) -> str:
    """Describe the columns of `domain` with rows that may be in another unit, or return "".

    `ranges` maps a column to the minimum, maximum and count of its reference values.
    """
    counts = {}
    for name, values in get_numeric_columns(domain, dense_only=True).items():
        if name not in ranges or ranges[name][2] < MIN_ROWS:
            continue
        low, high, reference_count = ranges[name]
        margin = RANGE_MARGIN * (high - low)
        lower_bound = max(low - margin, low / RANGE_FACTOR) if low > 0 else low - margin
        if far_count := np.count_nonzero((values < lower_bound) | (values > high + margin)):
            # Without a shift, the count outside a sample's range is beta-binomial.
            p_value = scipy.stats.betabinom.sf(far_count - 1, len(values), 2, reference_count - 1)
            extreme_bound = max(2 * low - high, low / 10) if low > 0 else 2 * low - high
            extreme_count = np.count_nonzero((values < extreme_bound) | (values > 2 * high - low))
            is_extreme = low < high and extreme_count >= MIN_EXTREME_ROWS
            if is_extreme or p_value < RANGE_SIGNIFICANCE_LEVEL / len(ranges):
                counts[name] = np.count_nonzero((values < low) | (values > high))
    names = sorted(counts, key=lambda name: -counts[name])
    texts = [
        f"{counts[name]:,} of {len(domain.ids):,} rows in {name!r:.200}"
        f" (range {' to '.join(map(format_number, ranges[name][:2]))})"
        for name in names[:MAX_NAMED_COLUMNS]
    ]
    suffix = f", and rows in {len(names) - len(texts):,} more" if len(names) > len(texts) else ""
    return ", ".join(texts) + suffix


def get_numeric_columns(domain: Domain, dense_only: bool = False) -> dict[str, np.ndarray]:
    """Return the numeric columns of `domain` by name, or none if it has over `MAX_COLUMNS`."""
    table = domain.table
    if table is None or table.shape[1] > MAX_COLUMNS or (dense_only and sparse.issparse(table)):
        return {}
    names = domain.columns or [f"column {index + 1}" for index in range(table.shape[1])]
    return dict(zip(names, to_dense(table).T, strict=True))


def _sample_columns(domains: Sequence[Domain]) -> tuple[dict[str, np.ndarray], dict[str, list]]:
    """Return the numeric and the categorical columns of up to `MAX_ROWS` rows of each domain."""
    samples = [
        d.select_rows(sample_indices(len(d.ids), MAX_ROWS)) if len(d.ids) > MAX_ROWS else d
        for d in domains
    ]
    tables = list(map(get_numeric_columns, samples))
    numbers = {name: np.concatenate([t[name] for t in tables], dtype=float) for name in tables[0]}
    names = [name for name, column in domains[0].raw.items() if column.kind == "category"]
    return numbers, {name: [cell for s in samples for cell in s.raw[name].cells] for name in names}
