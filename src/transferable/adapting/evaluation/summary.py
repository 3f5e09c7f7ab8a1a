"""The summary of a run: whether the model is usable, and whether adaptation helped."""

from dataclasses import dataclass

import numpy as np

from transferable.adapting.evaluation import checks, confidence
from transferable.adapting.evaluation.data import BASELINE, MAJORITY, EvaluationData
from transferable.domains import UNKNOWN
from transferable.measures.aggregation import compute_h_score
from transferable.measures.classification import Scores
from transferable.utils.formatting import format_count, format_list

MAX_ITEMS = 3  # Of shifted columns, uncertain rows and ensemble members.
MIN_SHIFT = 0.1  # Columns with a smaller `ColumnShift.distance` are not listed.


@dataclass(frozen=True)
class EvaluationSummary:
    """The evaluation of an adapted model, as in verdict.json. `str` formats it for printing.

    Attributes
    ----------
    headline : str
        The conclusion, with its reason and the recommended action.
    facts : dict of str to str
        The supporting measurements, by name.
    do_not_use : bool
        Whether a check found the model unusable. False does not prove that it is accurate.
    scores : Scores or None
        The metrics on the labelled target rows that were not trained on, if there are any.
    is_representative : bool
        Whether those rows are consistent with a random sample of the target.
    """

    headline: str
    facts: dict[str, str]
    do_not_use: bool = False
    scores: Scores | None = None
    is_representative: bool = False

    def __str__(self) -> str:
        lines = (f"  {name + ':':<15}{fact}" for name, fact in self.facts.items())
        return "\n".join([self.headline, *lines])


def summarise_evaluation(data: EvaluationData) -> EvaluationSummary:
    shifts = [shift for shift in data.column_shifts if shift.distance >= MIN_SHIFT]
    ids, values = data.adapted.ids, data.adapted.confidence
    uncertain = data.find_uncertain_rows(MAX_ITEMS)
    facts = _format_scores(data) | {
        "Estimate": "" if data.is_representative else confidence.format_estimate(data),
        "Accepted": confidence.format_acceptance(data),
        "Unknown": confidence.format_unknown_count(data),
        "Taught": _format_ensemble_weights(data) if data.training_labels else "",
        "Shift": _format_a_distance(data.a_distance) if data.baseline == BASELINE else "",
        "Most shifted": "; ".join(map(str, shifts[:MAX_ITEMS])),
        "Changed": f"{data.is_changed.sum():,} of {format_count(len(ids), 'prediction')}"
        f" ({data.is_changed.mean():.1%}), compared with {data.baseline}",
        "Class balance": _format_class_balance(data),
        "Agreement": _format_agreement(data),
        "Least certain": ", ".join(f"{ids[i]!r:.200} ({values[i]:.2f})" for i in uncertain),
    }
    reasons = list(filter(None, [checks.detect_collapse(data), checks.find_better_baseline(data)]))
    leakage = checks.detect_leakage(data)
    if reasons:
        headline = _format_rejection(data, [leakage, *reasons] if leakage else reasons)
    else:
        headline = _format_headline(data, leakage)
    if data.adapted.rule.min_accuracy and data.adapted.rule.threshold is None:
        headline += " No row is accepted."
    facts = {name: fact for name, fact in facts.items() if fact}
    return EvaluationSummary(headline, facts, bool(reasons), data.scores, data.is_representative)


def _format_rejection(data: EvaluationData, reasons: list[str]) -> str:
    text = f"Do not use this model: {' Also, '.join(reasons)}{checks.suggest_class_weight(data)}"
    if warning := confidence.describe_unknown_rows(data):
        text += f" Also, {warning}"
    if data.training_labels:
        return text
    if data.is_representative and data.name != BASELINE:
        text += f" {_format_effect(data, hint='')}"
    can_use_auto = data.method != "auto" and data.baseline == BASELINE
    method_hint = ", and so may --method auto" if can_use_auto else ""
    return f"{text} Labelling to_label.csv for --known may help{method_hint}."


def _format_headline(data: EvaluationData, leakage: str | None) -> str:
    is_usable = data.is_representative and checks.is_usable(data, data.baseline)
    text = _format_effect(data, f" {checks.format_recommendation(data.baseline)}" * is_usable)
    warnings = [leakage, confidence.describe_unknown_rows(data)]
    if not data.is_representative:
        warnings.append(confidence.describe_expected_effect(data))
    if (scores := data.scores) and data.is_representative and data.is_skewed:
        text += f" Balanced accuracy is {scores.balanced_accuracy:.1%}."
        text += "" if scores.beats_chance() else " That is not clearly better than chance."
        text += checks.suggest_class_weight(data)
    elif scores and data.is_representative:
        low, high = scores.interval
        text += f" Accuracy is {scores.accuracy:.1%} (95% interval {low:.1%} to {high:.1%})."
        comparison = data.compare_with(MAJORITY)
        if not ((comparison.is_significant and comparison.gain > 0) or scores.beats_chance()):
            text += f" That is not clearly better than always predicting {data.majority_class!r}."
    elif warning := checks.detect_single_class_split(data):
        warnings.append(warning)
    elif checks.is_imbalanced(data):
        name, count, _ = checks.get_top_class(data)
        text += f" Check that {count / len(data.labels):.1%} of the rows can really be {name!r}."
    prefix = " Also, ".join(filter(None, warnings))
    return f"Take care: {prefix} {text}" if prefix else text


