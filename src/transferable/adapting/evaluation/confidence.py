"""The parts of the summary that concern confidence: the estimate, warnings and accepted rows."""

from transferable.adapting.annotation.csv_file import count_rows_per_purpose
from transferable.adapting.evaluation.data import EvaluationData
from transferable.domains import UNKNOWN
from transferable.measures.calibration import RISK_LEVEL, estimate_accuracy
from transferable.utils.formatting import format_count


def format_estimate(data: EvaluationData) -> str:
    estimate, low, high = estimate_accuracy(data.adapted.confidence)
    return f"accuracy of {estimate:.0%}, likely {low:.0%} to {high:.0%}, from the confidence alone"


def describe_expected_effect(data: EvaluationData) -> str | None:
    return {
        "harm": f"adapting has likely done harm: {data.baseline}'s labels are more probable.",
        "unclear": "auto's members disagree too much to tell whether adapting helped or did harm.",
    }.get(data.expected_effect or "")


def describe_unknown_rows(data: EvaluationData) -> str | None:
    """Warn of rows that resemble no source class, unless the model has classes for them."""
    if not data.unknown_fraction or not all(data.source_prior.values()):
        return None
    return (
        f"{data.unknown_fraction:.0%} of the target resembles no source class, and has a low"
        f" confidence. If it has other classes, add --open-set to label those rows {UNKNOWN}."
    )


def format_unknown_count(data: EvaluationData) -> str:
    if UNKNOWN not in data.adapted.classes:
        return ""
    is_unknown = data.predicted_labels == UNKNOWN
    return (
        f"{format_count(int(is_unknown.sum()), 'row')} ({is_unknown.mean():.1%}) labelled {UNKNOWN}"
    )


def format_acceptance(data: EvaluationData) -> str:
    """Describe the rows that `min_accuracy` accepts, or why there are none."""
    rule, accepted, selection = data.adapted.rule, data.adapted.accepted, data.selection
    if accepted is None or rule.min_accuracy is None:
        return ""
    goal, count = f"an accuracy of {100 * rule.min_accuracy:g}%", len(data.check_labels)
    if selection is None:
        return "none, as the check labels do not look like a random sample. Label them in order"
    labels = format_count(count, "check label")
    if selection.threshold is not None:
        return (
            f"{format_count(int(accepted.sum()), 'row')} ({accepted.mean():.1%}) with a confidence"
            f" of at least {selection.threshold:.4f}, where {labels} show {goal} at a confidence"
            f" level of {1 - RISK_LEVEL:.0%}"
        )
    if (required := selection.required_count) is None:
        return f"none, as no threshold has {goal} on {labels}. Teach, or lower --min-accuracy"
    teach_count = max(len(data.training_labels), count_rows_per_purpose(len(accepted)))
    text = f"none, as {labels} cannot show {goal}. "
    text += f"{'About' if count else 'At least'} {required - count:,} more would"
    if required > len(accepted) - teach_count:
        return f"{text}, but the target has too few rows. Lower --min-accuracy"
    if required > len(data.check_rows):
        return f"{text}: run with --check-rows {required}, and label them"
    return f"{text}: label the check rows in to_label.csv"
