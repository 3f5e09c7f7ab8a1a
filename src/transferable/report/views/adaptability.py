"""The error of the joint classifier, and the spectra of the adapted weights (TAT figure 2)."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from transferable.report.analysis_results import AnalysisResults, to_cell
from transferable.report.rendering.elements import Chart, Element
from transferable.report.rendering.plots import (
    WHISKER_NOTE,
    assign_styles,
    draw_grouped_bars,
    draw_line,
    render_panels,
)

PARTS = {"source": "Source error", "target": "Target error", "lambda": "Lambda"}
CAPTION = (
    "Held-out error of one classifier trained with the labels of both domains, ± one standard "
    "error over folds. Lambda is the sum; lower is more adaptable. The source error is taken on "
    "rows that no representation was trained on."
)


def exhibits(view: AnalysisResults) -> list[Element]:
    rows = []
    for task, result in view.tasks.items():
        for name, errors in result["errors"].items():
            cells = {title: to_cell(errors and errors[part], 3) for part, title in PARTS.items()}
            rows.append(view.build_row([task, view.get_title(name)], cells, name))
    title, headings = "Adaptability", ("Task", "Representation")
    elements: list[Element] = [view.build_table("adaptability", title, headings, rows, CAPTION)]
    errors = {t: r["errors"] for t, r in view.tasks.items() if all(r["errors"].values())}
    if errors:
        title, png = "Error of the joint hypothesis (TAT figure 2b)", _plot_errors(view, errors)
        elements.append(Chart("adaptability", title, png, f"Lower is better. {WHISKER_NOTE}"))
    if spectra := {t: r["spectra"] for t, r in view.tasks.items() if r["spectra"]}:
        title = "Singular values of the adapted weights (TAT figure 2c)"
        caption = "A flatter curve is a less distorted representation."
        elements.append(Chart("singular_values", title, _plot_spectra(view, spectra), caption))
    return elements


def _plot_errors(view: AnalysisResults, tasks: dict[str, Any]) -> bytes:
    def draw(axes: Axes, index: int) -> dict[str, Any]:
        errors = list(tasks.values())[index]
        series = {view.get_title(name): [errors[name][part] for part in PARTS] for name in errors}
        axes.set_ylabel("Held-out error rate")
        return draw_grouped_bars(axes, list(PARTS.values()), series)

    return render_panels(list(tasks), draw)


def _plot_spectra(view: AnalysisResults, tasks: dict[str, Any]) -> bytes:
    def draw(axes: Axes, index: int) -> dict[str, Any]:
        axes.set(xlabel="Rank", ylabel="Singular value / mean")
        axes.locator_params("x", integer=True)
        spectra = {view.get_title(name): x for name, x in list(tasks.values())[index].items()}
        return {
            title: draw_line(axes, np.arange(len(spectra[title])) + 1, spectra[title], series)
            for title, series in assign_styles(spectra).items()
        }

    return render_panels(list(tasks), draw)