def _format_effect(data: EvaluationData, hint: str) -> str:
    """Compare the model with its baseline, and append `hint` if it is significantly worse."""
    subject = "Adapting and teaching" if data.training_labels else "Adapting"
    if data.scores and not data.is_representative:
        return (
            "The labelled rows do not look like a random sample, so their accuracy of"
            f" {data.scores.accuracy:.1%} describes only themselves. To evaluate the model, label"
            " the check rows in to_label.csv and add --known."
        )
    if data.name == BASELINE:
        return f"Nothing was adapted: {BASELINE} is trained on the source alone."
    if not data.is_changed.any():
        return f"{subject} changed no prediction."
    if not data.scores:
        return (
            f"{subject} changed {data.is_changed.mean():.1%} of the predictions. Only labels can"
            " show whether it helped: label the check rows in to_label.csv and run again."
        )
    if data.is_skewed:
        return f"{subject} {_format_skewed_effect(data, hint)}"
    comparison = data.compare_with(data.baseline)
    effect = (
        f"{100 * comparison.gain:+.1f} points of accuracy. It corrected"
        f" {format_count(comparison.won, 'error')} and introduced {comparison.lost:,}"
    )
    if not comparison.is_significant:
        return f"{subject} made no clear difference: {effect}, which is not significant."
    if comparison.gain > 0:
        return f"{subject} helped: {effect}."
    return f"{subject} hurt: {effect}.{hint}"


def _format_skewed_effect(data: EvaluationData, hint: str) -> str:
    """Compare by average precision and balanced accuracy, which a rare class affects."""
    scores, baseline = data.scores, data.compute_scores(data.candidates[data.baseline])
    assert scores
    assert baseline
    gain = scores.balanced_accuracy - baseline.balanced_accuracy
    effect = f"{100 * gain:+.1f} points of balanced accuracy"
    if scores.average_precision is None or baseline.average_precision is None:
        return f"changed {data.is_changed.mean():.1%} of the predictions: {effect}."
    gain = scores.average_precision - baseline.average_precision
    effect = f"{100 * gain:+.1f} points of average precision, and {effect}."
    outcomes = {0: f"made no clear difference: {effect}", 1: f"helped: {effect}"}
    return outcomes.get(data.compare_ranking(data.baseline), f"hurt: {effect}{hint}")


def _format_scores(data: EvaluationData) -> dict[str, str]:
    if (scores := data.scores) is None:
        cause = "teach rows are not scored" if data.training_labels else "the target has no labels"
        return {"Accuracy": f"unavailable, as {cause}"}
    accuracies = {data.name: scores.accuracy}
    if data.training_labels and (unsupervised := data.compute_scores(data.candidates[data.method])):
        accuracies[data.method] = unsupervised.accuracy
    for name, labels in data.baseline_labels.items():
        accuracies[name] = float(np.mean(labels == data.true_labels))
    values = ", ".join(f"{name} {accuracy:.1%}" for name, accuracy in accuracies.items())
    low, high = scores.interval
    auc = "" if scores.auc is None else f"; AUC {scores.auc:.3f}"
    if scores.average_precision is not None:
        auc += f"; average precision {scores.average_precision:.3f}"
    if UNKNOWN in data.adapted.classes and (
        h_score := compute_h_score(data.is_correct, data.true_labels)
    ):
        auc += f"; H-score {h_score:.1%}"
    missed = [name for name, score in scores.classes.items() if score.recall == 0]
    recall = f"; recall is 0 for {format_list(missed, 5)}" if missed else ""
    return {
        "Accuracy": f"{values}, on {format_count(len(data.true_labels), 'labelled target row')}",
        "95% interval": f"{low:.1%} to {high:.1%} for {data.name}"
        if data.is_representative
        else "unavailable, as the labelled rows do not look like a random sample",
        "By class": f"balanced accuracy {scores.balanced_accuracy:.1%}{auc}{recall}",
    }


def _format_ensemble_weights(data: EvaluationData) -> str:
    names = sorted(data.weights, key=lambda name: -data.weights[name])[:MAX_ITEMS]
    weights = ", ".join(f"{name} ({data.weights[name]:.0%})" for name in names)
    return f"with {format_count(len(data.training_labels), 'label')}; largest weights: {weights}"


def _format_a_distance(distance: float | None) -> str:
    if distance is None:
        return "unavailable, as a domain has too few rows"
    size = "small" if distance < 0.5 else "moderate" if distance < 1.3 else "large"
    return f"{size}: A-distance {distance:.2f}, where 0 is indistinguishable and 2 is separable"


def _format_class_balance(data: EvaluationData) -> str:
    top_class, count, source_fraction = checks.get_top_class(data)
    predicted, classes = set(data.predicted_labels), data.adapted.classes
    unpredicted = [name for name in classes if name not in predicted]
    return (
        f"{len(predicted):,} of {len(classes):,} classes predicted; most often {top_class!r:.200}"
        f" ({count / len(data.labels):.1%} of the target, {source_fraction:.1%} of the source)"
        + (f"; never {format_list(unpredicted, 5)}" if unpredicted else "")
    )


def _format_agreement(data: EvaluationData) -> str:
    if checks.is_imbalanced(data):
        return "uninformative, as most rows are predicted as one class"
    names = data.members if len(data.members) > 1 else [data.method, data.baseline]
    if len(set(names)) < 2:
        return "unavailable with one method"
    labels = np.array([data.candidates[name].probabilities.argmax(axis=1) for name in names])
    agreement = (labels == labels[0]).all(axis=0).mean()
    members = ", ".join(name.removeprefix(f"{data.method}: ") for name in names)
    return f"{members} give the same label to {agreement:.1%} of the rows"
