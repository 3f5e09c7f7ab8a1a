"""Parsing of a column's cells as numbers, with either decimal mark, or as strings."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transferable.domains import MISSING_VALUE, UNLABELLED
from transferable.errors import InputError
from transferable.inputs.matching import normalise_name
from transferable.inputs.missing_values import EMPTY_PATTERN, MISSING_PATTERN

NUMBER_PATTERN = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
# Also matches formatted numbers that are rejected later: 1,200.50, (4), $5, 45%, 12 kg, <0.1.
UNIT_PATTERN = r"\pZ?[-%)\p{Sc}]|\pZ\pL{1,3}"
FORMATTED_PATTERN = rf"^[-+(<>\p{{Sc}} ]*[.,]?\pN[\pN.,'\pZ]*([eE][+-]?\d+)?({UNIT_PATTERN})?$"
# Patterns of a thousands separator, and of the decimal marks that can occur with it.
GROUPING_PATTERNS = [(",", r"\."), (r"\.", ","), (r"[\pZ']", "[.,]")]
SAVETXT_PATTERN = re.compile(r"-?\d\.\d{18}e[+-]\d\d")  # The default format of np.savetxt.


def format_cell(value: object) -> str:
    """Convert `value` to a label or id. 3.0 gives "3", since some formats store only floats."""
    if isinstance(value, str) and SAVETXT_PATTERN.fullmatch(value):
        value = float(value)
    if isinstance(value, float) and not np.isnan(value):
        return str(int(value) if value.is_integer() else value)
    value = value.decode() if isinstance(value, bytes) else value
    return UNLABELLED if isinstance(value, float | None) else normalise_name(str(value))


def format_cells(column: pa.ChunkedArray) -> list[str]:
    return [format_cell(value) for value in column.to_pylist()]


def parse_texts(column: pa.ChunkedArray) -> list[str]:
    return [cell.replace("\N{NO-BREAK SPACE}", " ") for cell in format_cells(column)]


def parse_numbers(column: pa.ChunkedArray, mark: str = ".", dtype: str = "float32") -> np.ndarray:
    """Parse `column` with the decimal mark `mark`. A cell that is not a number gives NaN."""
    if column.type != pa.string():
        return column.to_numpy().astype(float).clip(-3e38, 3e38).astype(dtype)  # No overflow.
    if mark == ",":
        column = pc.replace_substring(pc.replace_substring(column, ".", "?"), ",", ".")
    try:
        return column.cast(dtype).to_numpy()
    except pa.ArrowInvalid:
        column = _normalise_numbers(column)
        is_valid = pc.match_substring_regex(column, NUMBER_PATTERN)
        return pc.if_else(is_valid, column, None).cast(dtype).to_numpy()


def parse_categories(column: pa.ChunkedArray) -> list[str]:
    """Convert `column` to strings. Equal cells share one object, which saves memory."""
    cells = column.to_pylist()
    names = {cell: re.sub(EMPTY_PATTERN, MISSING_VALUE, format_cell(cell)) for cell in set(cells)}
    return [names[cell] for cell in cells]


def is_missing(column: pa.ChunkedArray) -> np.ndarray:
    if column.type != pa.string():
        return column.is_null(nan_is_null=True).to_numpy()
    return pc.match_substring_regex(pc.utf8_trim_whitespace(column), MISSING_PATTERN).to_numpy()


def drop_missing(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return the non-missing cells of `column`, stripped of whitespace."""
    column = column.filter(~is_missing(column))
    return to_strings(column) if column.type == pa.string() else column


def mask_values(column: pa.ChunkedArray, values: list[str]) -> pa.ChunkedArray:
    """Empty the cells that equal one of `values`, as a number or regardless of letter case."""
    if not values or pa.types.is_nested(column.type):
        return column
    distinct = (strings := to_strings(column)).unique()
    keys = {_make_value_key(value) for value in values}
    matches = distinct.filter([_make_value_key(cell) in keys for cell in distinct.to_pylist()])
    empty = "" if column.type == pa.string() else None
    return pc.if_else(pc.is_in(strings, matches), empty, column)


def to_strings(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_trim_whitespace(column.cast(pa.string()).fill_null(""))


def are_plain_numbers(cells: pa.ChunkedArray) -> bool:
    """Return whether all `cells` cast to finite floats, which is faster than a pattern match."""
    try:
        return bool(np.isfinite(cells.cast("float32", safe=False).to_numpy()).all())
    except pa.ArrowInvalid:
        return False


def is_number_like(column: pa.ChunkedArray) -> np.ndarray:
    """Return a mask of the cells of a string column that are plain or formatted numbers."""
    return pc.match_substring_regex(_normalise_numbers(column), FORMATTED_PATTERN).to_numpy()


def count_matches(column: pa.ChunkedArray, pattern: str) -> int:
    return pc.sum(pc.match_substring_regex(column, pattern), min_count=0).as_py()


def detect_number_format(columns: list[pa.ChunkedArray], may_group_with_points: bool) -> str:
    """Remove unambiguous thousands separators from `columns` in place, and return the decimal mark.

    The mark is the more frequent one. Raise InputError if it could be a thousands separator.
    """
    cells = _concatenate_strings(columns)
    if not len(cells) or (not may_group_with_points and are_plain_numbers(cells)):
        return "."
    for separator, decimal in GROUPING_PATTERNS:
        start, group = r"^\s*[-+]?[1-9]\d{0,2}", rf"({separator}\d{{3}})"
        grouped = rf"{start}{group}+({decimal}\d+)?\s*$"
        # A single comma or point can be a decimal mark.
        unambiguous = rf"{start}{group}({group}|{decimal}\d)" if decimal != "[.,]" else grouped
        for index, column in enumerate(columns if count_matches(cells, unambiguous) else []):
            if column.type == pa.string() and count_matches(column, unambiguous):
                digits = pc.replace_substring_regex(column, separator, "")
                is_grouped = pc.match_substring_regex(column, grouped)
                columns[index] = pc.if_else(is_grouped, digits, column)
    cells = _concatenate_strings(columns)
    comma_count, point_count = (pc.match_substring(cells, x).to_numpy().sum() for x in ",.")
    mark = "," if comma_count > point_count else "."
    if mark == "," or may_group_with_points:
        marked = pc.utf8_trim_whitespace(cells.filter(pc.match_substring(cells, mark)))
        if 0 < len(marked) == count_matches(marked, rf"^[+-]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+$"):
            raise InputError(
                f"has numbers such as {marked[0].as_py()!r}, where {mark!r} could mark decimals or"
                " thousands. Save them without thousands separators, or with four decimals."
            )
    return mark


def _make_value_key(cell: str) -> float | str:
    number = cell.strip().replace(",", ".").replace("\N{MINUS SIGN}", "-")
    return float(number) if re.match(NUMBER_PATTERN, number) else cell.strip().casefold()


def _concatenate_strings(columns: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    chunks = [chunk for column in columns if column.type == pa.string() for chunk in column.chunks]
    return pa.chunked_array(chunks, pa.string())


def _normalise_numbers(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Strip whitespace, and replace the Unicode minus sign and the booleans."""
    column = pc.replace_substring(pc.utf8_trim_whitespace(column), "\N{MINUS SIGN}", "-")
    lower = pc.ascii_lower(column)
    column = pc.if_else(pc.equal(lower, "false"), "0", column)
    return pc.if_else(pc.equal(lower, "true"), "1", column)
