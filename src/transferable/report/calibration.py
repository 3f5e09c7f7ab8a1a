"""The analysis `calibration` over all benchmarks, with development tasks separated."""

from collections.abc import Iterable
from statistics import fmean
from typing import Any

from transferable.measures.aggregation import average_results
from transferable.report.rendering.elements import Cell, Element, Number, Row, Table
from transferable.report.results import STALE_NOTE, Benchmark
from transferable.report.suite import HARM_THRESHOLD, PARTS

KIND = "calibration"
MIN_CONFIDENT_ACCURACY = 90


def build_calibration_summary(benchmarks: Iterable[Benchmark]) -> list[Element]:
    members = [benchmark for benchmark in benchmarks if benchmark.analyses.get(KIND)]
    columns = {}
    for part, is_development in PARTS.items():
        tasks = [
            task
            for benchmark in members
            for name, task in average_results([r.tasks for r in benchmark.analyses[KIND]]).items()
            if (name in benchmark.plan.development) == is_development
            and task["accuracy"] is not None
        ]
        if tasks:
            columns[part] = _summarise_tasks(tasks)
    if not columns:
        return []
    note = STALE_NOTE if any(benchmark.is_stale(KIND) for benchmark in members) else ""
    names = next(iter(columns.values()))
    rows = [Row({part: cells[n] for part, cells in columns.items()}, (n,), note) for n in names]
    caption = (
        f"auto without target labels, on {', '.join(benchmark.name for benchmark in members)}."
        f" A task is harmed if auto is over {HARM_THRESHOLD} points below source_only."
    )
    return [
        Table(KIND, "Confidence without target labels", ("Measure",), [*columns], rows, caption)
    ]


def _summarise_tasks(tasks: list[dict[str, Any]]) -> dict[str, Cell]:
    def format_fraction(flags: list[bool]) -> str:
        return f"{sum(flags)} of {len(flags)}"

    confident = [x for task in tasks if (x := task["confident_accuracy"]) is not None]
    warnings = [(task["gain"] < -HARM_THRESHOLD, task["warned"] > 0) for task in tasks]
    return {
        "Calibration error (points)": Number(fmean(task["calibration_error"] for task in tasks)),
        f"Tasks whose rows at 0.95 or more are {MIN_CONFIDENT_ACCURACY}% correct": format_fraction(
            [accuracy >= MIN_CONFIDENT_ACCURACY for accuracy in confident]
        ),
        "Error of the estimate (points)": Number(
            fmean(abs(t["estimate"] - t["accuracy"]) for t in tasks)
        ),
        "Tasks within its range": format_fraction([task["in_range"] > 0 for task in tasks]),
        "Warnings on harmed tasks": format_fraction([w for is_harmed, w in warnings if is_harmed]),
        "Warnings on the others": format_fraction(
            [w for is_harmed, w in warnings if not is_harmed]
        ),
        "Runs of --min-accuracy that accept rows (%)": Number(
            fmean(t["runs_accepting"] for t in tasks)
        ),
        "Runs that miss the requested accuracy (%)": Number(
            fmean(t["runs_missing"] for t in tasks)
        ),
    }
