"""The methods inside scikit-learn's pipelines, searches and checks."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sklearn
from helpers.synthetic_data import make_fast_estimator, make_shifted_blobs
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    PredefinedSplit,
    StratifiedKFold,
    cross_val_predict,
    cross_val_score,
)
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from transferable import SourceKFold, SourceScorer
from transferable.errors import InputError
from transferable.methods.dann import DANN
from transferable.methods.linear_ot import LinearOT
from transferable.model.estimator import BaseAdaptationClassifier
from transferable.model.predictor import Predictor

X, y, TARGET, TARGET_LABELS = make_shifted_blobs(columns=6, noise=1.2)
ROWS = np.vstack([X, TARGET])
DOMAINS = np.repeat([1, -1], 60)
MASKED = np.r_[y, [-1] * 60]
FOLDS = list(StratifiedKFold(3).split(ROWS, MASKED))
SOURCE_FOLDS = PredefinedSplit(np.where(DOMAINS > 0, np.arange(120) % 3, -1))


class RecordingClassifier(BaseAdaptationClassifier):
    def learn(self, problem):
        self.problem_ = problem
        return Predictor([], [], problem.device)


@pytest.fixture(params=[False, True], ids=["unrouted", "routed"])
def routed(request):
    with sklearn.config_context(enable_metadata_routing=request.param):
        yield request.param


def make_pipeline(method="linear_ot"):
    return Pipeline([("scale", StandardScaler()), ("adapt", make_fast_estimator(method))])


def make_fit_params(routed, **arguments):
    return {name if routed else f"adapt__{name}": value for name, value in arguments.items()}


def compute_source_accuracies(model, folds):
    """Yield the expected score of each of `folds`, without scikit-learn's cross-validation."""
    for train, test in folds:
        step = "adapt__" * isinstance(model, Pipeline)
        with sklearn.config_context(enable_metadata_routing=False):
            fitted = clone(model).fit(
                ROWS[train], MASKED[train], **{f"{step}sample_domain": DOMAINS[train]}
            )
        source_test = test[DOMAINS[test] > 0]
        yield np.mean(fitted.predict(ROWS[source_test]) == MASKED[source_test])


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    domains=st.lists(st.sampled_from([-2, -1, 3, 7]), max_size=20).flatmap(
        lambda drawn: st.permutations([3, 3, -1, *drawn])
    ),
    container=st.sampled_from([np.asarray, sparse.coo_matrix, pd.DataFrame]),
)
def test_fit_splits_rows_by_sample_domain_in_any_order(domains, container):
    domains = np.array(domains)
    rows, is_source = X[: len(domains)], domains > 0
    labels = np.cumsum(is_source) % 2
    problem = RecordingClassifier().fit(container(rows), labels, sample_domain=domains).problem_
    np.testing.assert_array_equal(
        problem.concatenate_domains().cpu(), [*rows[is_source], *rows[~is_source]]
    )
    assert problem.labels.tolist() == labels[is_source].tolist()
    if 7 in domains:
        assert problem.source_domains.tolist() == (domains[is_source] == 7).tolist()
    else:
        assert problem.source_domains is None


@pytest.mark.parametrize("container", [list, pd.Series, lambda cells: np.array(cells, object)])
@pytest.mark.parametrize("placeholder", [-1, None, np.nan, pd.NA, "?", 0.5, 0])
@pytest.mark.parametrize("labels", [y.tolist(), [*np.array(["a", "b", "1"], object)[y]]])
def test_fit_ignores_target_entries_in_y(labels, placeholder, container):
    model = RecordingClassifier().fit(
        ROWS, container([*labels, *[placeholder] * 60]), sample_domain=DOMAINS
    )
    assert model.classes_[model.problem_.labels.cpu()].tolist() == labels
    assert len(model.classes_) == 3


def test_pipeline_transforms_both_domains(routed):
    rows = 100 * ROWS + 1000
    model = make_pipeline().fit(rows, MASKED, **make_fit_params(routed, sample_domain=DOMAINS))
    source, target = np.split(StandardScaler().fit_transform(rows), 2)
    expected = LinearOT().fit(source, y, X_target=target)
    np.testing.assert_allclose(model.predict_proba(rows[60:]), expected.predict_proba(target))
    assert model.score(rows[60:], TARGET_LABELS) > 0.8
    assert model.score(rows, MASKED) == expected.score(source, y)


