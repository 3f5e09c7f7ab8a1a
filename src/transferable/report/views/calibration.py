"""The quality of `auto`'s confidence on each task."""

from transferable.report.analysis_results import AnalysisResults
from transferable.report.rendering.elements import Element

TITLE = "Confidence without target labels"
CAPTION = (
    "In percent. The estimate is the mean confidence, and the calibration error uses ten bins of"
    " equal row count. A run of --min-accuracy is a random draw of check rows with a request of 80,"
    " 90 or 95%, and it misses if its accepted rows are less accurate."
)
ROWS = {
    "accuracy": "Accuracy",
    "estimate": "Estimate",
    "calibration_error": "Calibration error",
    "confident_rows": "Rows at 0.95 or more",
    "confident_accuracy": "Their accuracy",
    "runs_accepting": "Runs that accept rows",
    "runs_missing": "Runs that miss",
}


def exhibits(view: AnalysisResults) -> list[Element]:
    rows = []
    for key, title in ROWS.items():
        cells = view.get_cells(key)
        if key == "confident_accuracy":
            cells |= {task: "no rows" for task, x in view.tasks.items() if x["confident_rows"] == 0}
        rows.append(view.build_row([title], cells))
    return [view.build_table("calibration", TITLE, ("Quantity",), rows, CAPTION)]
