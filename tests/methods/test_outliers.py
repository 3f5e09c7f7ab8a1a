"""No single cell or row determines a method's scaling."""

import numpy as np
import pytest
from helpers.synthetic_data import METHODS, Shift, make_fast_estimator, make_shifted_blobs
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import load_iris

from transferable.domains import to_dense
from transferable.errors import InputError
from transferable.model.outliers import clip_outliers
from transferable.model.scaling import infer_scaling
from transferable.semi_supervised.sampling import DomainSample

FINITE_FLOATS = st.floats(allow_nan=False, allow_infinity=False)
IRIS, IRIS_LABELS = load_iris(return_X_y=True)
IRIS_SHIFT = Shift(IRIS[::2], IRIS_LABELS[::2], IRIS[1::2], IRIS_LABELS[1::2])


def replace_cells(X, index, value):
    X = X.astype(float)
    X[index] = value
    return X


def make_matrix(kind):
    rng = np.random.default_rng(0)
    normal = rng.normal(size=(400, 64))
    return {
        "table": normal[:, :4] * [10, 1e4, 1e-3, 0.5] + [70, 0, 0, 37],
        "wide table": normal * np.geomspace(1e-3, 1e12, 64),
        "embeddings": normal,
        "rectified embeddings": np.maximum(normal - rng.uniform(0, 3, 64), 0),
        "counts": rng.poisson(rng.lognormal(size=(400, 1)) / np.arange(1, 501)),
        "rare indicators": np.c_[normal[:, :2], rng.random((400, 5)) < 0.01],
    }[kind].astype(np.float32)


@pytest.fixture(scope="module")
def table_and_accuracy():
    blobs = make_shifted_blobs(rows=400, columns=4, shift=0.7, noise=0.9)
    X, target = (rows * [10, 1e4, 1e-3, 0.5] + [70, 0, 0, 37] for rows in (blobs.X, blobs.target))
    table = blobs._replace(X=X, target=target)
    return table, table.compute_accuracy(make_fast_estimator("auto", 50))


@settings(derandomize=True, deadline=None, max_examples=8)
@given(row=st.integers(0, 399), column=st.integers(0, 3), value=FINITE_FLOATS)
@example(row=0, column=3, value=370.0)
@example(row=1, column=2, value=0.019)  # Just too small to be clipped.
@example(row=2, column=1, value=-1.7e308)
def test_one_source_cell_changes_auto_accuracy_by_at_most_3_points(
    table_and_accuracy, row, column, value
):
    table, expected = table_and_accuracy
    corrupted = table._replace(X=replace_cells(table.X, (row, column), value))
    assert expected > 90
    assert abs(corrupted.compute_accuracy(make_fast_estimator("auto", 50)) - expected) <= 3


@pytest.mark.parametrize("name", METHODS)
def test_every_method_is_independent_of_outlier_magnitude(name):
    def predict_proba(magnitude):
        X = replace_cells(IRIS_SHIFT.X, 3, -magnitude)
        target = replace_cells(IRIS_SHIFT.target, (5, 1), magnitude)
        return make_fast_estimator(name).fit(X, IRIS_SHIFT.y, X_target=target).predict_proba(IRIS)

    np.testing.assert_array_equal(predict_proba(999), predict_proba(1e9))


@pytest.mark.parametrize("name", ["auto", "source_only", "coral", "linear_ot", "svm", "gfk"])
def test_sentinel_row_preserves_iris_accuracy(name):
    corrupted = IRIS_SHIFT._replace(X=replace_cells(IRIS_SHIFT.X, 3, -999))
    model = make_fast_estimator(name, 200)
    assert corrupted.compute_accuracy(model) >= IRIS_SHIFT.compute_accuracy(model) - 3


@pytest.mark.parametrize("name", ["auto", "source_only", "linear_ot", "nearest", "mda", "spl"])
def test_decimal_point_error_in_low_variance_column_preserves_accuracy(name):
    labels = np.arange(400) % 2
    rows = np.random.default_rng(0).normal([75, 120, 100, 37], [10, 15, 20, 0.3], (400, 4))
    rows[:, 3] += 1.5 * labels
    source = replace_cells(rows[:200], (0, 3), 3680)
    table = Shift(source, labels[:200], rows[200:], labels[200:])
    assert table.compute_accuracy(make_fast_estimator(name, 100)) > 93


@pytest.mark.parametrize(
    "kind",
    ["table", "wide table", "embeddings", "rectified embeddings", "counts", "rare indicators"],
)
@pytest.mark.parametrize("value", [-1e14, 1e14])
def test_clipping_changes_only_the_outlier_and_preserves_scaling(kind, value):
    clean = make_matrix(kind)
    assert clip_outliers(clean) is clean
    corrupted = replace_cells(clean, (7, 0), value).astype(np.float32)
    clipped = clip_outliers(corrupted)
    assert np.argwhere(clipped != clean).tolist() == [[7, 0]]
    assert corrupted[7, 0] == np.float32(value)
    assert abs(clipped[7, 0]) <= 3 * abs(clean).max()
    assert infer_scaling(clipped) == infer_scaling(clean)
    assert clip_outliers(clipped) is clipped
    np.testing.assert_array_equal(to_dense(clip_outliers(sparse.csr_array(corrupted))), clipped)


def test_implicit_zero_of_sparse_matrix_is_clipped():
    X = sparse.csr_array(replace_cells(make_matrix("table"), (7, 3), 0))
    assert 30 < clip_outliers(X)[7, 3] < 36


def test_clipped_rare_cluster_stays_separated():
    X = replace_cells(make_matrix("table"), np.s_[:5, 0], 1e3)
    column = clip_outliers(X)[:, 0]
    assert column[:5].min() > column[5:].max() + 3 * column[5:].std()


def test_domain_sample_is_independent_of_outlier_magnitude():
    X, y = make_matrix("table"), np.arange(400) % 2
    first, second = (
        DomainSample.from_arrays(replace_cells(X, (7, 0), value), y, X) for value in (1e4, 1e9)
    )
    assert first.pooled.rows.equal(second.pooled.rows)


def test_fit_raises_if_a_whole_column_is_too_large():
    with pytest.raises(InputError, match=r"X contains 5.1e\+20 in row 0, column 0"):
        make_fast_estimator("svm").fit(IRIS * [1e20, 1, 1, 1], IRIS_LABELS)
