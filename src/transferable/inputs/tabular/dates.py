"""Detection of date columns, and their conversion to ISO 8601."""

import re
from collections import defaultdict
from datetime import datetime, timedelta

import pyarrow as pa

from transferable.domains import MISSING_VALUE
from transferable.errors import InputError
from transferable.inputs.context import RawTable
from transferable.inputs.missing_values import MISSING_PATTERN
from transferable.inputs.schema import InputSchema
from transferable.inputs.tabular import cell_parsing
from transferable.utils.formatting import format_list

type Dates = dict[str, list[str]]  # The cells of each date column.

MONTH_PATTERN = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DAY_PATTERNS = [
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"\d\d?[-/]\d\d?[-/]\d\d(\d\d)?",
    r"\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d",  # Excludes a version number such as 1.2.10.
    rf"\d\d?[ -]{MONTH_PATTERN},?[ -]\d\d(\d\d)?",
    rf"{MONTH_PATTERN} \d\d?,? \d{{4}}",
]
TIME_PATTERN = r"[T, ]+\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?"
ZONE_PATTERN = r" ?(z|utc|[a-z]{2,3}t)?([-+]\d\d?(:?\d\d)?)?( ?\[[\w/+-]+\])?"
DATE_PATTERN = rf"(?i)^({'|'.join(DAY_PATTERNS)})({TIME_PATTERN}(?P<zone>{ZONE_PATTERN}))?$"
YEAR_LAST_PATTERN = re.compile(r"(\d\d?)([-/.])(\d\d?)[-/.]")
MONTHS_PER_YEAR = 12
SECONDS_PER_DAY = 86_400
# A spreadsheet's serial date counts days from SERIAL_EPOCH. The range covers 1927 to 2119.
SERIAL_EPOCH, MIN_SERIAL, MAX_SERIAL = datetime(1899, 12, 30), 10_000, 80_000


def is_date_column(cells: pa.ChunkedArray) -> bool:
    return 2 * cell_parsing.count_matches(cells, DATE_PATTERN) > len(cells)


def is_serial_date_column(column: pa.ChunkedArray) -> bool:
    days = cell_parsing.parse_numbers(cell_parsing.drop_missing(column), dtype="float64")
    return len(days) > 0 and bool(((days >= MIN_SERIAL) & (days <= MAX_SERIAL)).all())


def infer_date_orders(columns: Dates, schema: InputSchema, table: RawTable) -> dict[str, bool]:
    """Infer for each separator, from all date `columns` of `table`, whether the day is first.

    A field above 12 determines the order. Otherwise `schema` must have one for that separator,
    unless no date depends on the order or the separator is a point, which implies day first.
    """
    orders, evidence, examples = dict(schema.date_orders), defaultdict(set), {}
    for name, cells in columns.items():
        for match in filter(None, map(YEAR_LAST_PATTERN.match, dict.fromkeys(cells))):
            if (first := int(match[1])) != (second := int(match[3])):
                examples[match[2]] = f"column {name!r} has dates such as {match.string!r}"
            if max(first, second) > MONTHS_PER_YEAR:
                evidence[match[2]].add(first > second)
    for separator, example in examples.items():
        is_day_first = orders.get(separator, schema.day_first)
        if len(evidence[separator]) == 1:
            orders[separator] = evidence[separator].pop()
        elif evidence[separator] or (is_day_first is None and separator != "."):
            raise InputError(
                f"{example}, and the file does not show consistently whether the day or the month"
                " comes first. Write them as 2024-12-31, or --ignore the column."
            )
        else:
            first_field = "month" if is_day_first is False else "day"
            table.diagnostics.add_note(f"{example}, which are read with the {first_field} first.")
    return orders


def parse_dates(name: str, cells: list[str], schema: InputSchema, table: RawTable) -> list[str]:
    """Convert the `cells` of the column `name` to ISO 8601, with a resolution of seconds."""
    dates = {cell: _parse_date(cell, schema) for cell in dict.fromkeys(cells)}
    if invalid := [cell for cell, date in dates.items() if date is None]:
        rows = format_list(table.row_numbers[[dates[cell] is None for cell in cells]])
        message = f"row {rows}, column {name!r}: not a date ({format_list(invalid, 3)})."
        table.diagnostics.add_error(f"{message} Write it as 2024-12-31, or leave it empty.")
    return [dates[cell] or MISSING_VALUE for cell in cells]


def _parse_date(cell: str, schema: InputSchema) -> str | None:
    """Return `cell` in ISO 8601, MISSING_VALUE if it is missing, or None if it is invalid."""
    import pandas as pd

    # pandas would also accept cells that are not dates, such as "now" or "7".
    if not (match := re.match(DATE_PATTERN, cell, re.ASCII)):
        if re.match(cell_parsing.NUMBER_PATTERN, cell) and MIN_SERIAL <= float(cell) <= MAX_SERIAL:
            return (SERIAL_EPOCH + timedelta(0, round(float(cell) * SECONDS_PER_DAY))).isoformat()
        return MISSING_VALUE if re.match(MISSING_PATTERN, cell) else None
    cell = cell.removesuffix(match["zone"] or "") if schema.local_time else cell
    if match := YEAR_LAST_PATTERN.match(cell):
        is_day_first = schema.date_orders.get(match[2], schema.day_first) is not False
        cell = match.expand(r"\3/\1/" if is_day_first else r"\1/\3/") + cell[match.end() :]
    try:
        time = pd.Timestamp(cell)
    except ValueError:
        return None
    return (time.tz_convert(None) if time.tz else time).isoformat(timespec="seconds")
