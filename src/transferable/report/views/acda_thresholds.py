"""Selected rows and errors at each of ACDA's thresholds (ACDA table 5, figures 4 and 5)."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from transferable.report.analysis_results import AnalysisResults, append_mean
from transferable.report.rendering.elements import Chart, Element, Gallery, Row
from transferable.report.rendering.plots import draw_line, get_marker, render_panels
from transferable.report.rendering.thumbnails import encode_thumbnail

HEADINGS = "Threshold", "Result"
CAPTION = (
    "Target rows whose probability after the first round reaches the threshold. No "
    "probability reaches 1, so the second round then learns from the source alone."
)


def exhibits(view: AnalysisResults) -> list[Element]:
    thresholds = list(view.first_task.get("thresholds", []))

    def build_row(threshold: str, quantity: str, digits: int = 0) -> Row:
        cells = view.get_cells("thresholds", threshold, quantity, digits=digits)
        cells = append_mean(cells) if digits else cells
        return view.build_row([threshold, "ours"], cells, view.method)

    rows = [view.build_row(["all", "ours"], view.get_cells("rows", digits=0))] if view.tasks else []
    rows += [build_row(threshold, "selected") for threshold in thresholds]
    rows += view.read_published_rows(digits=0).values()
    rows.sort(key=lambda row: float(row.labels[0].replace("all", "0")))
    title = "Confident target rows (ACDA table 5)"
    elements: list[Element] = [view.build_table("confident_counts", title, HEADINGS, rows, CAPTION)]
    if not view.tasks:
        return elements
    for name, title, quantity, digits in (
        ("confident_mistakes", "Confident target rows with a wrong label", "wrong", 0),
        ("threshold_accuracy", "Target accuracy at each threshold, in percent", "accuracy", 1),
    ):
        rows = [build_row(threshold, quantity, digits) for threshold in thresholds]
        elements.append(view.build_table(name, title, HEADINGS, rows, ""))
    return elements + _plot_error_curves(view, thresholds) + _build_mistake_gallery(view)


def _plot_error_curves(view: AnalysisResults, thresholds: list[str]) -> list[Element]:
    errors = {}
    for task, result in view.tasks.items():
        accuracies = [point["accuracy"] for point in result["thresholds"].values()]
        if None not in accuracies:
            errors[task] = 100 - np.array(accuracies)

    def draw(axes: Axes, _: int) -> dict[str, Any]:
        axes.set(xlabel="Confidence threshold", ylabel="Target error (%)")
        handles = {
            task: draw_line(axes, thresholds, curve, i, marker=get_marker(i), ms=5, lw=1)
            for i, (task, curve) in enumerate(errors.items())
        }
        mean = np.mean(list(errors.values()), axis=0)
        return handles | {"Mean": axes.plot(thresholds, mean, color="black", lw=2.5)[0]}

    title = "Error at each threshold (ACDA figure 5)"
    return [Chart("thresholds", title, render_panels([""], draw, (5.4, 3.6)))] if errors else []


def _build_mistake_gallery(view: AnalysisResults) -> list[Element]:
    targets, items = {task.name: task.target for task in view.benchmark.plan.tasks}, []
    for task, mistakes in view.details.items():
        for mistake in mistakes:
            image = view.benchmark.find_image(targets.get(task, ""), mistake["id"])
            items.append({"task": task, "thumbnail": image and encode_thumbnail(image), **mistake})
    title = "The most confident mistakes of the first round (ACDA figure 4)"
    caption = "Any threshold below its probability lets a row train the second round."
    return [Gallery("mistakes", title, items, caption)] if items else []
