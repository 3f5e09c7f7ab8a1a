"""Summary statistics of one column or embedding, and the shift of other values from them."""

from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist, median
from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field
from scipy import sparse

from transferable.domains import Matrix, to_dense
from transferable.encoders.hashing import MIN_NAMED_ROW_COUNT
from transferable.inputs.matching import make_match_key
from transferable.utils.formatting import format_list
from transferable.utils.sampling import sample_indices

MIN_ROWS, MAX_ROWS = 10, 20_000  # Fewer rows give no reliable statistics, and more are sampled.
MIN_STORED_ROWS = (
    20  # Statistics of fewer values would reveal too much about each, and are omitted.
)
HISTOGRAM_LEVELS = 0.1, 0.3, 0.5, 0.7, 0.9
GRID_CELLS = 16  # Stored values are rounded to a grid with 1 to 2 times this many cells per range.
QUANTILE_COUNT = 20
MAX_CATEGORIES = 30
SKETCH_COLUMNS = 128
# An embedding has drifted if the squared shift of its mean exceeds the sampling error by this
# fraction of the variance, or if its standard deviation has changed by this factor.
MEAN_SHIFT_THRESHOLD, STD_RATIO_THRESHOLD = 0.1, 2.0


@dataclass(frozen=True)
class ColumnShift:
    """The difference between a column's reference distribution and its new values."""

    name: str
    distance: float  # The largest difference in the CDF, a category's frequency or missingness.
    before: str
    after: str
    out_of_range: float  # The fraction of values far outside the range, or in an unseen category.

    def __str__(self) -> str:
        return f"{self.name!r:.200} ({self.before}, then {self.after})"


class StoredStatistics(BaseModel, validate_by_name=True, serialize_by_alias=True):
    """Statistics in model.json. A field's alias is its stored key."""


class NumericStatistics(StoredStatistics):
    """The base class of summaries of a numeric column."""

    range: tuple[float, float] | None  # None if there are too few values.
    missing_fraction: Annotated[float, Field(alias="gaps")]

    def compute_shift(self, name: str, values: np.ndarray) -> ColumnShift:
        valid, distance, out_of_range = np.sort(values[~np.isnan(values)]), 0.0, 0.0
        missing = self.missing_fraction, 1 - len(valid) / len(values)
        if self.range and self.missing_fraction < 1 and len(valid):
            # Scaled to all rows, so that a mostly missing column has a small distance.
            distance = self._compute_distance(valid) * (1 - max(missing))
            low, high = self.range
            out_of_range = float(np.mean((values < 2 * low - high) | (values > 2 * high - low)))
        if (difference := abs(missing[0] - missing[1])) > max(distance, out_of_range):
            before, after = (f"{fraction:.0%} missing" for fraction in missing)
            return ColumnShift(name, difference, before, after, out_of_range)
        return ColumnShift(
            name, distance, str(self), _format_quantiles(_get_quantiles(valid)), out_of_range
        )

    @abstractmethod
    def _compute_distance(self, sorted_values: np.ndarray) -> float:
        """Return the largest difference between the CDFs of this column and `sorted_values`."""


class QuantileTable(NumericStatistics):
    """Exact quantiles and extremes. They are values of rows, so only format 2 stored them."""

    quantiles: list[float]

    @classmethod
    def from_values(cls, values: np.ndarray) -> QuantileTable:
        valid = np.sort(values[~np.isnan(values)])
        bounds, missing = (
            (valid[0], valid[-1]) if len(valid) else None,
            1 - len(valid) / len(values),
        )
        return cls(quantiles=_get_quantiles(valid), range=bounds, missing_fraction=missing)

    def _compute_distance(self, sorted_values: np.ndarray) -> float:
        points = np.r_[self.quantiles, _get_quantiles(sorted_values)]
        reference_cdf = _compute_cdf(np.array(self.quantiles), points)
        return float(abs(reference_cdf - _compute_cdf(sorted_values, points)).max())

    def __str__(self) -> str:
        return _format_quantiles(self.quantiles)


