"""The contract of every method. A new module in methods/ is tested automatically."""

import gc
import pickle
import weakref

import numpy as np
import pandas as pd
import pytest
import torch
from helpers.synthetic_data import METHODS, make_fast_estimator, make_shifted_blobs
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import transferable
from transferable.model.loaders import apply_layers_in_blocks
from transferable.model.serialisation import load_predictor, save_predictor

X, y, TARGET, TARGET_LABELS = make_shifted_blobs()
UNSEEN = make_shifted_blobs(rows=7, seed=1).target


def replace_cells(rows, index, value):
    rows = rows.copy()
    rows[index] = value
    return rows


CASES = {
    "string labels": (X, np.array(["cat", "007", "NA"])[y], TARGET),
    "labels 3 and 7": (X, np.where(y == 0, 3, 7), TARGET),
    "two classes": (X[y < 2], y[y < 2], TARGET),
    "a class with no pseudo-label": (X, y, X[y == 0] + 0.3),
    "a class of one row": (X, replace_cells(y, 0, 9), TARGET),
    "fewer rows than a batch or a subspace": (X[:5], np.array([0, 1, 0, 1, 2]), TARGET[:3]),
    "one target row": (X, y, TARGET[:1]),
    "a batch remainder of one row": make_shifted_blobs(rows=65)[:3],
    "a zero row": (replace_cells(X, 0, 0), y, replace_cells(TARGET, 1, 0)),
    "a constant column": (
        replace_cells(X, np.s_[:, 0], 5),
        y,
        replace_cells(TARGET, np.s_[:, 0], 5),
    ),
    "identical rows": (np.ones_like(X), y, np.ones_like(TARGET)),
    "nothing but zeros": (np.zeros_like(X), y, np.zeros_like(TARGET)),
    "one column": (X[:, :1], y, TARGET[:, :1]),
    "features times 10,000": (X * 1e4, y, TARGET * 1e4),
}


@pytest.fixture(scope="module", params=METHODS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def fitted(name):
    return make_fast_estimator(name, random_state=3).fit(X, y, X_target=TARGET)


@pytest.mark.parametrize("case", CASES)
def test_predict_proba_is_valid_for_degenerate_input(name, case):
    source, labels, target = CASES[case]
    model = make_fast_estimator(name).fit(source, labels, X_target=target)
    rows = np.vstack([target, UNSEEN[:, : source.shape[1]]])
    probabilities = model.predict_proba(rows)
    assert list(model.classes_) == sorted(set(labels))
    assert probabilities.shape == (len(rows), len(model.classes_))
    assert (probabilities >= 0).all()
    # predict_proba renormalises, so the sum is checked on the output of the layers.
    outputs = apply_layers_in_blocks(rows, model.predictor_.layers, model.predictor_.device).cpu()
    if name == "auto":  # Its prior correction multiplies each class by a factor of at most 1.
        assert ((outputs.sum(1) > 0) & (outputs.sum(1) < 1 + 1e-4)).all()
    else:
        np.testing.assert_allclose(outputs.sum(1), 1, atol=1e-4)
    assert (model.predict(rows) == model.classes_[probabilities.argmax(1)]).all()


def test_clone_with_same_seed_predicts_identically(fitted):
    refitted = clone(fitted)
    with pytest.raises(NotFittedError):
        refitted.predict(UNSEEN)
    refitted.fit(X[:20], y[:20], X_target=UNSEEN).fit(X, y, X_target=TARGET)
    np.testing.assert_array_equal(refitted.predict_proba(UNSEEN), fitted.predict_proba(UNSEEN))


def test_prediction_is_independent_of_other_rows(fitted):
    single = fitted.predict_proba(UNSEEN[:1])
    np.testing.assert_allclose(single, fitted.predict_proba(UNSEEN)[:1], atol=1e-3)
    assert len(fitted.transform(UNSEEN)) == len(UNSEEN)


def test_sparse_and_reordered_inputs_predict_identically(fitted):
    expected = fitted.predict_proba(UNSEEN)
    model = clone(fitted).fit(sparse.coo_matrix(X), list(y), X_target=sparse.csc_array(TARGET))
    np.testing.assert_allclose(model.predict_proba(sparse.csr_matrix(UNSEEN)), expected, atol=1e-4)
    model.fit(pd.DataFrame(X), pd.Series(y), X_target=pd.DataFrame(TARGET).iloc[:, ::-1])
    np.testing.assert_array_equal(model.predict_proba(pd.DataFrame(UNSEEN).iloc[:, ::-1]), expected)


def test_loaded_predictor_predicts_identically(fitted, tmp_path):
    save_predictor(fitted.predictor_, tmp_path / "model")
    loaded = load_predictor(tmp_path / "model").predict_proba(UNSEEN)
    np.testing.assert_allclose(loaded, fitted.predictor_.predict_proba(UNSEEN), atol=1e-6)


def test_unpickled_estimator_predicts_identically(fitted):
    refitted = pickle.loads(pickle.dumps(fitted))
    np.testing.assert_array_equal(refitted.predict_proba(UNSEEN), fitted.predict_proba(UNSEEN))


def test_sample_domain_equals_separate_target(fitted):
    rows, labels = np.vstack([TARGET, X]), [None] * len(TARGET) + list(y)
    model = clone(fitted).fit(rows, labels, sample_domain=np.repeat([-1, 1], len(X)))
    np.testing.assert_array_equal(model.predict_proba(UNSEEN), fitted.predict_proba(UNSEEN))


def test_fit_preserves_inputs_and_global_rng_state(fitted):
    source, target, state = X.copy(), TARGET.copy(), torch.get_rng_state()
    with torch.no_grad():
        clone(fitted).fit(source, y, X_target=target)
    np.testing.assert_array_equal([source, target], [X, TARGET])
    assert torch.get_rng_state().equal(state)


def test_fit_releases_its_problem_without_garbage_collection(fitted, monkeypatch):
    learn, references = type(fitted).learn, []

    def record_problem(estimator, problem):
        references.append(weakref.ref(problem))
        return learn(estimator, problem)

    monkeypatch.setattr(type(fitted), "learn", record_problem)
    gc.disable()
    try:
        clone(fitted).fit(X, y, X_target=TARGET)
        assert references[0]() is None
    finally:
        gc.enable()


def test_nan_error_names_argument_and_cell(name, fitted):
    with pytest.raises(ValueError, match="X contains NaN in row 2, column 5"):
        make_fast_estimator(name).fit(replace_cells(X, (2, 5), np.nan), y, X_target=TARGET)
    with pytest.raises(ValueError, match="X_target contains NaN in row 4"):
        make_fast_estimator(name).fit(
            X, y, X_target=sparse.csr_array(replace_cells(TARGET, 4, np.nan))
        )
    with pytest.raises(ValueError, match="NaN"):
        fitted.predict(replace_cells(UNSEEN, 0, np.nan))


def test_estimator_class_is_exported(fitted):
    assert getattr(transferable, type(fitted).__name__) is type(fitted)


def test_target_labels_in_y_do_not_change_predictions(fitted):
    rows, sample_domain = np.vstack([X, TARGET]), np.repeat([1, -1], len(X))
    model = clone(fitted).fit(rows, np.r_[y, TARGET_LABELS], sample_domain=sample_domain)
    np.testing.assert_array_equal(model.predict_proba(UNSEEN), fitted.predict_proba(UNSEEN))
