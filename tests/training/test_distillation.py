"""The distilled student: agreement with its teacher, its file, and what that file reveals."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import softmax

import transferable
from transferable import InputError
from transferable.model.serialisation import save_predictor
from transferable.model.student import load_student, save_student
from transferable.training import distillation
from transferable.training.distillation import distil_predictor

FITTED, HELD_OUT = slice(300), slice(300, None)


def make_table(row_count=600):
    """Return rows with large offsets, mixed units and binary columns, and a non-linear teacher."""
    rng = np.random.default_rng(0)
    latent = np.c_[rng.normal(size=(row_count, 6)), rng.random((row_count, 2)) < 0.3]
    units, offsets = np.r_[10.0 ** np.arange(-3, 3), 1, 1], np.r_[1, 0, -50, 0, 2e3, 0, 0, 0]

    def teacher(rows):
        x = ((rows - offsets) / units).T
        return softmax(2 * np.c_[x[0] + x[6], abs(x[2]) - x[4], np.tanh(x[5]) + x[7]], 1)

    return np.float32(latent * units + offsets), teacher


def make_counts(row_count=600, column_count=300):
    """Return sparse counts, and a teacher that is linear in their normalised logarithms."""
    rng = np.random.default_rng(0)
    counts = sparse.csr_array(np.float32(rng.poisson(0.06, (row_count, column_count))))
    weights = 3 * rng.normal(size=(column_count, 2))

    def teacher(rows):
        rows = sparse.csr_array(rows).log1p()
        return softmax(rows @ weights / sparse.linalg.norm(rows, axis=1)[:, None].clip(1), 1)

    return counts, teacher


def make_embeddings():
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(210, 10)) / 4
    return rng.normal(size=(600, 210)).astype("f4"), lambda rows: softmax(rows @ weights, 1)


@pytest.fixture(scope="module", params=[make_table, make_counts, make_embeddings])
def case(request):
    rows, teacher = request.param()
    return rows, teacher, distil_predictor(teacher, rows[FITTED])


@pytest.fixture
def _short_training(monkeypatch):
    monkeypatch.setattr(distillation, "MIN_ROUNDS", 4)
    monkeypatch.setattr(distillation, "MAX_ROUNDS", 4)
    monkeypatch.setattr(distillation, "MAX_MIXTURES", 500)


@pytest.mark.parametrize(("subset", "min_agreement"), [(FITTED, 0.99), (HELD_OUT, 0.93)])
def test_student_matches_teacher(case, subset, min_agreement):
    rows, teacher, student = case
    actual, expected = student.predict_proba(rows[subset]), teacher(rows[subset])
    assert np.mean(actual.argmax(1) == expected.argmax(1)) >= min_agreement
    assert abs(actual - expected).sum(1).mean() / 2 < 0.05


def test_prediction_is_bit_identical_in_any_batch(case):
    rows, _, student = case
    expected = student.predict_proba(rows)
    separate = [student.predict_proba(rows[[index]])[0] for index in range(40)]
    np.testing.assert_array_equal(separate, expected[:40])
    np.testing.assert_array_equal(student.predict_proba(rows[::-7]), expected[::-7])
    assert student.predict_proba(rows[:0]).shape == (0, expected.shape[1])


def test_dense_and_sparse_rows_give_equal_predictions(case):
    rows, _, student = case
    rows = sparse.vstack([sparse.coo_array(rows), sparse.coo_array((1, rows.shape[1]))])
    expected = student.predict_proba(np.asfortranarray(rows.toarray()))
    for convert in sparse.csr_array, sparse.coo_array, sparse.csc_matrix:
        np.testing.assert_allclose(student.predict_proba(convert(rows)), expected, atol=1e-5)


def test_saved_student_predicts_identically_with_numpy_alone(case, tmp_path):
    rows, _, student = case
    rows = sparse.csr_array(rows).toarray()
    save_student(student, tmp_path / "student")
    np.save(tmp_path / "rows.npy", rows)
    script = """import sys; sys.modules.update(torch=None, sklearn=None, scipy=None)
