"""Checks that detect an unusable model. Each returns its reason, or None."""

import shlex
from collections import Counter
from dataclasses import replace

import numpy as np
import scipy

from transferable.adapting.evaluation.data import (
    BASELINE,
    LABELS_ALONE,
    MAJORITY,
    SAVED_MODEL,
    EvaluationData,
)
from transferable.measures.aggregation import compute_balanced_accuracy
from transferable.measures.classification import compute_confidence_interval
from transferable.utils.formatting import format_list

# Predictions are imbalanced if the count of rows outside their most frequent class is at most
# COLLAPSE_RATIO times the expected count, and significantly below it in a binomial test.
COLLAPSE_RATIO, SIGNIFICANCE_LEVEL = 0.4, 0.01
# A class with this fraction of the source cannot be distinguished from the whole source.
MAJORITY_CLASS_FRACTION = 0.9
MIN_ACCURACY_DIFFERENCE = 0.02  # A baseline's smaller advantage is ignored, even if significant.
MAX_LEAKAGE_ACCURACY = 0.95  # A higher accuracy on target labels refutes label leakage.


def get_top_class(data: EvaluationData) -> tuple[str, int, float]:
    """Return the most predicted class, its row count, and its fraction of the source."""
    ((name, count),) = Counter(data.predicted_labels).most_common(1)
    return name, count, data.source_prior[name]


def is_imbalanced(data: EvaluationData) -> bool:
    _, count, source_fraction = get_top_class(data)
    if not source_fraction:  # Nothing limits the frequency of a class without source rows.
        return False
    return _is_below_expected(count, len(data.predicted_labels), 1 - source_fraction)


def detect_collapse(data: EvaluationData) -> str | None:
    """Detect imbalanced predictions that the labels or the target's features contradict."""
    (name, count, source_fraction), row_count = get_top_class(data), len(data.predicted_labels)
    other_fraction = 1 - count / row_count
    prefix = f"the predictions have collapsed. {count / row_count:.1%} of them are {name!r:.200}"
    is_other = [label != name for label in data.true_labels] if data.is_representative else []
    if is_other:
        true_fraction = float(np.mean(is_other))
        low, _ = compute_confidence_interval(sum(is_other), len(is_other))
        if _is_below_expected(count, row_count, true_fraction) and other_fraction < low:
            return f"{prefix}, which only {1 - true_fraction:.1%} of the labelled rows have."
    # Training rows are not a random sample, so they can only refute a collapse.
    is_other += [label != name for label in data.training_labels.values()]
    if len(is_other) == row_count or not is_imbalanced(data):
        return None
    if is_other:
        _, high = compute_confidence_interval(sum(is_other), len(is_other))
        if high <= max(COLLAPSE_RATIO * (1 - source_fraction), other_fraction / COLLAPSE_RATIO):
            return None
    prefix += f", which is {source_fraction:.1%} of the source"
    if source_fraction >= MAJORITY_CLASS_FRACTION:
        return f"{prefix}, so no other class is ever predicted." if count == row_count else None
    return None if data.is_like_top_class else f"{prefix}, and the rows do not resemble it."


def detect_single_class_split(data: EvaluationData) -> str | None:
    """Detect a single-class target that adaptation has distributed over several classes."""
    if data.training_labels or not data.is_like_baseline_class:
        return None
    ((name, count),) = Counter(data.candidates[BASELINE].labels).most_common(1)
    is_other = data.predicted_labels != name
    if not _is_below_expected(count, len(is_other), float(is_other.mean())):
        return None
    return (
        f"{BASELINE} predicts {name!r:.200} for {count / len(is_other):.1%} of the rows, and they"
        f" resemble that class, but this model predicts it for only {1 - is_other.mean():.1%}."
        f" If the target is mostly that class, use --method {BASELINE}."
    )


def detect_leakage(data: EvaluationData) -> str | None:
    """Name the `leaking_columns`, unless target labels show that the model is accurate."""
    accuracy = data.scores.balanced_accuracy if data.scores and data.is_representative else 0
    if not (names := data.leaking_columns) or accuracy > MAX_LEAKAGE_ACCURACY:
        return None
    subject = f"{'each of ' if names[1:] else ''}{format_list(names)}"
    options = " ".join(f"--ignore {shlex.quote(name)}" for name in names[:20])
    return (
        f"{subject} alone predicts the source's labels, but disagrees with the other columns in the"
        f" target. If it is recorded after the outcome (label leakage), add {options}."
    )


def find_better_baseline(data: EvaluationData) -> str | None:
    """Find a usable baseline that is significantly better, and has no lower balanced accuracy.

    The measure is accuracy or, if one of two classes is rare, its average precision.
    """
    if not ((scores := data.scores) and data.is_representative):
        return None
    is_ranked, margins = data.is_skewed and scores.average_precision is not None, {}
    for name, labels in data.baseline_labels.items():
        balanced = compute_balanced_accuracy(labels == data.true_labels, data.true_labels)
        if name == MAJORITY:
            is_exempt = data.is_skewed or scores.beats_chance()
        else:
            is_exempt = scores.balanced_accuracy > balanced or not is_usable(data, name)
        if is_exempt:
            continue
        if is_ranked and (other := data.compute_scores(data.candidates[name])):
            margin = (other.average_precision or 0) - (scores.average_precision or 0)
            is_significant = data.compare_ranking(name) < 0
        else:
            result = data.compare_with(name)
            margin, is_significant = -result.gain, result.is_significant
        if is_significant and margin >= MIN_ACCURACY_DIFFERENCE:
            margins[name] = margin
    if not margins:
        return None
    best = max(margins, key=lambda name: (name not in (MAJORITY, LABELS_ALONE), margins[name]))
    value = (scores.average_precision or 0) if is_ranked else scores.accuracy
    values = (
        f"{'an average precision of ' * is_ranked}{value + margins[best]:.1%} against {value:.1%}"
    )
    if best == MAJORITY:
        return f"always predicting {data.majority_class!r:.200} is clearly better, with {values}."
    return f"{best} is clearly better, with {values}. {format_recommendation(best)}"


def is_usable(data: EvaluationData, baseline: str) -> bool:
    """Return whether `baseline` passes the checks that would reject it as the final model."""
    other = replace(data, adapted=data.candidates[baseline], baselines=[], is_like_top_class=True)
    return not (detect_collapse(other) or find_better_baseline(other))


def format_recommendation(name: str) -> str:
    hints = {
        SAVED_MODEL: "Keep using the saved model.",
        LABELS_ALONE: "The source is misleading here, so label more rows to teach.",
    }
    return hints.get(name, f"Use --method {name}.")


def suggest_class_weight(data: EvaluationData) -> str:
    """Return advice on the rarest class of a skewed source, unless class weights are set."""
    prior = {name: fraction for name, fraction in data.source_prior.items() if fraction}
    if not data.is_skewed or data.adapted.rule.class_weights:
        return ""
    name = min(prior, key=prior.__getitem__)
    option = shlex.quote(f"{name}={max(prior.values()) / prior[name]:.0f}")
    return f" To find more rows of the rare class, add --class-weight {option}."


def _is_below_expected(top_count: int, row_count: int, expected_fraction: float) -> bool:
    """Test whether the rows outside the top class are far fewer than `expected_fraction`."""
    count = row_count - top_count
    p_value = scipy.stats.binom.cdf(count, row_count, expected_fraction)
    max_count = COLLAPSE_RATIO * expected_fraction * row_count
    return bool(count <= max_count and p_value < SIGNIFICANCE_LEVEL)
