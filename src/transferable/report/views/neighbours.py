"""Nearest-neighbour accuracy within each domain (ACDA table 6)."""

from transferable.report.analysis_results import AnalysisResults, to_cell
from transferable.report.rendering.elements import Element

CAPTION = (
    "Percent of each domain's rows whose class is that of their nearest neighbour by cosine, or "
    "the commonest class among their nearest few."
)
NEAREST = "Nearest"


def exhibits(view: AnalysisResults) -> list[Element]:
    rows = []
    for count in view.first_task:
        label = NEAREST if count == "1" else f"Vote of {count}"
        rows.append(view.build_row([label, "ours"], view.get_cells(count)))
    if paper := view.paper_table:
        dataset = view.benchmark.plan.dataset
        records = [r for r in paper.read_records(view.published) if r["dataset"] == dataset]
        cells = {record["domain"]: to_cell(float(record["accuracy"])) for record in records}
        rows.insert(1, paper.build_row(NEAREST, cells))
    title = "Neighbour accuracy (ACDA table 6)"
    return [view.build_table("neighbours", title, ("Neighbours", "Result"), rows, CAPTION)]
