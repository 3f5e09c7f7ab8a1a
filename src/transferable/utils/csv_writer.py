"""CSV output whose cells a spreadsheet application displays as text and never evaluates."""

import csv
import io
import re
from collections.abc import Iterable
from typing import Any, TextIO

_FORMULA_PREFIXES = ("=", "+", "-", "@")
_SIGNED_LITERAL_PATTERN = re.compile(r"[+-]+|[+-](\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?%?")
# Spreadsheet applications in many locales split at these, which could expose a formula mid-cell.
_OTHER_SEPARATOR_PATTERN = re.compile(r"[;\t\r]")


def escape_csv_formula(cell: str) -> str:
    """Prefix `cell` with an apostrophe if it would parse as a formula, unless it is a number."""
    text = cell.strip()
    is_formula = text.startswith(_FORMULA_PREFIXES) and not _SIGNED_LITERAL_PATTERN.fullmatch(text)
    return f"'{cell}" if is_formula or cell.startswith(("\t", "\r")) else cell


def write_csv(file: TextIO, rows: Iterable[Iterable[Any]]) -> None:
    """Write `rows` to `file`, escaping formulas and quoting rows that contain another separator."""
    plain_writer = csv.writer(file, lineterminator="\n")
    quoting_writer = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL)
    for row in rows:
        cells = [escape_csv_formula(cell) if isinstance(cell, str) else cell for cell in row]
        text = "".join([cell for cell in cells if isinstance(cell, str)])
        (quoting_writer if _OTHER_SEPARATOR_PATTERN.search(text) else plain_writer).writerow(cells)


def format_csv(rows: Iterable[Iterable[Any]]) -> str:
    """Return the text that `write_csv` writes for `rows`."""
    write_csv(buffer := io.StringIO(), rows)
    return buffer.getvalue()
