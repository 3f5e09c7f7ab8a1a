"""The main methods on the main benchmarks, in three tables and one figure."""

from pathlib import Path
from typing import Any

from matplotlib.axes import Axes

from transferable.report.accuracy import build_accuracy_cell, collect_latex_titles
from transferable.report.published import get_published_mean, read_published_rows
from transferable.report.records import HeadlineConfig
from transferable.report.rendering import elements
from transferable.report.rendering.elements import Cell, Chart, Element, Number, Row, Table
from transferable.report.rendering.plots import assign_styles, get_colour, get_marker, render_panels
from transferable.report.results import STALE_NOTE, Benchmark, join_sentences

PUBLISHED_COLUMNS = {"tat": "TAT, published", "acda": "ACDA, published"}
BEST_COLUMN = "Our best"
TITLE = "Mean target accuracy, in percent"
MEANS_NOTE = "Means over tasks and seeds."
CAPTION = f"{MEANS_NOTE} The ACDA paper's figures are on fine-tuned ResNet-50 features."


def build_headline(
    published: Path, config: HeadlineConfig, benchmarks: dict[str, Benchmark]
) -> list[Element]:
    methods, selected = config.methods, [benchmarks[b] for b in config.benchmarks or benchmarks]
    rows = [_build_row(published, benchmark, methods) for benchmark in selected]
    latex = collect_latex_titles(*selected)
    latex |= {m: title for b in selected for m in methods if (title := b.get_method(m).latex)}
    # The method whose results each column holds.
    columns = {m: m for m in methods} | {t: m for m, t in PUBLISHED_COLUMNS.items() if m in methods}
    table = Table("headline", TITLE, ("Benchmark",), list(columns), rows, CAPTION, latex)
    scored_rows = [row for row in rows if any(isinstance(row.cells[m], Number) for m in methods)]
    if not scored_rows:
        return [table]
    figure = Chart("headline", TITLE, _plot_headline(methods, columns, scored_rows))
    papers = _build_papers_table(selected, rows, methods, list(columns))
    return [papers, table, figure, _build_held_out_table(selected, methods)]


def _build_papers_table(
    benchmarks: list[Benchmark], rows: list[Row], methods: list[str], columns: list[str]
) -> Table:
    """Select the first of `rows` for each data set of the papers, and add its best result."""
    selected_rows: dict[str, Row] = {}
    pairs = list(zip(benchmarks, rows, strict=True))
    for benchmark, row in pairs:
        dataset = benchmark.plan.dataset
        if dataset in selected_rows or row.cells.keys().isdisjoint(PUBLISHED_COLUMNS.values()):
            continue
        results = [
            (cell.value, f"{method}, {other.title.partition(', ')[2] or other.title}")
            for other, other_row in pairs
            for method in methods
            if other.plan.dataset == dataset and isinstance(cell := other_row.cells[method], Number)
        ]
        cells = {k: Number(c.value) if isinstance(c, Number) else c for k, c in row.cells.items()}
        if results:
            cells[BEST_COLUMN] = "{:.1f} ({})".format(*max(results))
        selected_rows[dataset] = Row(cells, row.labels, STALE_NOTE * row.stale, stale=row.stale)
    order = ["source_only", *(name for pair in PUBLISHED_COLUMNS.items() for name in pair)]
    columns = [*filter(columns.__contains__, order), BEST_COLUMN]
    caption = f"{CAPTION} Our best is the highest mean of {', '.join(methods)} on any features."
    return Table(
        "headline_papers", TITLE, ("Benchmark",), columns, [*selected_rows.values()], caption
    )


def _build_held_out_table(benchmarks: list[Benchmark], methods: list[str]) -> Table:
    rows = []
    for benchmark in benchmarks:
        if tasks := [t for t in benchmark.scored_tasks if t not in benchmark.plan.development]:
            tables = (benchmark.get_accuracies(method, tasks) for method in methods)
            missing = benchmark.missing_result_text
            means: list[Cell] = [missing if t is None else Number(t.mean()) for t in tables]
            cells = dict(zip(methods, elements.mark_best(means), strict=True))
            cells["Tasks"] = Number(len(tasks), digits=0)
            note = _build_stale_note(benchmark, methods)
            rows.append(Row(cells, (benchmark.title,), note, stale=bool(note)))
    title = f"{TITLE}, without the development tasks"
    columns, latex = ["Tasks", *methods], collect_latex_titles(*benchmarks)
    return Table("headline_other_tasks", title, ("Benchmark",), columns, rows, MEANS_NOTE, latex)


def _build_stale_note(benchmark: Benchmark, methods: list[str]) -> str:
    stale = ", ".join(filter(benchmark.is_stale, methods))
    return f"{STALE_NOTE} Affects {stale}." if stale else ""


def _build_row(published: Path, benchmark: Benchmark, methods: list[str]) -> Row:
    means = [build_accuracy_cell(benchmark, benchmark.scores.get(method)) for method in methods]
    means = [Number(cell.value) if isinstance(cell, Number) else cell for cell in means]
    cells = dict(zip(methods, elements.mark_best(means), strict=True))
    for method, paper_rows in read_published_rows(published, benchmark.name).items():
        if method in PUBLISHED_COLUMNS:
            cells[PUBLISHED_COLUMNS[method]] = Number(get_published_mean(paper_rows[0]))
    notes = (f"{m}: {note}" for m in methods if (note := benchmark.get_method(m).note))
    context, note = join_sentences(benchmark.context, *notes), _build_stale_note(benchmark, methods)
    return Row(cells, (benchmark.title,), note, context, stale=bool(note))


def _plot_headline(methods: list[str], columns: dict[str, str], rows: list[Row]) -> bytes:
    """Plot each column. A published result has its method's marker and offset, but no fill."""

    def draw_panel(axes: Axes, _: int) -> dict[str, Any]:
        handles, styles = {}, assign_styles(methods)
        for column, method in columns.items():
            index, cells = methods.index(method), [row.cells.get(column) for row in rows]
            offset = 0.7 * ((index + 0.5) / len(methods) - 0.5)
            points = {y + offset: c.value for y, c in enumerate(cells) if isinstance(c, Number)}
            series = styles[method]
            face, edge = [get_colour(series)] * 2 if column == method else ["none", "black"]
            if points:
                style: Any = {"marker": get_marker(series), "facecolors": face, "edgecolors": edge}
                handles[column] = axes.scatter([*points.values()], [*points], **style)
        for y in range(0, len(rows), 2):
            axes.axhspan(y - 0.5, y + 0.5, color="0.95", lw=0, zorder=0)
        axes.set_yticks(range(len(rows)), [row.labels[0] + " (stale)" * row.stale for row in rows])
        axes.set(xlabel="Mean target accuracy (%)", ylim=(len(rows) - 0.5, -0.5))
        axes.grid(axis="x", color="0.85", lw=0.5)
        axes.set_axisbelow(True)
        return handles

    return render_panels([""], draw_panel, size=(7.2, 1.0 + 0.45 * len(rows)))
