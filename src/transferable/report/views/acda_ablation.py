"""ACDA with its parts disabled (ACDA table 4)."""

from transferable.report.analysis_results import AnalysisResults, append_mean
from transferable.report.published import HEADINGS
from transferable.report.rendering.elements import Element

CAPTION = (
    "Target accuracy in percent. A name lists the parts left out: the second round "
    "on confident rows (T), the correlation loss (C) and the final alignment (DA). The row "
    "without adaptation also lacks the discriminator and the centring of each domain."
)


def exhibits(view: AnalysisResults) -> list[Element]:
    published, rows = view.read_published_rows(), []
    for variant in view.first_task:
        cells = append_mean(view.get_cells(variant), published.get(variant))
        rows.append(view.build_row([variant, "ours"], cells, view.method))
        if variant in published:
            rows.append(published.pop(variant))
    title = "ACDA's ablation (ACDA table 4)"
    rows += published.values()
    return [view.build_table("acda_ablation", title, HEADINGS, rows, CAPTION)]
