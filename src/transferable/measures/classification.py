"""Classification metrics, confidence intervals and significance tests."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import scipy  # `scipy.stats` loads on first use, so `predict` does not import it.

from transferable.measures.aggregation import compute_balanced_accuracy

SIGNIFICANCE_LEVEL = 0.05
# Family-wise level of `is_random_sample`. It is low, as a false positive suppresses the summary.
SAMPLE_SIGNIFICANCE_LEVEL = 0.01
MIN_RANKED_ROWS = 10  # Of each class, for AUC and average precision.
_BOOTSTRAP_COUNT, _MAX_BOOTSTRAP_ROWS = 200, 10_000
_MAX_TESTED_CLASSES = 10  # The most frequently predicted. Tests of rarer classes have no power.


@dataclass(frozen=True)
class ClassScore:
    """The support (`labelled`), precision and recall of one class."""

    labelled: int
    precision: float | None  # None if the class is predicted for no labelled row.
    recall: float | None  # None if the support is 0.


@dataclass(frozen=True)
class Scores:
    """Metrics on `rows` labelled rows, as fractions. The field names are keys of verdict.json."""

    rows: int
    accuracy: float
    interval: tuple[float, float]  # 95% confidence interval of `accuracy`.
    balanced_accuracy: float
    auc: float | None  # None unless there are two classes, each with `MIN_RANKED_ROWS`.
    classes: dict[str, ClassScore]
    confusion: dict[str, dict[str, int]]  # Non-zero counts, by true label and then by prediction.
    average_precision: float | None = None  # Of the rarer class. None if `auc` is.

    @classmethod
    def from_probabilities(
        cls,
        labels: np.ndarray,
        probabilities: np.ndarray,
        classes: list[str],
        weights: np.ndarray | float = 1,
    ) -> Scores:
        """Score `probabilities`, which have one column for each of `classes`, against `labels`.

        The predicted class has the largest product of probability and `weights`.
        """
        from sklearn import metrics  # Not at module level, because `predict` imports this module.

        predicted = np.array(classes, object)[(probabilities * weights).argmax(1)]
        confusion: dict[str, dict[str, int]] = {}
        for (label, name), count in sorted(Counter(zip(labels, predicted, strict=True)).items()):
            confusion.setdefault(label, {})[name] = count
        names = list(dict.fromkeys([*classes, *confusion]))
        precision, recall, _, support = metrics.precision_recall_fscore_support(
            labels, predicted, labels=names, average=None, zero_division=np.nan
        )
        rates = [[None if np.isnan(x) else float(x) for x in row] for row in (precision, recall)]
        class_scores = map(ClassScore, map(int, support), *rates, strict=True)
        by_class = dict(zip(names, class_scores, strict=True))
        auc = average_precision = None
        if ranking := _rank_rare_class(labels, probabilities, classes):
            auc = float(metrics.roc_auc_score(*ranking))
            average_precision = float(metrics.average_precision_score(*ranking))
        is_correct = labels == predicted
        accuracy = float(is_correct.mean())
        interval = compute_confidence_interval(int(is_correct.sum()), len(labels))
        balanced = compute_balanced_accuracy(is_correct, labels)
        return cls(
            len(labels), accuracy, interval, balanced, auc, by_class, confusion, average_precision
        )

    def beats_chance(self) -> bool:
        """Return whether balanced accuracy exceeds chance with each recall at its lower bound."""
        counts = [(row.get(label, 0), sum(row.values())) for label, row in self.confusion.items()]
        return sum(compute_confidence_interval(*pair)[0] for pair in counts) > 1


def _rank_rare_class(
    labels: np.ndarray, probabilities: np.ndarray, classes: list[str]
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return a mask of the rarer of two `classes` and its log-odds, if both have enough rows."""
    counts = [int((labels == name).sum()) for name in classes] if len(classes) == 2 else [0]
    if min(counts) < MIN_RANKED_ROWS:
        return None
    rare, in_classes = int(counts[1] <= counts[0]), np.isin(labels, classes)
    # Log-odds preserve the order of rows whose larger probability was rounded to 1.
    logits = np.log(probabilities[in_classes].clip(min=1e-300))
    return labels[in_classes] == classes[rare], logits[:, rare] - logits[:, 1 - rare]


