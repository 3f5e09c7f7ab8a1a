"""The inputs of the evaluation. Target labels for scoring are first read here, after training."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from transferable.adapting.decision import DecisionRule
from transferable.adapting.evaluation.column_statistics import ColumnShift
from transferable.adapting.predictions import Predictions
from transferable.domains import UNKNOWN, UNLABELLED
from transferable.measures.calibration import ThresholdSelection, select_threshold
from transferable.measures.classification import (
    Comparison,
    Scores,
    compare_average_precision,
    is_random_sample,
)

BASELINE = "source_only"
SAVED_MODEL = "the saved model"  # The baseline in adaptation without a source.
MAJORITY = "the majority class"
LABELS_ALONE = "the teach labels alone"  # Logistic regression on them, without the source.
SKEWED_CLASS_FRACTION = 0.8  # With a class this frequent in the source, accuracy is misleading.


@dataclass(frozen=True)
class EvaluationData:
    """The predictions of every fitted classifier for the target, with all available labels."""

    method: str
    adapted: Predictions  # Of the final model.
    candidates: dict[str, Predictions]  # Of `method` without target labels, `members`, `baselines`.
    members: list[str]  # The method's ensemble members, if any.
    baselines: list[str]  # The first is `BASELINE` or `SAVED_MODEL`.
    source_prior: dict[str, float]  # Each class's fraction of the source.
    target_labels: list[str]
    # The `--known` labels with the purposes `teach` and `check`, by row index.
    training_labels: dict[int, str] = field(default_factory=dict)
    check_labels: dict[int, str] = field(default_factory=dict)
    check_rows: list[int] = field(default_factory=list)  # In to_label.csv, labelled or not.
    weights: dict[str, float] = field(default_factory=dict)  # In the semi-supervised ensemble.
    a_distance: float | None = None  # None if a domain has too few rows.
    column_shifts: list[ColumnShift] = field(default_factory=list)
    leaking_columns: list[str] = field(default_factory=list)
    # Whether the target resembles the most predicted class of the final model, and of `baseline`.
    is_like_top_class: bool = False
    is_like_baseline_class: bool = False
    expected_effect: str | None = None  # The result of `predict_effect` against `baseline`.
    unknown_fraction: float = 0  # Of the rows adapted to, those that resemble no source class.
    selection: ThresholdSelection | None = None  # For `min_accuracy`, if the checks are random.

    def with_rule(self, rule: DecisionRule) -> EvaluationData:
        """Apply `rule` to every classifier, with the threshold that the check labels support."""
        candidates = {name: replace(p, rule=rule) for name, p in self.candidates.items()}
        data = replace(self, adapted=replace(self.adapted, rule=rule), candidates=candidates)
        is_check = np.isin(np.arange(len(self.target_labels)), list(self.check_labels))
        if rule.min_accuracy is None or not data._is_random_sample(is_check):
            return data
        is_correct = (data.predicted_labels == data.labels)[is_check]
        selection = select_threshold(
            data.adapted.confidence[is_check], is_correct, rule.min_accuracy
        )
        adapted = replace(data.adapted, rule=replace(rule, threshold=selection.threshold))
        return replace(data, adapted=adapted, selection=selection)

    @property
    def is_skewed(self) -> bool:
        return max(self.source_prior.values()) >= SKEWED_CLASS_FRACTION

    @property
    def baseline(self) -> str:
        """The name of the classifier without adaptation."""
        return self.baselines[0]

    @property
    def name(self) -> str:
        """The display name of the final model."""
        return f"taught {self.method}" if self.training_labels else self.method

    @cached_property
    def predicted_labels(self) -> np.ndarray:
        return np.array(self.adapted.labels, object)

    @cached_property
    def is_changed(self) -> np.ndarray:
        """A mask of the rows whose prediction differs from that of `baseline`."""
        return self.predicted_labels != np.array(self.candidates[self.baseline].labels, object)

    @cached_property
    def labels(self) -> np.ndarray:
        """Each row's label for scoring. Training rows are unlabelled."""
        labels = np.array(self.target_labels, object)
        labels[list(self.check_labels)] = list(self.check_labels.values())
        labels[list(self.training_labels)] = UNLABELLED
        if UNKNOWN in (classes := {*self.adapted.classes, UNLABELLED}):
            labels[[label not in classes for label in labels]] = UNKNOWN
        return labels

    @cached_property
    def is_scored(self) -> np.ndarray:
        """A mask of the labelled rows, or only of the check rows if the others are biased."""
        is_labelled = self.labels != UNLABELLED
        if self.check_labels and not self._is_random_sample(is_labelled):
            return np.isin(np.arange(len(is_labelled)), list(self.check_labels))
        return is_labelled

    @cached_property
    def is_representative(self) -> bool:
        """Whether there are scored rows, and they are consistent with a random sample."""
        return bool(self.is_scored.any()) and self._is_random_sample(self.is_scored)

    @cached_property
    def true_labels(self) -> np.ndarray:
        return self.labels[self.is_scored]

    @cached_property
    def scores(self) -> Scores | None:
        return self.compute_scores(self.adapted)

    def compute_scores(self, predictions: Predictions) -> Scores | None:
        if not len(self.true_labels):
            return None
        probabilities = predictions.probabilities[self.is_scored]
        classes = predictions.classes
        weights = predictions.rule.get_weights(classes)
        return Scores.from_probabilities(self.true_labels, probabilities, classes, weights)

    @cached_property
    def majority_class(self) -> str:
        """The most frequent label of the scored rows."""
        return Counter(self.true_labels).most_common(1)[0][0]

    @cached_property
    def baseline_labels(self) -> dict[str, np.ndarray]:
        """The predictions of each baseline, including `MAJORITY`, for the scored rows."""
        names = [name for name in self.baselines if name != self.name]
        labels = {n: np.array(self.candidates[n].labels, object)[self.is_scored] for n in names}
        return labels | {MAJORITY: np.full(len(self.true_labels), self.majority_class, object)}

    def compare_with(self, baseline: str) -> Comparison:
        labels = self.predicted_labels[self.is_scored], self.baseline_labels[baseline]
        return Comparison.from_correctness(*(column == self.true_labels for column in labels))

    def compare_ranking(self, baseline: str) -> int:
        """Return 1 or -1 if the model ranks the rarer class better or worse, and otherwise 0."""
        both = (p.probabilities[self.is_scored] for p in (self.adapted, self.candidates[baseline]))
        return compare_average_precision(
            self.true_labels, next(both), next(both), self.adapted.classes
        )

    @property
    def is_correct(self) -> np.ndarray:
        """A mask of the correct predictions among the scored rows."""
        return self.predicted_labels[self.is_scored] == self.true_labels

    def find_uncertain_rows(self, count: int) -> np.ndarray:
        """Return the `count` lowest-confidence rows by index, except training and check rows.

        Showing a check row's prediction would bias the user who labels it.
        """
        order = np.argsort(self.adapted.confidence, kind="stable")
        return order[~np.isin(order, [*self.training_labels, *self.check_rows])][:count]

    def _is_random_sample(self, mask: np.ndarray) -> bool:
        is_held_out = ~np.isin(np.arange(len(mask)), list(self.training_labels))
        return is_random_sample(self.adapted.probabilities[is_held_out], mask[is_held_out])