import numpy as np
from transferable.model.student import load_student
np.save("actual.npy", load_student("student").predict_proba(np.load("rows.npy")))"""
    path = f"import sys; sys.path[:] = {sys.path!r}\n"
    subprocess.run([sys.executable, "-c", path + script], cwd=tmp_path, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "actual.npy"), student.predict_proba(rows))


def test_invalid_rows_raise_input_error(case):
    rows, _, student = case
    with pytest.raises(InputError, match="shape"):
        student.predict_proba(rows[:, 1:])
    for value in np.nan, np.inf:
        invalid = sparse.csr_array(rows[:3]).toarray()
        invalid[2, 0] = value
        for convert in np.asarray, sparse.csr_array:
            with pytest.raises(InputError, match="index 2"):
                student.predict_proba(convert(invalid))


def test_corrupt_file_raises_input_error(case, tmp_path):
    student, path = case[2], tmp_path / "student"
    for write in (
        lambda: save_student(replace(student, hidden_bias=student.hidden_bias[1:]), path),
        lambda: save_student(replace(student, centres=student.centres * np.nan), path),
        lambda: path.write_bytes(path.read_bytes()[:-9]),
        lambda: save_file(vars(student), path, {"student": "2"}),
    ):
        write()
        with pytest.raises(InputError, match="corrupt"):
            load_student(path)


def find_stored_rows(path, rows):
    """Return the mask of `rows` that an array in `path` holds, up to a scaling of each column."""
    is_stored = np.zeros(len(rows), bool)
    for array in load_file(path).values():
        for matrix in np.atleast_2d(array), np.atleast_2d(array).T:
            for candidates in [matrix] if matrix.shape[1] == rows.shape[1] else []:
                pairs = [(candidates, rows)]
                if len(candidates) > 1:
                    pairs.append([(x - x.mean(0)) / (x.std(0) + 1e-30) for x in (candidates, rows)])
                for stored, actual in pairs:
                    is_stored |= cdist(actual, stored).min(1) < 0.1 * actual.std()
    return is_stored


def test_rows_cannot_be_recovered_from_saved_student(tmp_path):
    rng = np.random.default_rng(0)
    rows = rng.normal(5, 1, (100, 150)).astype("f4")
    # The teacher stores the rows, which shows that the search finds them.
    teacher = transferable.create("nearest", random_state=0).fit(rows, np.arange(100) % 2)
    save_predictor(teacher.predictor_, tmp_path / "teacher")
    student = distil_predictor(teacher.predict_proba, rows)
    save_student(student, tmp_path / "student")
    assert find_stored_rows(tmp_path / "teacher", rows).all()
    assert not find_stored_rows(tmp_path / "student", rows).any()

    arrays = load_file(tmp_path / "student")
    assert not np.isin(rows, np.r_[arrays["centres"], arrays["factors"].ravel()]).any()
    # A hidden unit that responds to only one row can learn that row as its weight vector.
    features = student.transform(rows)
    assert (1 - cdist(features, arrays["hidden_weights"].T, "correlation")).max() < 0.7
    # Gradient descent on the rows alone would leave the weights in their linear span.
    weights = arrays["hidden_weights"] / np.linalg.norm(arrays["hidden_weights"])
    fitted_span = np.linalg.qr(features.T)[0]
    assert np.linalg.norm(fitted_span.T @ weights) ** 2 < 0.9


@pytest.mark.usefixtures("_short_training")
@pytest.mark.parametrize("make_case", [make_table, make_counts])
def test_rare_column_and_outlier_do_not_affect_stored_statistics(make_case):
    rows, teacher = make_case()
    rows = sparse.csr_array(rows).toarray()
    rows[:, 1] = 0
    expected = distil_predictor(teacher, rows)
    rows[:4, 1], rows[rows[:, 3].argmax(), 3] = 123.456, 1e12
    actual = distil_predictor(teacher, rows)
    np.testing.assert_array_equal(actual.centres, expected.centres)
    np.testing.assert_array_equal(actual.factors, expected.factors)
    assert not actual.hidden_weights[1 :: rows.shape[1]].any()


@pytest.mark.usefixtures("_short_training")
@pytest.mark.parametrize("make_case", [make_table, make_counts])
def test_file_size_and_query_count_are_bounded_in_the_row_count(make_case, tmp_path, monkeypatch):
    monkeypatch.setattr(distillation, "MAX_TARGET_ROWS", 200)
    rows, teacher = make_case(3000)
    sizes, query_counts = set(), []
    for row_count in 1, 30, 3000:
        student = distil_predictor(
            lambda queries: query_counts.append(queries.shape[0]) or teacher(queries),
            rows[:row_count],
        )
        save_student(student, tmp_path / "student")
        sizes.add((tmp_path / "student").stat().st_size)
    assert len(sizes) == 1
    assert query_counts == [501, 530, 700]


@pytest.mark.usefixtures("_short_training")
def test_seed_determines_the_weights():
    rows, teacher = make_table()
    first, same, other = (distil_predictor(teacher, rows, seed=seed) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first.hidden_weights, same.hidden_weights)
    assert not np.array_equal(first.hidden_weights, other.hidden_weights)


def test_source_rows_let_a_tiny_target_generalise():
    rows, teacher = make_table()
    student = distil_predictor(teacher, rows[:2], source_rows=sparse.csr_array(rows[FITTED]))
    actual, expected = student.predict_proba(rows[HELD_OUT]), teacher(rows[HELD_OUT])
    assert np.mean(actual.argmax(1) == expected.argmax(1)) > 0.93


def test_empty_target_raises_input_error():
    rows, teacher = make_table(0)
    with pytest.raises(InputError, match=r"shape \(0, 8\)"):
        distil_predictor(teacher, rows)
