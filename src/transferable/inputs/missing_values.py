"""Missing values: their spellings, and the detection of sentinels such as -999."""

import re
from dataclasses import replace

import numpy as np
import scipy  # It imports `scipy.stats` on first use.

from transferable.domains import MISSING_VALUE, Domain, RawColumn
from transferable.inputs.schema import ColumnRole, InputSchema

_NULLS = ("na", "n/a", "nan", "null")  # In a category column these can be ordinary values.
_NONES = ("none", "-")  # In a category column these always are, as in "no insurance".

# Missing in any column: an empty cell, `?`, or a spreadsheet error such as #DIV/0!.
EMPTY_PATTERN = r"(?i)^(|\?|#.*[!?]|#n/a)$"
NULL_PATTERN = rf"{EMPTY_PATTERN}|^({'|'.join(_NULLS)})$"
MISSING_PATTERN = rf"{NULL_PATTERN}|^({'|'.join(_NONES)})$"
# Target labels that mean "unlabelled", unless the source has a class of that name.
PLACEHOLDER_LABELS = {*_NULLS, *_NONES, "?", "-1", "unknown", "unlabeled", "unlabelled"}

_NINES = [10**digit_count - 1 for digit_count in range(2, 10)] + [99.9, 999.9, 9999.9, 998, 9998]
CONVENTIONAL_SENTINELS = np.array([*_NINES, *np.negative(_NINES), -9, -32768, 32767, 65535], "f4")
MIN_DISTANCE = 3  # From the other values of the column, in multiples of their range.
TRIMMED_COUNT = 2  # Distinct values at each end that do not count towards that range.
MIN_DISTINCT_COUNT = 14  # With fewer distinct values, only conventional sentinels are detected.
SIGNIFICANCE_LEVEL = 0.001  # Of the test for an association between a value and the labels.


def infer_missing_values(domains: list[Domain], schema: InputSchema) -> InputSchema:
    """Return `schema` with the `sentinels` and `literal_nulls` of `domains`, a source first.

    NA is a category of a column in which one domain also has another null, such as an empty cell.
    """
    names = schema.get_columns_with_role(ColumnRole.CATEGORY)
    literal_nulls = [n for n in names if any(len(_find_nulls(d.raw[n])) > 1 for d in domains)]
    sentinels = {}
    for index, name in enumerate([] if "" in schema.missing else schema.columns or []):
        # The elements of a vector have no role.
        if name in schema.roles and (values := _find_sentinels(domains, index)):
            sentinels[name] = values
    return replace(schema, sentinels=sentinels, literal_nulls=literal_nulls)


def replace_missing_values(domain: Domain, schema: InputSchema) -> Domain:
    """Replace `schema.sentinels` by NaN, and null spellings in categories by MISSING_VALUE."""
    table, raw = domain.table, dict(domain.raw)
    if schema.sentinels and isinstance(table, np.ndarray):
        table = table.copy()
        for index, name in enumerate(domain.columns or []):
            table[np.isin(table[:, index], schema.sentinels.get(name, [])), index] = np.nan
    for name in set(schema.get_columns_with_role(ColumnRole.CATEGORY)) - {*schema.literal_nulls}:
        nulls = _find_nulls(raw[name])
        cells = [MISSING_VALUE if cell in nulls else cell for cell in raw[name].cells]
        raw[name] = RawColumn("category", cells)
    return replace(domain, table=table, raw=raw)


def _find_sentinels(domains: list[Domain], index: int) -> list[float]:
    """Return the repeated outliers of the numeric column `index`.

    A conventional sentinel must occur twice in a table. Any other value must occur three times in
    the column and be independent of the source's labels, as a dose of 0 can be a real measurement.
    """
    tables = [domain.table for domain in domains if isinstance(domain.table, np.ndarray)]

    def is_sentinel(value: float) -> bool:
        if value in CONVENTIONAL_SENTINELS:
            return any((table == value).sum() > 1 for table in tables)
        masks = [table[:, index] == value for table in tables]
        if max(map(np.sum, masks)) < 3:
            return False
        counts = scipy.stats.contingency.crosstab(masks[0], domains[0].labels).count
        return scipy.stats.chi2_contingency(counts).pvalue > SIGNIFICANCE_LEVEL

    values = np.unique(np.concatenate([table[:, index] for table in tables]))
    is_conventional = np.isin(values, CONVENTIONAL_SENTINELS)
    inliers = values[~is_conventional & ~np.isnan(values)]
    if is_continuous := len(inliers) >= MIN_DISTINCT_COUNT:
        inliers = inliers[TRIMMED_COUNT:-TRIMMED_COUNT]
    if len(inliers) < 2:
        return []
    is_far = abs(values - values.clip(inliers[0], inliers[-1])) > MIN_DISTANCE * np.ptp(inliers)
    # -999 is impossible among non-negative values, however wide their range is.
    is_far |= is_conventional & (values <= -99) & (inliers[0] >= 0)
    return list(filter(is_sentinel, values[is_far & (is_conventional | is_continuous)].tolist()))


def _find_nulls(column: RawColumn) -> set[str]:
    return {cell for cell in set(column.cells) if re.match(NULL_PATTERN, cell)}
