import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import transferable
from transferable.adapting.evaluation.data import EvaluationData
from transferable.adapting.evaluation.summary import summarise_evaluation
from transferable.adapting.predictions import Predictions
from transferable.measures.classification import (
    Scores,
    compute_confidence_interval,
    is_random_sample,
)


def make_predictions(labels):
    confidence = np.linspace(0.99, 0.6, len(labels))[:, None]
    one_hot = np.eye(3)[["abc".index(label) for label in labels]]
    ids = [f"r{row}" for row in range(len(labels))]
    return Predictions(
        ids, list("abc"), one_hot * confidence + (1 - one_hot) * (1 - confidence) / 2
    )


def make_summary(
    adapted, baseline, true_labels, source="aabc", forest=None, members=None, **fields
):
    baselines = {"source_only": baseline} | ({"forest": forest} if forest else {})
    named = {"auto": adapted, **(members or {}), **baselines}
    candidates = {name: make_predictions(labels) for name, labels in named.items()}
    labels = [label.strip() for label in true_labels]
    prior = {name: source.count(name) / len(source) for name in "abc"}
    names = list(members or {}), list(baselines)
    return summarise_evaluation(
        EvaluationData("auto", candidates["auto"], candidates, *names, prior, labels, **fields)
    )


@pytest.mark.parametrize(
    ("adapted", "baseline", "headline"),
    [
        ("ababababab", "bababaaaab", "Adapting helped: +70.0 points"),
        ("bababaaaab", "ababababab", "Do not use this model: source_only is clearly better"),
        ("ababababaa", "baabababab", "Adapting made no clear difference: +10.0 points"),
        ("ababababaa", "ababababaa", "Adapting changed no prediction"),
    ],
)
def test_headline_reports_only_significant_effects(adapted, baseline, headline):
    assert make_summary(adapted, baseline, "ab" * 5).headline.startswith(headline)


def test_do_not_use_requires_a_baseline_two_points_better():
    true_labels = "ab" * 500
    worse = "ba" * 30 + true_labels[60:]
    assert (
        "Use --method forest"
        in make_summary(worse, worse, true_labels, forest=true_labels).headline
    )
    slight = make_summary("ba" * 5 + true_labels[10:], true_labels, true_labels)
    assert slight.headline.startswith("Adapting hurt: -1.0")
    assert not slight.do_not_use


def test_scores_exclude_training_and_unlabelled_rows():
    result = make_summary(
        "ababa", "aaaba", "ab  b", training_labels={4: "b"}, check_labels={2: "a"}
    )
    assert result.facts["Accuracy"] == (
        "taught auto 100.0%, auto 100.0%, source_only 66.7%, the majority class 66.7%,"
        " on 3 labelled target rows"
    )


def test_summary_without_labels_reports_shift_and_agreement():
    result = make_summary(
        "aaab", "abab", "    ", members={"one": "aaab", "two": "accb"}, a_distance=1.5
    )
    assert "Only labels can show" in result.headline
    assert result.facts["Shift"].startswith("large: A-distance 1.50")
    assert result.facts["Changed"].startswith("1 of 4 predictions (25.0%)")
    assert (
        "'a' (75.0% of the target, 50.0% of the source); never 'c'" in result.facts["Class balance"]
    )
    assert result.facts["Agreement"] == "one, two give the same label to 50.0% of the rows"
    assert result.facts["Least certain"].startswith("'r3' (0.60), 'r2'")


def test_least_certain_rows_exclude_check_rows():
    summary = make_summary("aaab", "abab", "    ", check_rows=[3, 1])
    assert summary.facts["Least certain"] == "'r2' (0.73), 'r0' (0.99)"


def test_biased_labels_are_flagged_and_replaced_by_check_rows():
    arguments = "ab" * 200, "ba" * 200, " " * 370 + "ba" * 15
    biased = make_summary(*arguments)
    assert "accuracy of 0.0% describes only themselves" in biased.headline
    assert not biased.do_not_use
    checked = make_summary(
        *arguments, check_labels={row: "ab"[row % 2] for row in range(0, 370, 13)}
    )
    assert "Accuracy is 100.0%" in checked.headline


