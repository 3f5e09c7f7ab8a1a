"""Encoding of a table's numeric, categorical, tag and date columns. No label is used."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import sparse

from transferable.domains import TAG_SEPARATOR, Domain, Matrix, RawColumn
from transferable.encoders.hashing import MIN_NAMED_ROW_COUNT, hash_value
from transferable.errors import InputError
from transferable.inputs.limits import check_size_limits
from transferable.inputs.matching import make_match_key, match_names
from transferable.utils.formatting import format_list
from transferable.utils.iterables import group_by

# Per column, the limit on both named categories and hash buckets. It falls from the maximum to the
# minimum as needed to keep each of these two kinds of feature within `MAX_ONE_HOT_VALUES` in all.
MIN_CATEGORY_LIMIT, MAX_CATEGORY_LIMIT, MAX_ONE_HOT_VALUES = 50, 1024, 2**26
EPOCH = np.datetime64("2024-01-01T00:00:00")  # The start of both a year and a week.
DAYS_PER_YEAR, DAYS_PER_WEEK = 365.2425, 7


@dataclass(frozen=True)
class ColumnEncoder:
    """Output the numeric columns, then four features per date, then categories and tags.

    Frequent values are one-hot encoded. Each other value sets two of `bucket_count` hash buckets,
    so that one collision does not merge two values.
    """

    medians: list[float]  # Imputed for missing values. Empty for a complete, unnamed matrix.
    categories: dict[str, list[str]]
    buckets: dict[str, list[int]] = field(default_factory=dict)  # Those that are features.
    bucket_count: int = 0
    sparse_columns: list[int] | None = None  # The non-empty columns, if most are empty.

    @classmethod
    def fit(cls, domains: Sequence[Domain]) -> ColumnEncoder:
        """Compute the medians, the frequent categories and the buckets over all of `domains`."""
        first = domains[0]
        names = [name for name, column in first.raw.items() if column.kind in ("category", "tags")]
        cell_count = max(1, len(names) * sum(len(domain.ids) for domain in domains))
        limit = min(max(MAX_ONE_HOT_VALUES // cell_count, MIN_CATEGORY_LIMIT), MAX_CATEGORY_LIMIT)
        categories, buckets = {}, {}
        for name in names:
            categories[name], buckets[name] = _fit_categories([d.raw[name] for d in domains], limit)
        tables = [_stack_numeric_columns(domain) for domain in domains]
        if all(map(sparse.issparse, tables)):
            indices = np.unique(np.concatenate([t.nonzero()[1] for t in tables])).tolist() or [0]
            if 2 * len(indices) < tables[0].shape[1]:
                return cls([], categories, sparse_columns=indices)
        is_dense = all(isinstance(table, np.ndarray) for table in tables)
        medians = []
        if is_dense and (first.columns or first.raw or any(map(_has_missing_values, tables))):
            medians = list(map(_compute_median, zip(*(table.T for table in tables), strict=True)))
        return cls(medians, categories, buckets, limit)

    def __call__(self, domain: Domain) -> Matrix:
        """Return the feature rows of `domain`."""
        table = _stack_numeric_columns(domain)
        if self.sparse_columns:
            table = table[:, self.sparse_columns]
        if _has_missing_values(table):
            if not self.medians:
                indices = np.flatnonzero(np.isnan(table).any(axis=0)).tolist()
                names = format_list(domain.columns[i] if domain.columns else i for i in indices)
                raise InputError(
                    f"There are missing values in {names}, and this model has no medians to impute."
                    " Fill them in, or run `transferable adapt` again."
                )
            table = np.where(np.isnan(table), np.array(self.medians, np.float32), table)
        if not self.categories:
            return table
        start = table.shape[1]
        width = start + sum(map(len, self.categories.values()))
        width += sum(map(len, self.buckets.values()))
        check_size_limits(values=table.shape[0] * width)
        features = np.zeros((table.shape[0], width), np.float32)
        features[:, :start] = table
        for name, categories in self.categories.items():
            for value, row_indices in _group_rows_by_value(domain.raw[name]).items():
                for index in self._find_features(name, value):
                    features[row_indices, start + index] = 1
            start += len(categories) + len(self.buckets.get(name, []))
        return features

    @cached_property
    def _indices(self) -> dict[str, tuple[dict, dict, dict]]:
        """For each column, the feature indices by category, by match key and by bucket."""
        return {
            name: (
                {value: [index] for index, value in enumerate(values)},
                group_by(range(len(values)), list(map(make_match_key, values)).__getitem__),
                {bucket: i for i, bucket in enumerate(self.buckets.get(name, []), len(values))},
            )
            for name, values in self.categories.items()
        }

    def _find_features(self, name: str, value: str) -> list[int]:
        """Match `value` to a category of `name` exactly or by `make_match_key`, or else hash it."""
        by_category, by_key, by_bucket = self._indices[name]
        if len(indices := by_category.get(value) or by_key.get(make_match_key(value), [])) == 1:
            return indices
        hashes = hash_value(make_match_key(value), self.bucket_count) if by_bucket else ()
        return [by_bucket[bucket] for bucket in hashes if bucket in by_bucket]


def _has_missing_values(rows: Matrix) -> bool:
    return isinstance(rows, np.ndarray) and bool(np.isnan(rows).any())


def _compute_median(parts: Sequence[np.ndarray]) -> float:
    """Return the mean of the central five or six values, since a median is one row's value."""
    values = np.concatenate(parts)
    values = np.sort(values[~np.isnan(values)])
    start = (len(values) - MIN_NAMED_ROW_COUNT) // 2
    return float(values[start : len(values) - start].mean(dtype=np.float64)) if start >= 0 else 0.0


