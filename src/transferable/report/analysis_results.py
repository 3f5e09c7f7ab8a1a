"""The stored results of an analysis, and the table builders that `views/` uses."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from importlib import import_module
from importlib.util import find_spec
from operator import getitem
from pathlib import Path
from statistics import fmean
from typing import Any

from transferable.measures.aggregation import average_results
from transferable.report.published import MEAN, PAPER_TABLES, PaperTable, find_paper_tables
from transferable.report.records import MethodDescription
from transferable.report.rendering.elements import Cell, Chart, Element, Number, Row, Table
from transferable.report.results import STALE_NOTE, Benchmark, join_sentences
from transferable.utils.iterables import group_by

RAW = "raw"
NO_LABELS_NOTE = "Unavailable: no target labels."


@dataclass(frozen=True)
class AnalysisResults:
    """The argument of a view's `exhibits`: the results of one analysis on one benchmark.

    Attributes
    ----------
    published : Path
        The directory of the papers' tables.
    benchmark : Benchmark
        The plan and the stored results of the benchmark.
    kind : str
        The name of the analysis.
    """

    published: Path
    benchmark: Benchmark
    kind: str

    @property
    def seeds(self) -> list[dict[str, Any]]:
        """For each seed, the stored result of each task."""
        return [record.tasks for record in self.benchmark.analyses.get(self.kind, [])]

    @cached_property
    def tasks(self) -> dict[str, Any]:
        """Each task's result, as the mean over seeds; empty if the analysis has not run."""
        return average_results(self.seeds) if self.seeds else {}

    @property
    def details(self) -> dict[str, Any]:
        """The per-row results of the first seed; empty in a clone without data/."""
        return self.benchmark.details.get(self.kind, {})

    @property
    def methods(self) -> dict[str, MethodDescription]:
        """The `title` and the `note` of each method that the analysis fits."""
        planned = self.benchmark.plan.analyses.get(self.kind)
        return planned.methods if planned else {}

    @property
    def first_task(self) -> dict[str, Any]:
        """The first task's result, which has the same keys as every other."""
        return next(iter(self.tasks.values()), {})

    @property
    def paper_table(self) -> PaperTable | None:
        return next(iter(find_paper_tables(self.benchmark.name, self.kind)), None)

    def read_published_rows(self, digits: int = 1) -> dict[str, Row]:
        return self.paper_table.read_rows(self.published, digits) if self.paper_table else {}

    @property
    def method(self) -> str:
        """The first method, for an analysis that has only one."""
        return next(iter(self.methods))

    def get_title(self, method: str) -> str:
        """Return the display name of `method`."""
        default = "Raw features" if method == RAW else method
        return self.methods[method].title if method in self.methods else default

    def build_chart(
        self, name: str, title: str, caption: str, render: Callable[[], bytes | None]
    ) -> list[Element]:
        """Return the figure from `render` if there are `details`, or else the committed one."""
        png, directory = None, self.benchmark.figure_directory
        if self.details:
            png = render()
        elif directory and (path := directory / f"{name}.png").is_file():
            png = path.read_bytes()
        return [Chart(name, title, png, caption)] if png else []

    def get_cells(self, *keys: str, digits: int = 1) -> dict[str, Cell]:
        """Return a cell per task, with the value at the path `keys` in the task's result."""
        values = {task: reduce(getitem, keys, result) for task, result in self.tasks.items()}
        return {task: to_cell(value, digits) for task, value in values.items()}

    def build_row(self, labels: Iterable[str], cells: dict[str, Cell], method: str = "") -> Row:
        """Return a row with notes on staleness, on `method` and on unavailable `cells`."""
        note = join_sentences(
            STALE_NOTE if self.benchmark.is_stale(self.kind) else None,
            self.methods[method].note if method in self.methods else None,
            NO_LABELS_NOTE if "unavailable" in cells.values() else None,
        )
        return Row(cells, tuple(labels), note, self.benchmark.context)

    def build_table(
        self, name: str, title: str, headings: tuple[str, ...], rows: list[Row], caption: str
    ) -> Table:
        """Return a table of `rows` in the paper's column order, with missing results marked."""
        published_first = sorted(rows, key=lambda row: not row.published)
        names = dict.fromkeys(column for row in published_first for column in row.cells)
        columns = sorted(names, key=lambda column: column == MEAN)
        missing: dict[str, Cell] = dict.fromkeys(columns, self.benchmark.missing_result_text)
        if not any(row.cells for row in rows if not row.published):
            rows = [*rows, self.build_row(["All", "ours"][: len(headings)], {})]
        rows = [row if row.published else replace(row, cells=missing | row.cells) for row in rows]
        return Table(name, title, headings, columns, rows, caption)

    def _annotate_caption(self, element: Element) -> Element:
        """Add staleness to the caption, with a figure's method notes or a table's seed count."""
        notes = []
        if isinstance(element, Chart):
            groups = group_by(self.methods.values(), lambda method: method.note)
            titles = {note: ", ".join(m.title for m in group) for note, group in groups.items()}
            notes = [f"{names}: {note}" for note, names in titles.items() if note]
        elif isinstance(element, Table) and (seed_count := len(self.seeds)):
            notes = ["From one seed." if seed_count == 1 else f"Means of {seed_count} seeds."]
        stale_note = STALE_NOTE if self.benchmark.is_stale(self.kind) else None
        return replace(element, caption=join_sentences(stale_note, element.caption, *notes))


def to_cell(value: float | list[float] | None, digits: int = 1) -> Cell:
    """Convert a stored number, [number, standard error] or None to a cell."""
    if isinstance(value, list):
        return Number(value[0], value[1], digits=digits)
    return "unavailable" if value is None else Number(value, digits=digits)


def append_mean(cells: dict[str, Cell], published_row: Row | None = None) -> dict[str, Cell]:
    """Add the mean of `cells`, unless `published_row` has a mean over different tasks."""
    values = [cell.value for cell in cells.values() if isinstance(cell, Number)]
    if published_row and set(published_row.cells) != {*cells, MEAN}:
        return cells | {MEAN: "other tasks"}
    return cells | {MEAN: to_cell(fmean(values) if len(values) == len(cells) else None)}


def build_analysis_elements(
    published: Path, benchmark: Benchmark, kinds: list[str] | None = None
) -> list[Element]:
    """Return the elements of the planned analyses, or a disabled benchmark's published tables.

    `kinds` selects among the planned analyses. The default is all of them.
    """
    kinds = kinds or list(benchmark.plan.analyses)
    if not benchmark.plan.on:
        kinds = [t.analysis for t in PAPER_TABLES if t.analysis and benchmark.name in t.benchmarks]
    elements: list[Element] = []
    for kind in kinds:
        view = AnalysisResults(published, benchmark, kind)
        name = f"transferable.report.views.{kind}"
        if find_spec(name) and (view.seeds or view.paper_table):
            elements += map(view._annotate_caption, import_module(name).exhibits(view))
    return elements
