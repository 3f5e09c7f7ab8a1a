"""Each method's gain over a baseline on groups of benchmarks, with development tasks separated."""

from itertools import chain, product
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from transferable.measures.aggregation import compute_mean_ranks
from transferable.report.accuracy import RANK, collect_latex_titles
from transferable.report.records import SuiteConfig
from transferable.report.rendering import elements
from transferable.report.rendering.elements import Cell, Chart, Element, Number, Row, Table
from transferable.report.rendering.plots import assign_styles, get_colour, get_marker, render_panels
from transferable.report.results import STALE_NOTE, Benchmark

HARM_THRESHOLD = 3  # A task counts as harmed if its accuracy falls by more percentage points.
ACCURACY, GAIN, WORST, HARMED = "Accuracy", "Mean gain", "Worst gain", "Tasks harmed"
COLUMNS = ["Tasks", ACCURACY, GAIN, WORST, HARMED, RANK]
PARTS = {"Other tasks": False, "Development tasks": True}

Accuracies = dict[tuple[str, str], np.ndarray]  # Methods x tasks, by part and group.


def build_suite(name: str, config: SuiteConfig, benchmarks: dict[str, Benchmark]) -> list[Element]:
    methods, members = config.methods, [benchmarks[b] for b in chain(*config.groups.values())]
    complete = {b.name: b for b in members if all(b.get_accuracies(m) is not None for m in methods)}
    groups = config.groups | ({"All": [b.name for b in members]} if len(config.groups) > 1 else {})
    accuracies: Accuracies = {}
    for part, group in product(PARTS, groups):
        task_rows = [
            [benchmark.scores[method].tasks[task].value for method in methods]
            for benchmark in filter(None, map(complete.get, groups[group]))
            for task in benchmark.scored_tasks
            if (task in benchmark.plan.development) == PARTS[part]
        ]
        if task_rows:
            accuracies[part, group] = np.array(task_rows).T
    first = next(iter(complete.values()), None)
    titles = [first.get_method(method).title if first else method for method in methods]
    stale = [any(b.is_stale(method) for b in complete.values()) for method in methods]
    rows = [row for key in accuracies for row in _build_rows(key, accuracies[key], titles, stale)]
    caption = (
        "Accuracy is in percent, and every task weighs the same. A gain is the difference from "
        f"{methods[0]} on a task, and a task is harmed if that is below -{HARM_THRESHOLD} points. "
        "Defaults were chosen on the development tasks, so those figures are optimistic."
    )
    if excluded := [benchmark.name for benchmark in members if benchmark.name not in complete]:
        caption += f" Excluded until every method has been run: {', '.join(excluded)}."
    headings, latex = ("Part", "Data", "Method"), collect_latex_titles(*members)
    table = Table(name, config.title, headings, COLUMNS, rows, caption, latex)
    if not rows:
        return [table]
    legend = "A marker is the mean gain, and its line extends to the worst task's gain."
    plotted = [group for group in groups if any((part, group) in accuracies for part in PARTS)]
    return [table, Chart(name, config.title, _plot_gains(accuracies, plotted, titles), legend)]


def _build_rows(key: tuple, table: np.ndarray, titles: list[str], stale: list[bool]) -> list[Row]:
    rows, ranks = [], compute_mean_ranks(table)
    for title, accuracies, rank, is_stale in zip(titles, table, ranks, stale, strict=True):
        gains = accuracies - table[0]
        cells: dict[str, Cell] = {
            "Tasks": Number(len(accuracies), digits=0),
            ACCURACY: Number(accuracies.mean()),
            GAIN: Number(gains.mean()),
            WORST: Number(gains.min()),
            HARMED: Number((gains < -HARM_THRESHOLD).sum(), digits=0),
            RANK: Number(rank),
        }
        rows.append(Row(cells, (*key, title), STALE_NOTE if is_stale else "", stale=is_stale))
    return elements.mark_best_in_columns(rows, highest=[ACCURACY, GAIN], lowest=[RANK])


def _plot_gains(accuracies: Accuracies, groups: list[str], titles: list[str]) -> bytes:
    parts = list(dict.fromkeys(part for part, _ in accuracies))

    def draw_panel(axes: Axes, panel: int) -> dict[str, Any]:
        handles, styles = {}, assign_styles(titles)
        for (part, group), table in accuracies.items():
            for index, gains in enumerate(table[1:] - table[0] if part == parts[panel] else []):
                x = groups.index(group) + 0.8 * ((index + 0.5) / (len(table) - 1) - 0.5)
                series = styles[titles[index + 1]]
                axes.vlines(x, gains.min(), gains.mean(), get_colour(series), lw=1)
                style: Any = {"c": get_colour(series), "marker": get_marker(series), "zorder": 3}
                handles[titles[index + 1]] = axes.scatter(x, gains.mean(), **style)
        axes.axhline(0, color="0.3", lw=0.8)
        axes.set_xticks(range(len(groups)), groups)
        axes.set(xlim=(-0.5, len(groups) - 0.5), ylabel=f"Gain over {titles[0]} (points)")
        return handles

    return render_panels(parts, draw_panel, size=(1.6 + 0.8 * len(groups), 3.4))
