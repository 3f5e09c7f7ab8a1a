"""Detection of the header row among the first rows of a worksheet or a delimited file."""

import re
from collections import Counter
from typing import NamedTuple

from transferable.errors import InputError
from transferable.inputs.context import ReadContext
from transferable.inputs.diagnostics import Diagnostics
from transferable.inputs.schema import ColumnRole
from transferable.inputs.tabular.cell_parsing import NUMBER_PATTERN

HEAD_ROW_COUNT = 50


class Header(NamedTuple):
    names: list[str]
    row: int  # 1-based, as in a spreadsheet, or 0 if there is no header row.


def find_modal_width(head: list[list[str]]) -> tuple[int, int]:
    """Return (row count, width) of the most frequent width among the non-blank rows of `head`."""
    widths = Counter(len(cells) for cells in head if _find_non_blank(cells))
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def find_header(head: list[list[str]], context: ReadContext, diagnostics: Diagnostics) -> Header:
    """Return the first row of `head` that has a cell in every used column. A title has fewer."""
    _, width = find_modal_width(head)
    if not context.options.header:
        return Header(_generate_names(width, context), 0)
    rows = [(number, cells) for number, cells in enumerate(head, 1) if _find_non_blank(cells)]
    counts = Counter(index for _, cells in rows for index in _find_non_blank(cells))
    # Column 0 is exempt, because pandas and R write an index column without a name.
    used_indices = {index for index, count in counts.items() if index and count >= len(rows) / 2}
    if len(rows) > 1 and width - 1 in used_indices and _is_r_header(rows[0][1], rows[1][1]):
        return Header(["", *rows[0][1]], rows[0][0])
    for number, cells in rows:
        if used_indices <= (indices := _find_non_blank(cells)):
            if number != rows[0][0]:
                diagnostics.add_note(f"took row {number} as the header, and skipped those above.")
            return Header((cells + [""] * width)[: max(width, max(indices) + 1)], number)
    raise InputError("has no header row. Name every column above the data, or pass --no-header.")


def has_number(cells: list[str]) -> bool:
    return any(re.match(NUMBER_PATTERN, cell.strip()) for cell in cells)


def _find_non_blank(cells: list[str]) -> set[int]:
    return {index for index, cell in enumerate(cells) if cell.strip()}


def _is_r_header(first_row: list[str], second_row: list[str]) -> bool:
    """Return whether `first_row` is a header without a cell for the row names, as R writes it."""
    is_short = 1 < len(_find_non_blank(first_row)) == len(first_row) == len(second_row) - 1
    return is_short and has_number(second_row) and not has_number(first_row)


def _generate_names(width: int, context: ReadContext) -> list[str]:
    """Return "1", "2" and so on. A table with one column fewer than the source has no label."""
    roles = context.expected.roles if context.expected else {}
    if len(roles) == width + 1:
        return [name for name, role in roles.items() if role != ColumnRole.LABEL]
    return [str(number) for number in range(1, width + 1)]