class CoarseHistogram(NumericStatistics):
    """A CDF at a few grid points, and an estimate of the range, which reveal no row's value.

    Neither depends on the values of the `MIN_NAMED_ROW_COUNT - 1` lowest and highest rows.
    """

    edges: list[float]
    cdf: list[float]

    @classmethod
    def from_values(cls, values: np.ndarray) -> CoarseHistogram:
        valid, rank = np.sort(values[~np.isnan(values)]), MIN_NAMED_ROW_COUNT
        missing = round(1 - len(valid) / len(values), 2)
        if len(valid) < MIN_STORED_ROWS:
            return cls(edges=[], cdf=[], range=None, missing_fraction=missing)
        low, high = valid[rank - 1], valid[-rank]
        if low == high:  # Nearly every row has this value.
            return cls(edges=[], cdf=[], range=(low, high), missing_fraction=missing)
        step = 2 ** np.floor(np.log2((high - low) / GRID_CELLS))
        quantiles = np.quantile(valid.clip(low, high), HISTOGRAM_LEVELS, method="lower")
        edges = np.unique((np.floor(quantiles / step) + 1.5) * step)
        cdf = _compute_cdf(valid.clip(low, high), edges).round(2).tolist()
        # Extrapolate to the expected extremes of a normal sample of this size.
        outer, inner = (NormalDist().inv_cdf(k / (len(valid) + 1)) for k in (1, rank))
        margin = (outer / inner - 1) * (high - low) / 2
        bounds = (
            (np.floor((low - margin) / step) - 0.5) * step,
            (np.ceil((high + margin) / step) + 0.5) * step,
        )
        return cls(edges=edges.tolist(), cdf=cdf, range=bounds, missing_fraction=missing)

    def _compute_distance(self, sorted_values: np.ndarray) -> float:
        return float(abs(self.cdf - _compute_cdf(sorted_values, self.edges)).max(initial=0))

    def __str__(self) -> str:
        if not (points := self.edges or self.range):
            return "mostly missing"
        return f"mostly {' to '.join(dict.fromkeys(map(format_number, (points[0], points[-1]))))}"


class CategoryFrequencies(StoredStatistics):
    frequencies: Annotated[dict[str, float], Field(alias="shares")]  # Of the top `MAX_CATEGORIES`.

    @classmethod
    def from_cells(cls, cells: list[str], min_count: int) -> CategoryFrequencies:
        counts = Counter(cells).most_common(MAX_CATEGORIES)
        return cls(frequencies={cell: n / len(cells) for cell, n in counts if n >= min_count})

    def compute_shift(self, name: str, cells: list[str]) -> ColumnShift:
        spellings = {make_match_key(cell): cell for cell in reversed(self.frequencies)}
        before, after = defaultdict[str, float](float), defaultdict[str, float](float)
        for cell, frequency in self.frequencies.items():
            before[spellings[make_match_key(cell)]] += frequency
        for cell, count in Counter(cells).items():
            after[spellings.get(make_match_key(cell), cell)] += count / len(cells)
        unseen = sum(frequency for cell, frequency in after.items() if cell and cell not in before)
        # If categories were omitted, an unseen value may be one of them.
        out_of_range = unseen if sum(self.frequencies.values()) > 0.999 else 0.0
        top = max([*before, *after], key=lambda cell: abs(before[cell] - after[cell]))
        value = format_list([top]) if top else "missing"
        texts = f"{before[top]:.0%} {value}", f"{after[top]:.0%} {value}"
        return ColumnShift(name, abs(before[top] - after[top]), *texts, out_of_range)


class EmbeddingStatistics(StoredStatistics):
    """The mean and total variance of feature rows, after a count sketch to `SKETCH_COLUMNS`."""

    centre: list[float]
    variance: float

    @classmethod
    def from_features(cls, X: Matrix) -> EmbeddingStatistics:
        sample = X[sample_indices(X.shape[0], MAX_ROWS)] if X.shape[0] > MAX_ROWS else X
        sketch = to_dense(sample @ _build_projection(X.shape[1]))
        return cls(centre=sketch.mean(0).tolist(), variance=float(sketch.var(0).sum()))

    def has_drifted(self, X: Matrix, sampling_error: float) -> bool:
        other = self.from_features(X)
        squared_shift = float(np.square(np.subtract(self.centre, other.centre)).sum())
        if squared_shift > (MEAN_SHIFT_THRESHOLD + sampling_error**2) * self.variance:
            return True
        smaller, larger = sorted([self.variance, other.variance])
        return X.shape[0] >= MIN_ROWS and larger > STD_RATIO_THRESHOLD**2 * smaller


@lru_cache(4)
def _build_projection(column_count: int) -> sparse.csr_array:
    columns = np.arange(column_count)
    # Saved models depend on these signs, and RandomState's stream is fixed across versions.
    signs = np.random.RandomState(0).choice([-1.0, 1.0], column_count)
    return sparse.csr_array((signs, (columns, columns % SKETCH_COLUMNS)))


def _get_quantiles(sorted_values: np.ndarray) -> list[float]:
    indices = ((np.arange(QUANTILE_COUNT) + 0.5) / QUANTILE_COUNT * len(sorted_values)).astype(int)
    return sorted_values[indices].tolist() if len(sorted_values) else []


def _compute_cdf(sorted_values: np.ndarray, points: Sequence[float] | np.ndarray) -> np.ndarray:
    return np.searchsorted(sorted_values, points, "right") / len(sorted_values)


def _format_quantiles(quantiles: list[float]) -> str:
    """Format the median and the central 95% interval."""
    if not quantiles:
        return "missing"
    bounds = dict.fromkeys(format_number(quantiles[index]) for index in (0, -1))
    return f"median {format_number(median(quantiles))} in {' to '.join(bounds)}"


def format_number(value: float) -> str:
    """Round to four significant digits, but keep every digit before the decimal point."""
    return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"
