import numpy as np
import pytest
from scipy import sparse

from transferable.methods.registry import create
from transferable.model.serialisation import load_predictor, save_predictor
from transferable.semi_supervised.ensemble import fit_with_target_labels, get_candidate_predictors
from transferable.semi_supervised.sampling import DomainSample


def make_clusters(row_count, seed, feature_count=8):
    labels = np.arange(row_count) % 4
    noise = np.random.default_rng(seed).normal(0, 0.3, (row_count, feature_count))
    return (3 * np.eye(feature_count)[labels] + noise).astype("f"), labels


def fit_on_representative_rows(source, labels, target, target_labels, count):
    sample = DomainSample.from_arrays(source, labels, target)
    rows = sample.select_representative_rows(count)
    model = create("svm").fit(source, labels, X_target=target)
    return fit_with_target_labels(
        sample, get_candidate_predictors("svm", model), rows, target_labels[rows]
    ), rows


@pytest.mark.parametrize(("feature_count", "convert"), [(8, np.asarray), (300, sparse.csr_array)])
def test_saved_ensemble_corrects_swapped_classes(feature_count, convert, tmp_path):
    (source, labels), (target, target_labels), (new, new_labels) = (
        make_clusters(200, s, feature_count) for s in range(3)
    )
    swap = np.array([1, 0, 2, 3])
    result, _ = fit_on_representative_rows(
        convert(source), labels, convert(target), swap[target_labels], 30
    )
    save_predictor(result.predictor, tmp_path / "model")
    predicted_labels = load_predictor(tmp_path / "model").predict_proba(convert(new)).argmax(1)
    assert np.mean(predicted_labels == swap[new_labels]) > 0.95
    assert result.weights.get("svm", 0) < 0.05


@pytest.mark.parametrize("count", [1, 2, 10, 40])
def test_few_labels_preserve_correct_predictions(count):
    (source, labels), (target, target_labels) = make_clusters(200, 0), make_clusters(40, 1)
    result, rows = fit_on_representative_rows(source, labels, target, target_labels, count)
    assert len(set(rows)) == count
    assert (result.predictor.predict_proba(target).argmax(1) == target_labels).all()


def test_representative_rows_cover_small_cluster_and_are_distinct():
    source, labels = make_clusters(200, 0)
    target, target_labels = make_clusters(800, 1)
    mask = (target_labels < 3) | (np.arange(800) < 40)
    rows = DomainSample.from_arrays(source, labels, target[mask]).select_representative_rows(20)
    assert set(target_labels[mask][rows]) == {0, 1, 2, 3}
    result, rows = fit_on_representative_rows(
        source, labels, np.ones((6, 8), "f"), np.zeros(6, int), 3
    )
    assert len(set(rows)) == 3
    assert np.isfinite(result.predictor.predict_proba(source)).all()