@pytest.mark.parametrize(
    "true_labels", [" " * 500, ("a" * 49 + "b") * 10], ids=["unlabelled", "labelled"]
)
def test_never_predicting_a_rare_class_is_a_collapse(true_labels):
    result = make_summary("a" * 500, "a" * 500, true_labels, source="a" * 49 + "b")
    assert result.headline.startswith("Do not use this model: the predictions have collapsed")


def test_do_not_use_is_false_when_balanced_accuracy_exceeds_baseline():
    predicted, true_labels = ("a" * 45 + "b" * 5) * 10, ("a" * 49 + "b") * 10
    assert not make_summary(predicted, "a" * 500, true_labels, source="a" * 49 + "b").do_not_use


def test_headline_warns_when_single_class_target_is_split():
    arguments = "abc" * 40, "a" * 120, " " * 120
    assert make_summary(*arguments, is_like_baseline_class=True).headline.startswith("Take care")
    assert make_summary(*arguments).headline.startswith("Adapting changed")


def test_target_labels_refute_a_collapse():
    arguments = "a" * 400, "a" * 400, " " * 400
    assert make_summary(*arguments).do_not_use
    assert not make_summary(
        *arguments, check_labels=dict.fromkeys(range(0, 400, 10), "a")
    ).do_not_use
    assert not make_summary(*arguments, training_labels=dict.fromkeys(range(40), "a")).do_not_use


@pytest.mark.parametrize("is_single_class", [True, False])
def test_single_class_target_is_distinguished_from_collapse(is_single_class):
    rng, labels = np.random.default_rng(0), np.arange(200) % 4
    source, target = (3 * np.eye(4)[labels] + rng.normal(0, 0.5, (200, 4)) for _ in range(2))
    target = target[labels == 0] + 0.2 if is_single_class else target + np.array([8, 0, 0, 0])
    source, target = (pd.DataFrame(rows).add_prefix("f") for rows in (source, target))
    result = transferable.adapt(source.assign(label=labels), target, method="source_only")
    assert result.predictions.labels.count("0") > 0.9 * len(target)
    assert result.verdict.do_not_use != is_single_class
    assert ("can really be '0'" in result.verdict.headline) == is_single_class
    assert result.verdict.facts["Most shifted"].startswith("'f0'")


@pytest.mark.parametrize("row_count", [5, 20, 50, 100])
def test_confidence_interval_covers_true_accuracy(row_count):
    intervals = np.array(
        [
            compute_confidence_interval(correct_count, row_count)
            for correct_count in range(row_count + 1)
        ]
    )
    rng = np.random.default_rng(0)
    for accuracy in np.linspace(0.3, 0.999, 40):
        low, high = intervals[rng.binomial(row_count, accuracy, 4000)].T
        assert np.mean((low <= accuracy) & (accuracy <= high)) >= 0.93


def test_is_random_sample_accepts_random_rows_and_rejects_one_class():
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet([1, 1, 1], 600)
    draws = [is_random_sample(probabilities, rng.permutation(600) < 50) for _ in range(200)]
    assert np.mean(draws) >= 0.97
    assert not is_random_sample(
        probabilities, (probabilities.argmax(1) == 0) & (np.arange(600) < 90)
    )


@pytest.mark.parametrize("classes", ["ab", "abcd"])
def test_scores_match_scikit_learn(classes):
    rng, classes = np.random.default_rng(0), list(classes)
    probabilities = rng.dirichlet(np.ones(len(classes)), 80).round(1)
    true_labels, predicted = rng.choice(classes, 80), np.array(classes)[probabilities.argmax(1)]
    scores = Scores.from_probabilities(true_labels.astype(object), probabilities, classes)
    assert scores.balanced_accuracy == pytest.approx(
        metrics.balanced_accuracy_score(true_labels, predicted)
    )
    precision, recall, *_ = metrics.precision_recall_fscore_support(
        true_labels, predicted, average=None
    )
    assert [score.precision for score in scores.classes.values()] == pytest.approx(precision)
    assert [score.recall for score in scores.classes.values()] == pytest.approx(recall)
    matrix = [
        [scores.confusion[label].get(prediction, 0) for prediction in classes] for label in classes
    ]
    assert matrix == metrics.confusion_matrix(true_labels, predicted).tolist()
    if len(classes) == 2:
        assert scores.auc == pytest.approx(metrics.roc_auc_score(true_labels, probabilities[:, 1]))