def _stack_numeric_columns(domain: Domain) -> Matrix:
    assert domain.table is not None
    dates = [_encode_dates(column.cells) for column in domain.raw.values() if column.kind == "date"]
    return np.hstack([domain.table, *dates], dtype=np.float32) if dates else domain.table


def _encode_dates(cells: list[str]) -> np.ndarray:
    """Return the time in years since `EPOCH`, and the elapsed fraction of the year, week, day."""
    days = (np.array(cells, "datetime64[s]") - EPOCH) / np.timedelta64(1, "D")
    years = days / DAYS_PER_YEAR
    return np.column_stack([years, years % 1, days / DAYS_PER_WEEK % 1, days % 1])


def _group_rows_by_value(column: RawColumn) -> dict[str, list[int]]:
    """Map each category or tag to its row indices. A missing value is a category, but no tag."""
    row_indices = defaultdict(list)
    for index, cell in enumerate(column.cells):
        for value in filter(None, cell.split(TAG_SEPARATOR)) if column.kind == "tags" else [cell]:
            row_indices[value].append(index)
    return row_indices


def _fit_categories(columns: list[RawColumn], limit: int) -> tuple[list[str], list[int]]:
    """Return up to `limit` frequent values, and the buckets among `limit` that the others set.

    A value is spelt as in the first of `columns` that has it.
    """
    counts: Counter[str] = Counter()
    for groups in map(_group_rows_by_value, columns):
        matches = match_names(list(groups), list(counts))
        counts.update({matches.get(value, value): len(set(rows)) for value, rows in groups.items()})
    ranked = sorted(counts, key=lambda value: (-counts[value], value))
    categories = [value for value in ranked[:limit] if counts[value] >= MIN_NAMED_ROW_COUNT]
    keys_by_bucket = defaultdict(set)
    for key in set(map(make_match_key, counts)) - set(map(make_match_key, categories)):
        for bucket in hash_value(key, limit):
            keys_by_bucket[bucket].add(key)
    # Buckets with the same values would be identical features, so only one of them is used.
    buckets = {frozenset(keys_by_bucket[bucket]): bucket for bucket in sorted(keys_by_bucket)}
    return sorted(categories), sorted(buckets.values())