def compare_average_precision(
    labels: np.ndarray, first: np.ndarray, second: np.ndarray, classes: list[str]
) -> int:
    """Return 1 or -1 if the probabilities `first` rank the rarer class better or worse, else 0.

    The test is a paired bootstrap of the rows, with Poisson weights.
    """
    rankings = [r for p in (first, second) if (r := _rank_rare_class(labels, p, classes))]
    if not rankings:
        return 0
    rng, is_positive = np.random.default_rng(0), rankings[0][0]
    rows = rng.permutation(len(is_positive))[:_MAX_BOOTSTRAP_ROWS]
    weights, estimates = rng.poisson(size=(_BOOTSTRAP_COUNT, len(rows))), []
    for _, scores in rankings:
        order = np.argsort(-scores[rows], stable=True)
        positives = (weights * is_positive[rows])[:, order]
        precisions = positives.cumsum(1) / weights[:, order].cumsum(1).clip(min=1)
        estimates.append(np.vecdot(precisions, positives) / positives.sum(1).clip(min=1))
    levels = [SIGNIFICANCE_LEVEL / 2, 1 - SIGNIFICANCE_LEVEL / 2]
    low, high = np.quantile(estimates[0] - estimates[1], levels)
    return int(low > 0) - int(high < 0)


def compute_confidence_interval(correct_count: int, row_count: int) -> tuple[float, float]:
    """Return the exact (Clopper-Pearson) 95% interval of `correct_count / row_count`."""
    test = scipy.stats.binomtest(correct_count, row_count)
    low, high = test.proportion_ci(1 - SIGNIFICANCE_LEVEL, "exact")
    return float(low), float(high)


@dataclass(frozen=True)
class Comparison:
    """A paired comparison of two classifiers on the same rows."""

    rows: int
    won: int  # Rows on which only the first classifier is correct.
    lost: int  # Rows on which only the second is.

    @classmethod
    def from_correctness(cls, first: np.ndarray, second: np.ndarray) -> Comparison:
        """Compare two masks of correct predictions."""
        return cls(len(first), int((first & ~second).sum()), int((second & ~first).sum()))

    @property
    def gain(self) -> float:
        """The accuracy of the first classifier minus that of the second."""
        return (self.won - self.lost) / self.rows

    @property
    def is_significant(self) -> bool:
        """Whether McNemar's exact test rejects equal accuracy."""
        count = self.won + self.lost
        return count > 0 and scipy.stats.binomtest(self.won, count).pvalue <= SIGNIFICANCE_LEVEL


def is_random_sample(probabilities: np.ndarray, mask: np.ndarray) -> bool:
    """Return whether the rows in `mask` match the others in confidence and predicted classes."""
    smaller = mask if 2 * mask.sum() < len(mask) else ~mask
    if smaller.sum() < 2:  # Too few rows for a test.
        return True
    confidence, predicted = probabilities.max(1), probabilities.argmax(1)
    confidence_test = scipy.stats.ks_2samp(confidence[mask], confidence[~mask], method="asymp")
    sample = predicted[smaller]
    p_values = [
        scipy.stats.binomtest(int((sample == label).sum()), len(sample), count / len(mask)).pvalue
        for label, count in Counter(predicted.tolist()).most_common(_MAX_TESTED_CLASSES)
    ]
    p_value = min(min(p_values) * len(p_values), confidence_test.pvalue)  # Bonferroni correction.
    return bool(p_value >= SAMPLE_SIGNIFICANCE_LEVEL / 2)
