"""t-SNE views of each representation, and ACDA's confident rows (ACDA figure 6)."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from transferable.report.analysis_results import RAW, AnalysisResults
from transferable.report.rendering.elements import Element
from transferable.report.rendering.plots import draw_scatter, render_panels

# The dark shades of each hue come first, so that a few classes get distinct hues.
CLASS_COLOURS = [
    colormaps[name](i) for s in (0, 1) for name in ("tab20", "tab20b") for i in range(s, 20, 2)
]
PANEL_SIZE = 3.6, 3.4
_NUMBER_STYLE: dict[str, Any] = {"textcoords": "offset points", "fontsize": 6.5}


def exhibits(view: AnalysisResults) -> list[Element]:
    layouts, rounds = [], []
    for task, result in view.details.items():
        layouts += [(f"{task}\n{view.get_title(m)}", result, m) for m in result["layouts"]]
        rounds += [(f"{task}\n{steps} steps", result, steps) for steps in result["confident"]]

    def plot_panels(name: str, title: str, caption: str, panels: list, draw: Callable) -> list:
        def draw_panel(axes: Axes, index: int) -> dict[str, Any]:
            axes.set(xlabel="t-SNE 1", ylabel="t-SNE 2", xticks=[], yticks=[])
            return draw(axes, *panels[index][1:])

        def render_png() -> bytes | None:
            titles = [panel[0] for panel in panels]
            return render_panels(titles, draw_panel, PANEL_SIZE) if titles else None

        return view.build_chart(f"embedding_{name}", title, caption, render_png)

    title, caption = "t-SNE by domain", "A sample of each domain."
    elements = plot_panels("domains", title, caption, layouts, _draw_domains)
    title = "t-SNE by class (ACDA figure 6a)"
    caption = "Colour is the class. Its number, in alphabetical order, marks its source rows."
    elements += plot_panels("classes", title, caption, layouts, _draw_classes)
    title = "Confident rows as ACDA's first round grows longer (ACDA figure 6b)"
    caption = "Drawn on the raw features' layout."
    return elements + plot_panels("confident", title, caption, rounds, _draw_confident_rows)


def _draw_domains(axes: Axes, result: dict[str, Any], method: str) -> dict[str, Any]:
    source, target = np.split(np.array(result["layouts"][method]), [result["source_rows"]])
    return {"Source": draw_scatter(axes, source, 0), "Target": draw_scatter(axes, target, 1)}


def _draw_classes(axes: Axes, result: dict[str, Any], method: str) -> dict[str, Any]:
    points, labels = np.array(result["layouts"][method]), np.array(result["labels"])
    is_source = np.arange(len(points)) < result["source_rows"]
    for index, label in enumerate(np.unique(labels)):
        colour = [CLASS_COLOURS[index % len(CLASS_COLOURS)]]
        source, target = (points[(labels == label) & mask] for mask in (is_source, ~is_source))
        draw_scatter(axes, source, c=colour, marker="o")
        draw_scatter(axes, target, c=colour, marker="x", lw=0.7)
        if len(source):
            axes.annotate(str(index + 1), np.median(source, 0), (3, 3), **_NUMBER_STYLE)
    markers = {"Source": "o", "Target": "x"}
    return {key: draw_scatter(axes, [], c="0.3", marker=m, lw=0.7) for key, m in markers.items()}


def _draw_confident_rows(axes: Axes, result: dict[str, Any], steps: str) -> dict[str, Any]:
    handles = _draw_domains(axes, result, RAW)
    points = np.array(result["layouts"][RAW])[result["source_rows"] :][result["confident"][steps]]
    return handles | {"Confident target": draw_scatter(axes, points, c="black", marker="s")}