@pytest.mark.parametrize("method", ["linear_ot", "acda"])
def test_grid_search_scores_only_source_rows(routed, method):
    search = GridSearchCV(
        make_pipeline(method), {"adapt__random_state": [0]}, cv=3, error_score="raise"
    )
    search.fit(ROWS, MASKED, **make_fit_params(routed, sample_domain=DOMAINS))
    expected = np.mean([*compute_source_accuracies(make_pipeline(method), FOLDS)])
    assert search.best_score_ == pytest.approx(expected)
    assert set(search.predict(TARGET)) <= {0, 1, 2}


def test_score_skips_target_rows_absent_from_training_fold():
    folds = [(np.arange(40), np.arange(40, 120))]
    scores = cross_val_score(
        make_fast_estimator("nearest"), ROWS, MASKED, cv=folds, params={"sample_domain": DOMAINS}
    )
    assert scores == pytest.approx(
        [*compute_source_accuracies(make_fast_estimator("nearest"), folds)]
    )


@pytest.mark.parametrize("entries", [TARGET_LABELS, np.zeros(60, int)], ids=["true", "zeros"])
def test_target_entries_that_are_classes_are_never_scored(routed, entries):
    def compute_scores(**options):
        labels, domains = np.r_[y, entries], {"sample_domain": DOMAINS}
        return cross_val_score(
            LinearOT(), ROWS, labels, cv=FOLDS, params=domains, error_score="raise", **options
        )

    if routed:
        assert compute_scores() == pytest.approx([*compute_source_accuracies(LinearOT(), FOLDS)])
    else:
        with pytest.raises(InputError, match="no class, such as -1"):
            compute_scores()
    with pytest.raises(InputError, match=r"score the target's rows|score target rows"):
        compute_scores(scoring="accuracy")


def test_named_scorer_requires_source_only_test_folds(routed):
    def compute_scores(folds):
        options = {"params": make_fit_params(routed, sample_domain=DOMAINS), "error_score": "raise"}
        return cross_val_score(
            make_pipeline(), ROWS, MASKED, cv=folds, scoring="accuracy", **options
        )

    expected = [*compute_source_accuracies(make_pipeline(), SOURCE_FOLDS.split())]
    assert compute_scores(SOURCE_FOLDS) == pytest.approx(expected)
    with pytest.raises(InputError, match="PredefinedSplit"):
        compute_scores(3)


def test_source_k_fold_tests_each_source_row_once_and_trains_on_all_target_rows():
    folds = list(SourceKFold(3).split(ROWS, MASKED))
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(60))
    for train, test in folds:
        assert sorted([*train, *test]) == list(range(120))
        assert set(np.bincount(y[test])) <= {6, 7}
    with pytest.raises(InputError, match="target_label='none'"):
        next(SourceKFold(target_label="none").split(ROWS, MASKED))


@pytest.mark.parametrize(
    ("cv", "scoring"), [(SourceKFold(3), "accuracy"), (StratifiedKFold(3), SourceScorer())]
)
def test_source_splitter_or_scorer_scores_only_source_rows(routed, cv, scoring):
    search = GridSearchCV(make_pipeline(), {}, cv=cv, scoring=scoring, error_score="raise")
    search.fit(ROWS, MASKED, **make_fit_params(routed, sample_domain=DOMAINS))
    expected = compute_source_accuracies(make_pipeline(), cv.split(ROWS, MASKED))
    assert search.best_score_ == pytest.approx(np.mean([*expected]))


@pytest.mark.parametrize("cv", [SourceKFold(3), KFold(3, shuffle=True, random_state=0)])
def test_source_splitter_and_scorer_use_routed_sample_domain(cv):
    labels = np.r_[y, TARGET_LABELS]
    options = {"scoring": SourceScorer(), "params": {"sample_domain": DOMAINS}}
    with sklearn.config_context(enable_metadata_routing=True):
        scores = cross_val_score(LinearOT(), ROWS, labels, cv=cv, error_score="raise", **options)
    folds = cv.split(ROWS, MASKED if isinstance(cv, SourceKFold) else labels)
    assert scores == pytest.approx([*compute_source_accuracies(LinearOT(), folds)])


