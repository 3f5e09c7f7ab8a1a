"""The elements of a report, independent of the output format."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from transferable.measures.significance import Difference


@dataclass(frozen=True)
class Number:
    """A numeric cell, with a standard deviation or error (`spread`) or a confidence interval."""

    value: float
    spread: float | None = None
    interval: tuple[float, float] | None = None
    digits: int = 1
    best: bool = False

    @classmethod
    def from_difference(cls, difference: Difference, digits: int = 1) -> Number:
        return cls(difference.mean, interval=difference.interval, digits=digits)

    def format(self, value: float) -> str:
        return f"{value:z.{self.digits}f}"

    def __str__(self) -> str:
        if self.interval:
            value, low, high = (f"{x:+z.{self.digits}f}" for x in (self.value, *self.interval))
            return f"{value} [{low}, {high}]"
        spread = f" ± {self.format(self.spread)}" if self.spread else ""
        return self.format(self.value) + spread


type Cell = Number | str


@dataclass(frozen=True)
class Row:
    """Cells by column name. `context` is a note common to several rows, which is printed once."""

    cells: dict[str, Cell]
    labels: tuple[str, ...]
    note: str = ""
    context: str = ""
    published: bool = False
    stale: bool = False
    upper_bound: bool = False
    result: tuple[str, str] | None = None  # The benchmark and the method of a trained result.


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    headings: tuple[str, ...]  # Headers of `Row.labels`, which precede `columns`.
    columns: list[str]
    rows: list[Row]
    caption: str = ""
    latex: dict[str, str] = field(default_factory=dict)  # LaTeX source by header or label.

    @property
    def compares_methods(self) -> bool:
        return bool(self.list_best_columns()) or any(row.stale for row in self.rows)

    def list_best_columns(self) -> list[str]:
        """List the columns in which a cell is marked as the best."""
        cells = [(column, row.cells.get(column)) for column in self.columns for row in self.rows]
        return list({column: None for column, cell in cells if getattr(cell, "best", False)})

    @property
    def notes(self) -> list[str]:
        notes = dict.fromkeys([self.caption, *(row.context for row in self.rows)])
        return [note for note in notes if note]

    def format_row(self, row: Row) -> list[str]:
        return [*row.labels, *(str(row.cells.get(column, "")) for column in self.columns)]


@dataclass(frozen=True)
class Chart:
    name: str
    title: str
    png: bytes = field(repr=False)
    caption: str = ""


@dataclass(frozen=True)
class Gallery:
    """Data set rows with thumbnails. Only the HTML page has them, because it is not committed."""

    name: str
    title: str
    items: list[dict[str, Any]]
    caption: str = ""


type Element = Table | Chart | Gallery


def mark_best(cells: list[Cell], lowest: bool = False) -> list[Cell]:
    """Set `best` on the maximum of `cells`, or the minimum, and on numbers that print the same."""
    best = (min if lowest else max)((x.value for x in cells if isinstance(x, Number)), default=0)
    return [
        replace(x, best=x.format(x.value) == x.format(best)) if isinstance(x, Number) else x
        for x in cells
    ]


def mark_best_in_columns(
    rows: list[Row], highest: Sequence[str], lowest: Sequence[str] = ()
) -> list[Row]:
    """Set `best` on the maximum of each column in `highest`, and the minimum of each in `lowest`.

    Published and stale rows and upper bounds are not comparable, and are skipped.
    """
    rows = [replace(row, cells=dict(row.cells)) for row in rows]
    comparable = [row for row in rows if not (row.published or row.stale or row.upper_bound)]
    for column in (*highest, *lowest):
        eligible = [row for row in comparable if column in row.cells]
        marked = mark_best([row.cells[column] for row in eligible], column in lowest)
        for row, cell in zip(eligible, marked, strict=True):
            row.cells[column] = cell
    return rows
