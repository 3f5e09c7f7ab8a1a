"""The proxy A-distance of each representation (TAT table 7)."""

from typing import Any

from matplotlib.axes import Axes

from transferable.report.analysis_results import RAW, AnalysisResults
from transferable.report.published import HEADINGS
from transferable.report.rendering.elements import Chart, Element
from transferable.report.rendering.plots import WHISKER_NOTE, draw_grouped_bars, render_panels

CAPTION = (
    "From 0 for like domains to 2 for disjoint ones, on balanced, held-out rows, ± one standard "
    "error over folds. TAT is measured on its generated examples, other methods on their "
    "learned representation."
)
PAPER_NOTE = " The paper does not say how it computed its figures, so compare only their order."


def exhibits(view: AnalysisResults) -> list[Element]:
    published = {
        RAW if label == "ResNet-50" else label.lower(): row
        for label, row in view.read_published_rows(digits=2).items()
    }
    names = list(view.first_task)
    caption = CAPTION + PAPER_NOTE * bool(published)
    rows = []
    for name in names:
        cells = view.get_cells(name, digits=2)
        rows.append(view.build_row([view.get_title(name), "ours"], cells, name))
        if name in published:
            rows.append(published.pop(name))
    title = "Proxy A-distance (TAT table 7)"
    table = view.build_table("a_distance", title, HEADINGS, [*rows, *published.values()], caption)
    if not names:
        return [table]

    def draw(axes: Axes, _: int) -> dict[str, Any]:
        series = {view.get_title(n): [task[n] for task in view.tasks.values()] for n in names}
        axes.set(xlabel="Task", ylabel="Proxy A-distance", ylim=(0, 2.1))
        return draw_grouped_bars(axes, list(view.tasks), series)

    png = render_panels([""], draw, size=(2.6 + 0.7 * len(view.tasks), 2.9))
    return [table, Chart("a_distance", "Proxy A-distance", png, f"Lower is closer. {WHISKER_NOTE}")]