@pytest.mark.parametrize("target_label", [0, -2])
def test_source_scorer_raises_for_wrong_target_label(target_label):
    model = LinearOT().fit(ROWS, MASKED, sample_domain=DOMAINS)
    with pytest.raises(InputError, match=f"target_label={target_label}"):
        SourceScorer(target_label=target_label)(model, ROWS, MASKED)


def test_cross_val_predict_is_not_treated_as_scoring():
    predicted = cross_val_predict(LinearOT(), ROWS, MASKED, params={"sample_domain": DOMAINS})
    assert np.mean(predicted[60:] == TARGET_LABELS) > 0.7


def test_callable_scorer_raises_only_if_it_predicts_target_rows(routed):
    def compute_scores(scorer, cv):
        options = {"params": {"sample_domain": DOMAINS}, "error_score": "raise"}
        return cross_val_score(LinearOT(), ROWS, MASKED, cv=cv, scoring=scorer, **options)

    def score_all_rows(model, rows, labels):
        return np.mean(model.predict(rows) == labels)

    def score_source_rows(model, rows, labels):
        return score_all_rows(model, rows[labels >= 0], labels[labels >= 0])

    with pytest.raises(InputError, match="SourceScorer"):
        compute_scores(score_all_rows, FOLDS)
    for scorer, folds in (score_source_rows, FOLDS), (score_all_rows, [*SOURCE_FOLDS.split()]):
        expected = [*compute_source_accuracies(LinearOT(), folds)]
        assert compute_scores(scorer, folds) == pytest.approx(expected)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: VotingClassifier([("adapt", model)], voting="soft"),
        lambda model: StackingClassifier([("adapt", model)]),
        CalibratedClassifierCV,
    ],
    ids=["soft voting", "stacking", "calibration"],
)
def test_meta_estimator_that_learns_from_y_requires_frozen_estimator(wrap):
    routing = sklearn.config_context(enable_metadata_routing=True)
    with routing, pytest.raises(InputError, match="FrozenEstimator"):
        wrap(LinearOT()).fit(ROWS, MASKED, sample_domain=DOMAINS).predict(TARGET)
    frozen = FrozenEstimator(LinearOT().fit(ROWS, MASKED, sample_domain=DOMAINS))
    assert wrap(frozen).fit(X, y).score(TARGET, TARGET_LABELS) > 0.7


def test_hard_voting_predicts_like_its_member():
    with sklearn.config_context(enable_metadata_routing=True):
        voting = VotingClassifier([("adapt", LinearOT())]).fit(ROWS, MASKED, sample_domain=DOMAINS)
    expected = LinearOT().fit(X, y, X_target=TARGET).predict(TARGET)
    np.testing.assert_array_equal(voting.predict(TARGET), expected)


def test_skada_pipeline_accepts_sample_domain_and_rejects_separate_target():
    with sklearn.config_context(enable_metadata_routing=True):  # Importing skada sets it globally.
        from skada import make_da_pipeline

        model = make_da_pipeline(StandardScaler(), LinearOT())
        with pytest.raises(InputError, match="X_target skips"):
            model.fit(X, y, X_target=TARGET)
        actual = model.fit(ROWS, MASKED.copy(), sample_domain=DOMAINS).predict(TARGET)
    expected = make_pipeline().fit(ROWS, MASKED, adapt__sample_domain=DOMAINS).predict(TARGET)
    np.testing.assert_array_equal(actual, expected)


def test_score_weights_only_source_rows():
    model = LinearOT().fit(X, y, X_target=TARGET)
    weights = np.arange(120.0)
    expected = np.average(model.predict(X) == y, weights=weights[:60])
    assert model.score(ROWS, [*y, *[None] * 60], weights, DOMAINS) == pytest.approx(expected)
    with pytest.raises(InputError, match="none can be scored"):
        model.score(TARGET, TARGET_LABELS, sample_domain=DOMAINS[60:])
    # Without sample_domain in fit, -1 is a label like any other.
    assert model.score(ROWS, MASKED) == pytest.approx(model.score(X, y) / 2)


@pytest.mark.parametrize("method", ["linear_ot", "acda"])
def test_separate_target_raises_in_pipeline(routed, method):
    with pytest.raises(InputError, match=r"skips .* sample_domain"):
        make_pipeline(method).fit(X, y, **make_fit_params(routed, X_target=TARGET[:50]))


