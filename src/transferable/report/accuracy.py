"""Accuracy tables: one for each benchmark, and one for each published table."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from transferable.datasets.tasks import TARGET_SUFFIX
from transferable.measures.aggregation import compute_mean_ranks
from transferable.report.published import HEADINGS, MEAN, PaperTable, read_published_rows
from transferable.report.records import TaskScore
from transferable.report.rendering.elements import Cell, Number, Row, Table, mark_best_in_columns
from transferable.report.results import BASELINE, STALE_NOTE, Benchmark, join_sentences

CLASS_MEAN, GAIN, RANK = "Class mean", "Gain", "Mean rank"
CAPTION = (
    "Target accuracy in percent, ± its standard deviation over seeds. Gain is the difference from "
    "source_only, with a paired 95% interval over tasks and seeds."
)


def build_accuracy_cell(benchmark: Benchmark, score: TaskScore | None) -> Cell:
    """Return the accuracy in `score`, or the text that explains its absence."""
    if score is None:
        return benchmark.missing_result_text
    return "unavailable" if score.value is None else Number(score.value, score.spread)


def collect_latex_titles(*benchmarks: Benchmark) -> dict[str, str]:
    titles: dict[str, str] = {}
    for benchmark in benchmarks:
        titles |= {benchmark.title: benchmark.plan.latex} if benchmark.plan.latex else {}
        titles |= {m.title: m.latex for m in benchmark.plan.methods.values() if m.latex}
    return titles


def explain_names(benchmark: Benchmark) -> str:
    """Return a note that defines the abbreviations in task names, and the baseline."""
    abbreviations = {
        f"{part} = {domain}": None
        for task in benchmark.plan.tasks
        for part, domain in zip(
            re.split("[-+]", task.name),
            (*task.sources, task.target.removesuffix(TARGET_SUFFIX)),
            strict=False,
        )
        if part.lower() != domain.lower()
    }
    return join_sentences(
        "A task is named after its source domain and its target domain"
        + f": {', '.join(abbreviations)}" * bool(abbreviations),
        "Source only (source_only) is the baseline, trained on the source without adaptation",
    )


def build_benchmark_table(published: Path, benchmark: Benchmark) -> Table:
    published_rows = read_published_rows(published, benchmark.name)
    rows, ranks, plan = [], _compute_ranks(benchmark), benchmark.plan
    for method in plan.methods if plan.on else published_rows:
        paper_rows = published_rows.get(method, [])
        title = plan.methods[method].title if plan.on else paper_rows[0].labels[0]
        row = _build_row(benchmark, method, benchmark.tasks, title, "ours")
        if method in ranks:
            row.cells[RANK] = Number(ranks[method])
        rows += [row, *paper_rows]
    columns = _drop_empty_columns([*benchmark.tasks, MEAN, CLASS_MEAN, GAIN, RANK], rows)
    rows = mark_best_in_columns(rows, highest=[*benchmark.tasks, MEAN, CLASS_MEAN], lowest=[RANK])
    caption = CAPTION + " Ranks are computed on each task, among our rows." * bool(ranks)
    title, latex = f"Accuracy on {benchmark.title}", collect_latex_titles(benchmark)
    if plan.is_open_set:
        title, caption = (
            f"H-score on {benchmark.title}",
            caption.replace("Target accuracy", "H-score"),
        )
    return Table("results", title, HEADINGS, columns, rows, caption, latex)


def build_paper_table(
    published: Path, paper: PaperTable, benchmarks: dict[str, Benchmark]
) -> Table:
    """Return the `paper` table in its own order, with our results under each of its rows."""
    published_rows, rows = paper.read_rows(published), []
    tasks = [column for column in next(iter(published_rows.values())).cells if column != MEAN]
    for label, row in published_rows.items():
        pairs = [(benchmarks[b], m) for b, m in paper.match_results(label) if b in benchmarks]
        planned = [(b, method) for b, method in pairs if method in b.plan.methods]
        rows.append(replace(row, labels=(label, "published")))
        for benchmark, method in planned or [(b, m) for b, m in pairs[:1] if b.plan.on]:
            rows.append(_build_row(benchmark, method, tasks, label))
    if closest := benchmarks.get(paper.benchmarks[0]):
        if not closest.plan.on:
            rows.append(_build_row(closest, "", tasks, "All"))
        for method in filter(closest.plan.methods.__contains__, paper.extra_methods):
            rows.append(_build_row(closest, method, tasks, closest.get_method(method).title))
    columns = _drop_empty_columns([*tasks, MEAN if len(tasks) > 1 else CLASS_MEAN, GAIN], rows)
    rows = mark_best_in_columns(rows, highest=[*tasks, MEAN, CLASS_MEAN])
    title, latex = f"{paper.citation}: {paper.subject}", collect_latex_titles(*benchmarks.values())
    return Table(paper.name, title, HEADINGS, columns, rows, CAPTION, latex)


def _compute_ranks(benchmark: Benchmark) -> dict[str, float]:
    """Rank the methods that have an accuracy on every task, and are not upper bounds."""
    methods = [name for name in benchmark.scores if not benchmark.get_method(name).is_upper_bound]
    accuracies = {method: benchmark.get_accuracies(method) for method in methods}
    means = {method: table.mean(1) for method, table in accuracies.items() if table is not None}
    if len(means) < 2:
        return {}
    return dict(zip(means, compute_mean_ranks(np.array([*means.values()])).tolist(), strict=True))


def _drop_empty_columns(columns: list[str], rows: list[Row]) -> list[str]:
    return [column for column in columns if any(column in row.cells for row in rows)]


def _build_row(
    benchmark: Benchmark, method: str, tasks: list[str], title: str, origin: str = ""
) -> Row:
    score = benchmark.scores.get(method)
    task_scores = score.tasks if score else {}
    cells = {task: build_accuracy_cell(benchmark, task_scores.get(task)) for task in tasks}
    if score and set(task_scores) != set(tasks):
        cells[MEAN] = "other tasks"
    else:
        cells[MEAN] = build_accuracy_cell(benchmark, score)
        if score and score.class_mean is not None:
            cells[CLASS_MEAN] = Number(score.class_mean)
        if method != BASELINE and (gain := benchmark.compute_difference(method, BASELINE)):
            is_stale = benchmark.is_stale(BASELINE)
            cells[GAIN] = "stale baseline" if is_stale else Number.from_difference(gain)
    labels, note = (title, origin or f"ours ({benchmark.name})"), _build_note(benchmark, method)
    return Row(
        cells,
        labels,
        note,
        benchmark.context,
        stale=benchmark.is_stale(method),
        upper_bound=benchmark.get_method(method).is_upper_bound,
        result=(benchmark.name, method) if method in benchmark.plan.methods else None,
    )


def _build_note(benchmark: Benchmark, method: str) -> str:
    score, planned = benchmark.scores.get(method), benchmark.get_method(method)
    if score is None:
        return join_sentences(planned.note)
    reasons = dict.fromkeys(part.unavailable for part in (score, *score.tasks.values()))
    seeds_differ = planned.seeds not in (None, score.seeds)
    return join_sentences(
        STALE_NOTE if benchmark.is_stale(method) else None,
        f"Seeds: {score.seeds} run, {planned.seeds} planned" if seeds_differ else None,
        planned.note,
        *(f"Unavailable: {reason}" for reason in reasons if reason),
    )
