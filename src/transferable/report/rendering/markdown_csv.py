"""Rendering of tables as Markdown and CSV, with names escaped so that they display verbatim."""

import re

from transferable.report.rendering.elements import Cell, Number, Table
from transferable.utils.csv_writer import format_csv

# An underscore between two letters or digits cannot start emphasis, so it is not escaped.
_MARKDOWN_SPECIAL_PATTERN = re.compile(r"[\\`*<>&|~$#]|\](?=[(\[:])|(?<![^\W_])_|_(?![^\W_])")


def escape_markdown(text: str) -> str:
    return _MARKDOWN_SPECIAL_PATTERN.sub(r"\\\g<0>", " ".join(text.splitlines()))


def render_markdown(table: Table) -> str:
    """Render `table` and its notes without a heading, for inclusion in a document."""
    has_notes = any(row.note for row in table.rows)
    header = [*table.headings, *table.columns] + ["Note"] * has_notes
    alignment = [":--"] * len(table.headings) + ["--:"] * len(table.columns) + [":--"] * has_notes
    body = [table.format_row(row) + [row.note] * has_notes for row in table.rows]
    lines = [
        f"| {' | '.join(map(escape_markdown, cells))} |" for cells in (header, alignment, *body)
    ]
    return "\n\n".join(["\n".join(lines), *map(escape_markdown, table.notes)]) + "\n"


def render_csv(table: Table) -> str:
    """Render `table` with one number per cell: deviations and interval bounds get extra columns."""
    parts = [
        {
            (column, suffix): text
            for column in table.columns
            for suffix, text in _split_cell(row.cells.get(column, "")).items()
        }
        for row in table.rows
    ]
    keys = [
        (column, suffix)
        for column in table.columns
        for suffix in ("", " ±", " low", " high")
        if not suffix or any((column, suffix) in row for row in parts)
    ]
    lines = [[*table.headings, *map("".join, keys), "Note"]]
    for row, cells in zip(table.rows, parts, strict=True):
        note = " ".join(filter(None, [row.note, row.context]))
        lines.append([*row.labels, *(cells.get(key, "") for key in keys), note])
    return format_csv(lines)


def _split_cell(cell: Cell) -> dict[str, str]:
    if not isinstance(cell, Number):
        return {"": cell}
    low, high = cell.interval or (None, None)
    parts = {"": cell.value, " ±": cell.spread, " low": low, " high": high}
    return {suffix: cell.format(part) for suffix, part in parts.items() if part is not None}