def test_separate_target_raises_in_nested_meta_estimators():
    search = GridSearchCV(LinearOT(), {"cost": [1.0]}, error_score="raise")
    with pytest.raises(InputError, match="sample_domain"):
        Pipeline([("scale", StandardScaler()), ("adapt", search)]).fit(
            X, y, adapt__X_target=TARGET[:50]
        )
    bagging = BaggingClassifier(LinearOT(), bootstrap_features=True)
    routing = sklearn.config_context(enable_metadata_routing=True)
    with routing, pytest.raises(InputError, match="sample_domain"):
        bagging.fit(X, y, X_target=TARGET[:50])


def test_cross_validation_raises_only_if_it_slices_separate_target(routed):
    def compute_scores(target):
        return cross_val_score(LinearOT(), X, y, cv=KFold(3), params={"X_target": target})

    expected = [
        LinearOT().fit(X[train], y[train], X_target=TARGET[:50]).score(X[test], y[test])
        for train, test in KFold(3).split(X)
    ]
    assert compute_scores(TARGET[:50]).tolist() == expected
    with pytest.raises(ValueError, match=r"slices .* sample_domain"):
        compute_scores(TARGET)


def test_custom_wrapper_can_pass_separate_target():
    class Wrapper(ClassifierMixin, BaseEstimator):
        def fit(self, X, y):
            self.model_ = LinearOT().fit(X, y, X_target=X)
            return self

        def predict(self, X):
            return self.model_.predict(X)

    wrapped = Pipeline([("scale", StandardScaler()), ("adapt", Wrapper())])
    assert cross_val_score(wrapped, X, y, cv=2, error_score="raise").min() > 0.7


def test_feature_names_follow_last_fit():
    frame = pd.DataFrame(ROWS, columns=list("abcdef"))
    model = LinearOT()
    assert not hasattr(model, "feature_names_in_")
    assert model.fit(frame, MASKED, sample_domain=DOMAINS).feature_names_in_.tolist() == [*"abcdef"]
    assert not hasattr(model.fit(ROWS, MASKED, sample_domain=DOMAINS), "feature_names_in_")


def test_arrow_columns_are_matched_by_name():
    table = pa.table(dict(zip("abcdef", ROWS.T, strict=True)))
    model = LinearOT().fit(table, MASKED, sample_domain=DOMAINS)
    expected = LinearOT().fit(X, y, X_target=TARGET).predict_proba(ROWS)
    np.testing.assert_array_equal(model.predict_proba(table.select([*"fedcba"])), expected)


class SourceAsTargetMixin:
    """Use the source as the target, because the estimator checks pass none."""

    def fit(self, X, y):
        return super().fit(X, y, X_target=X)


class CheckedLinearOT(SourceAsTargetMixin, LinearOT): ...


class CheckedDANN(SourceAsTargetMixin, DANN): ...


EXPECTED_FAILURES = {
    "check_dtype_object": "A cell that is no number raises InputError, which is no TypeError.",
    "check_supervised_y_2d": "A single column of labels is taken without a warning.",
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        make_fast_estimator("forest", trees=5),
        CheckedLinearOT(),
        CheckedDANN(steps=10, learning_rate=0.03, width=32),
    ],
    ids=["forest", "linear_ot", "dann"],
)
def test_check_estimator_fails_only_documented_checks(estimator):
    results = check_estimator(estimator, on_fail=None)
    failures = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert len(results) > 50
    if estimator.uses_target:
        assert "X_target skips" in str(failures.pop("check_pipeline_consistency"))
    if isinstance(estimator, DANN):  # Its networks are attributes without a trailing underscore.
        del failures["check_dont_overwrite_parameters"]
    assert set(failures) == set(EXPECTED_FAILURES), failures


def test_manual_examples_run():
    page = (Path(__file__).parents[2] / "docs/scikit-learn.md").read_text(encoding="utf-8")
    names = {"X_source": X, "y_source": y, "X_target": TARGET}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL)[1:]:
        exec(example, names)
    assert np.mean(names["predictions"] == TARGET_LABELS) > 0.8
    assert names["search"].best_score_ > 0.5
