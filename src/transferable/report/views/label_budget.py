"""Accuracy against the budget of target labels."""

from typing import Any

from matplotlib.axes import Axes

from transferable.measures.aggregation import average_results
from transferable.report.analysis_results import AnalysisResults, append_mean
from transferable.report.rendering.elements import Chart, Element
from transferable.report.rendering.plots import draw_line, get_marker, render_panels

TITLE = "Accuracy against the budget of target labels"
CAPTION = (
    "Target accuracy in percent, on the rows whose labels were not spent. The method is taught with"
    " representative rows. Logistic regression learns from the source and as many random rows, each"
    " side weighing the same, and is the mean of three draws."
)


def exhibits(view: AnalysisResults) -> list[Element]:
    arms = {"taught": f"{view.get_title(view.method)}, taught", "logistic": "Logistic regression"}
    rows = []
    for arm, title in arms.items():
        for budget in view.first_task[arm]:
            cells = view.get_cells(arm, budget)
            method = view.method if arm == "taught" else ""
            rows.append(view.build_row([title, budget], append_mean(cells), method))
    table = view.build_table("label_budget", TITLE, ("Method", "Labels"), rows, CAPTION)
    means = average_results(list(view.tasks.values()))
    if any(None in by_budget.values() for by_budget in means.values()):
        return [table]

    def draw(axes: Axes, _: int) -> dict[str, Any]:
        budgets, lines = list(map(int, means["taught"])), {}
        for index, (arm, title) in enumerate(arms.items()):
            accuracies = list(means[arm].values())
            lines[title] = draw_line(axes, budgets, accuracies, index, marker=get_marker(index))
        axes.set(xlabel="Target labels", ylabel="Accuracy (%)", xticks=budgets)
        return lines

    png = render_panels([""], draw, size=(4.2, 2.9))
    return [table, Chart("label_budget", TITLE, png, "The mean over the tasks.")]
