"""Rendering of tables as LaTeX: a complete document, or a `tabular` for a paper."""

import re
from collections.abc import Iterable

from transferable.report.rendering.elements import Number, Row, Table

_ESCAPE_TABLE = str.maketrans(
    {
        **{character: "\\" + character for character in "&%$#"},
        # The default text font has other glyphs, or none, at these code points.
        **{character: rf"\texttt{{\char{ord(character)}}}" for character in '\\{}_^~<>|"'},
        **{character: f"{{{character}}}" for character in "[]*`"},
        "±": r"$\pm$",
    }
)
_PREAMBLE = r"""\documentclass{article}
\usepackage[a4paper,landscape,margin=12mm]{geometry}
\usepackage{booktabs,longtable}
\pagestyle{empty}
\setlength{\tabcolsep}{3pt}
\setlength{\LTcapwidth}{\textwidth}
\begin{document}
\scriptsize"""


def render_document(table: Table) -> str:
    """Render `table` and its notes as a complete document that uses booktabs."""
    column_count = len(table.headings) + len(table.columns)
    lines = [_PREAMBLE, rf"\begin{{longtable}}{{{_format_alignment(table)}}}"]
    lines += [rf"\caption*{{{_escape_text(table.title)}}} \\", r"\toprule", _format_header(table)]
    lines += [r"\midrule\endhead"]
    for row in table.rows:
        lines.append(_join_cells(_format_cells(table, row)) + "*" * bool(row.note))
        if row.note:
            lines.append(
                rf"\multicolumn{{{column_count}}}{{l}}{{\quad\itshape {_escape_text(row.note)}}} \\"
            )
    lines += [r"\bottomrule", r"\end{longtable}"]
    lines += [rf"\noindent {_escape_text(note)}\par" for note in table.notes]
    return "\n".join([*lines, r"\end{document}"]) + "\n"


def render_tabular(table: Table) -> str:
    """Render `table` as a `tabular` that needs no package, with its rows' notes as footnotes."""
    lines = [_format_comment(text) for text in (table.title, table.caption) if text]
    notes = dict.fromkeys(note for row in table.rows for note in (row.note, row.context) if note)
    numbers = {note: number for number, note in enumerate(notes, 1)}
    lines += [
        rf"\begin{{tabular}}{{{_format_alignment(table)}}}",
        r"\hline",
        _format_header(table),
        r"\hline",
    ]
    for row in table.rows:
        first, *rest = _format_cells(table, row)
        marks = ",".join(str(numbers[note]) for note in (row.note, row.context) if note)
        first += " (stale)" * row.stale + rf"\textsuperscript{{{marks}}}" * bool(marks)
        lines.append(_join_cells([first, *rest]))
    lines.append(r"\hline")
    span = rf"\multicolumn{{{len(table.headings) + len(table.columns)}}}{{p{{0.9\linewidth}}}}"
    for note, number in numbers.items():
        footnote = rf"\footnotesize\textsuperscript{{{number}}}{_escape_text(note)}"
        lines.append(_join_cells([f"{span}{{{footnote}}}"]))
    text = "\n".join([*lines, r"\end{tabular}"]) + "\n"
    return text.replace(_escape_text("_"), r"\_")  # The conventional escape, for editing.


def _format_alignment(table: Table) -> str:
    return "l" * len(table.headings) + "r" * len(table.columns)


def _format_header(table: Table) -> str:
    names = (*table.headings, *table.columns)
    return _join_cells(table.latex.get(name) or _escape_text(name) for name in names)


def _format_cells(table: Table, row: Row) -> list[str]:
    cells = [table.latex.get(label) or _escape_text(label) for label in row.labels]
    for column in table.columns:
        cell = row.cells.get(column, "")
        is_best = isinstance(cell, Number) and cell.best
        cells.append(
            rf"\textbf{{{_escape_text(str(cell))}}}" if is_best else _escape_text(str(cell))
        )
    return cells


def _escape_text(text: str) -> str:
    return re.sub("-(?=-)", "-{}", " ".join(text.splitlines()).translate(_ESCAPE_TABLE))


def _format_comment(text: str) -> str:
    return "% " + " ".join(text.splitlines())


def _join_cells(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"
