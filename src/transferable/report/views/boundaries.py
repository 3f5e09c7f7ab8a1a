"""Decision boundaries and generated examples in the plane (TAT figure 4)."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from transferable.report.analysis_results import AnalysisResults
from transferable.report.rendering.elements import Element
from transferable.report.rendering.plots import draw_scatter, render_panels

CAPTION = "Titles give the target accuracy. Generated examples are drawn over the faded rows."


def exhibits(view: AnalysisResults) -> list[Element]:
    panels = []
    for task, result in view.details.items():
        for name, model in result["methods"].items():
            accuracy = "" if model["accuracy"] is None else f", {model['accuracy']:.1f}%"
            title = f"{task}\n{view.get_title(name)}"
            panels.append((title + accuracy, result, model, _draw_boundary))
            if model["examples"]:
                panels.append((f"{title}, generated examples", result, model, _draw_examples))

    def draw(axes: Axes, index: int) -> dict[str, Any]:
        _, result, model, draw_panel = panels[index]
        axes.set(xlabel="Feature 1", ylabel="Feature 2")
        return draw_panel(axes, result, model)

    render = partial(render_panels, [panel[0] for panel in panels], draw, size=(3.3, 3.1))
    return view.build_chart("boundaries", "Decision boundaries (TAT figure 4)", CAPTION, render)


def _draw_domains(axes: Axes, result: dict[str, Any], alpha: float) -> dict[str, Any]:
    source, labels = np.array(result["source"]), np.array(result["labels"])
    handles = {
        f"Source, class {label}": draw_scatter(axes, source[labels == label], i, alpha=alpha)
        for i, label in enumerate(np.unique(labels))
    }
    target = draw_scatter(axes, result["target"], c="0.4", marker="+", lw=0.6, alpha=alpha)
    return handles | {"Target": target}


def _draw_boundary(axes: Axes, result: dict[str, Any], model: dict[str, Any]) -> dict[str, Any]:
    probabilities = np.array(model["probabilities"])
    for index in np.unique(probabilities.argmax(axis=2)):
        margin = probabilities[..., index] - np.delete(probabilities, index, axis=2).max(axis=2)
        if margin.min() < 0 < margin.max():
            axes.contour(*result["axes"], margin, [0], colors="black", linewidths=1.4)
    return _draw_domains(axes, result, 0.9) | {"Decision boundary": Line2D([], [], color="black")}


def _draw_examples(axes: Axes, result: dict[str, Any], model: dict[str, Any]) -> dict[str, Any]:
    _draw_domains(axes, result, 0.25)
    source, target = model["examples"]
    return {
        "Generated from source": draw_scatter(axes, source, s=6, c="black"),
        "Generated from target": draw_scatter(axes, target, 2, marker="x", lw=0.7),
    }
