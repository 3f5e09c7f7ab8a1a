"""Accuracy with the hyperparameters that each validator, or an oracle, selects."""

from typing import Any

from transferable.report.analysis_results import AnalysisResults, append_mean, to_cell
from transferable.report.rendering.elements import Cell, Element, Table

RULES = {
    "reverse_validation": "Reverse validation",
    "source_accuracy": "Source accuracy",
    "bnm": "BNM",
    "class_ami": "Class-AMI",
}
ORACLE = "Oracle (uses target labels)"


def exhibits(view: AnalysisResults) -> list[Element]:
    return [*(_build_rule_table(view, rule) for rule in RULES), _build_trial_table(view)]


def _build_rule_table(view: AnalysisResults, rule: str) -> Table:
    rows = []
    for method in view.first_task:
        for selector, title in (rule, RULES[rule]), ("oracle", ORACLE):
            cells = {task: _average_accuracy(view, task, method, selector) for task in view.tasks}
            cells = append_mean(cells) if len(cells) > 1 else cells
            rows.append(view.build_row([view.get_title(method), title], cells, method))
    trials = len(next(iter(view.first_task.values()))["candidates"])
    caption = (
        f"Target accuracy in percent of the settings chosen among {trials} trials of each method. "
        "The oracle shows what target labels would have chosen; no other table uses it."
    )
    title = f"Settings chosen without target labels: {RULES[rule]}"
    return view.build_table(f"selection_{rule}", title, ("Method", "Chosen by"), rows, caption)


def _average_accuracy(view: AnalysisResults, task: str, method: str, rule: str) -> Cell:
    """Return the mean accuracy of the candidates that `rule` selects, separately for each seed."""
    accuracies = []
    for tasks in view.seeds:
        search = tasks[task][method]
        if search["chosen"][rule] is None:
            return "unavailable" if rule == "oracle" else "all collapsed"
        accuracies.append(search["candidates"][search["chosen"][rule]]["accuracy"])
    return to_cell(None if None in accuracies else sum(accuracies) / len(accuracies))


def _build_trial_table(view: AnalysisResults) -> Table:
    rows = [
        view.build_row([task, view.get_title(method), trial["settings"]], _to_cells(trial), method)
        for task, searches in view.tasks.items()
        for method, search in searches.items()
        for trial in search["candidates"]
    ]
    caption = "Higher is better in every column. No rule chooses a collapsed model."
    headings = "Task", "Method", "Settings"
    return view.build_table("selection_grid", "Every trial of the search", headings, rows, caption)


def _to_cells(trial: dict[str, Any]) -> dict[str, Cell]:
    scores = trial["scores"]
    cells = {RULES[rule]: to_cell(scores[rule], 3) if scores else "collapsed" for rule in RULES}
    return cells | {"Target accuracy": to_cell(trial["accuracy"])}
