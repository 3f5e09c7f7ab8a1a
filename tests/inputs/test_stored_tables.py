import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

import transferable
from transferable.domains import to_dense
from transferable.errors import InputError
from transferable.inputs.loading import read_pair
from transferable.inputs.readers.array_files import load_mat

X = np.array([[0.5, 0, 2], [0, 1.5, 0], [3, 0, 0], [0, 0.25, 1]])
LABELS = ["007", "NA", "007", "é"]


def save_hdf5_mat(path, features, labels):
    """Write the MATLAB 7.3 layout: transposed, with a cell array of UTF-16 strings."""
    with h5py.File(path, "w", userblock_size=512) as file:
        if sparse.issparse(features):
            group, columns = file.create_group("fts"), features.tocsc()
            group.attrs["MATLAB_sparse"] = features.shape[0]
            group.update(data=columns.data, ir=columns.indices, jc=columns.indptr)
        else:
            file["fts"] = features.T
        cells = file.create_dataset("labels", (1, len(labels)), h5py.ref_dtype)
        for index, label in enumerate(labels):
            file[f"#refs#/{index}"] = np.frombuffer(label.encode("utf-16-le"), "<u2")[:, None]
            file[f"#refs#/{index}"].attrs["MATLAB_class"] = np.bytes_("char")
            cells[0, index] = file[f"#refs#/{index}"].ref


def save_svmlight(path, features, labels):
    cells = (" ".join(f"{n}:{x}" for n, x in enumerate(row) if x) for row in features)
    lines = (f"{label} {row} # a comment\n" for label, row in zip(labels, cells, strict=True))
    path.write_text("".join(lines), encoding="utf-8")


def make_frame():
    return pd.DataFrame(X, [7, 3, 9, 1], ["a", "b", "c"]).assign(label=LABELS)


WRITERS = {
    "plain.npz": lambda path: np.savez(path, X=X, y=LABELS),
    "unusual.npz": lambda path: np.savez(path, vectors=X, labels=LABELS, settings={"a": 1}),
    "plain.parquet": lambda path: make_frame().to_parquet(path),
    "categories.parquet": lambda path: make_frame().astype({"label": "category"}).to_parquet(path),
    "lists.parquet": lambda path: pd.DataFrame({"e": list(X), "label": LABELS}).to_parquet(path),
    "chars.mat": lambda path: io.savemat(path, {"fts": X, "labels": LABELS}),
    "cells.mat": lambda path: io.savemat(path, {"X": X, "Y": np.array(LABELS, object)}),
    "transposed.mat": lambda path: io.savemat(path, {"X": X.T, "Y": LABELS}),
    "sparse.mat": lambda path: io.savemat(path, {"X": sparse.csc_array(X), "Y": LABELS}),
    "hdf5.mat": lambda path: save_hdf5_mat(path, X, LABELS),
    "hdf5_sparse.mat": lambda path: save_hdf5_mat(path, sparse.csr_array(X), LABELS),
    "plain.svmlight": lambda path: save_svmlight(path, X, LABELS),
    "svmlight.txt": lambda path: save_svmlight(path, X, LABELS),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_binary_format_gives_the_same_rows(tmp_path, name):
    WRITERS[name](tmp_path / name)
    pair = read_pair(tmp_path / name, tmp_path / name)
    for domain in (pair.source, pair.target):
        assert domain.table.dtype == np.float32
        np.testing.assert_array_equal(to_dense(domain.table), X)
        assert domain.labels == LABELS
    assert any("4 duplicates" in note for note in pair.notes)


@pytest.mark.parametrize("name", ["plain.npz", "plain.parquet", "chars.mat", "hdf5.mat"])
def test_truncated_file_raises_error_with_its_name(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path)
    path.write_bytes(path.read_bytes()[:-60])
    with pytest.raises(InputError, match=f"{name}: is not a readable"):
        read_pair(path, path)


@pytest.fixture
def source(tmp_path):
    np.savez(tmp_path / "source.npz", X=X, y=[1.0, 2.0, 1.0, 2.0])
    return tmp_path / "source.npz"


TARGETS = {
    "bare.npy": lambda path: np.save(path, X),
    "sparse.npz": lambda path: sparse.save_npz(path, sparse.csr_array(X)),
    "transposed.mat": lambda path: io.savemat(path, {"anything": X.T}),
    "placeholders.svmlight": lambda path: save_svmlight(path, X, "1111"),
    "no_labels.svmlight": lambda path: save_svmlight(path, X, [""] * 4),
    "from_one.svmlight": lambda path: save_svmlight(path, np.c_[np.zeros(4), X], "0000"),
}


@pytest.mark.parametrize("name", TARGETS)
def test_target_without_labels_is_read(source, tmp_path, name):
    TARGETS[name](tmp_path / name)
    pair = read_pair(source, tmp_path / name)
    assert pair.source.labels == ["1", "2", "1", "2"]
    assert not pair.target.has_labels
    np.testing.assert_array_equal(to_dense(pair.target.table), X)


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"X": X[:, :2]}, "2 features a row, and the source has 3"),
        ({"X": X, "y": [1, 2]}, "2 labels for 4 rows"),
        ({"X": X, "y": np.eye(4)}, "one-hot"),
        ({"X": X, "y": np.array(LABELS, object)}, "needs pickle"),
        ({"a": X, "b": X}, "no single matrix"),
        ({"X": np.where(X == 3, np.nan, X)}, "row 2, column 0"),
        ({"X": X, "columns": ["a", "b", "c"]}, "only one of them names its columns"),
        ({"X": X[:0]}, "no rows"),
    ],
)
def test_invalid_arrays_raise_error_with_cause(source, tmp_path, arrays, cause):
    np.savez(tmp_path / "target.npz", **arrays)
    with pytest.raises(InputError, match=f"target.npz: .*{cause}"):
        read_pair(source, tmp_path / "target.npz")


def test_named_arrays_match_a_table_by_name(tmp_path):
    make_frame().to_csv(tmp_path / "source.csv")
    np.savez(tmp_path / "target.npz", X=X[:, ::-1], columns=["c", "b", "a"], ids=list("wxyz"))
    target = read_pair(tmp_path / "source.csv", tmp_path / "target.npz").target
    np.testing.assert_array_equal(target.table, X)
    assert target.ids == list("wxyz")


def test_parquet_null_becomes_nan(tmp_path):
    make_frame().replace(1.5, None).to_parquet(path := tmp_path / "table.parquet")
    np.testing.assert_array_equal(read_pair(path, path).source.table, np.where(X == 1.5, np.nan, X))


@pytest.mark.parametrize(("line", "row"), [("1 1:7", [0, 7, 0, 0]), ("1 9:1 3:7", [0, 0, 0, 7])])
def test_svmlight_target_is_resized_to_source_width(tmp_path, line, row):
    (tmp_path / "source.svm").write_text("+1 0:1\n-1 3:2\n-1\n")
    (tmp_path / "target.svm").write_text(line)
    pair = read_pair(tmp_path / "source.svm", tmp_path / "target.svm")
    assert pair.source.labels == ["+1", "-1", "-1"]
    assert to_dense(pair.target.table).tolist() == [row]


@pytest.mark.parametrize("line", ["1 2:x", "1 2:nan", "1 2:1 2:1", "1,2 3:1", "1 2", "1 2:1,5"])
def test_malformed_svmlight_line_raises_error_with_line_number(tmp_path, line):
    (path := tmp_path / "rows.svm").write_text(f"1 0:1\n\n{line}\n2 0:1\n")
    with pytest.raises(InputError, match="line 3"):
        read_pair(path, path)


def test_svmlight_index_above_limit_is_rejected_before_allocation(tmp_path):
    (path := tmp_path / "rows.svm").write_text("1 99999999999:1\n2 0:1\n")
    with pytest.raises(InputError, match="columns, and the limit is"):
        read_pair(path, path)


@pytest.mark.parametrize(
    ("pattern", "names", "shape", "classes"),
    [
        ("office_caltech_surf/{}_SURF_L10.mat", ["amazon", "webcam"], (295, 800), 10),
        ("amazon/{}.svmlight", ["books_train", "kitchen_test"], (5945, 5000), 2),
    ],
)
def test_published_files_have_expected_shape_and_classes(mirror, pattern, names, shape, classes):
    pair = read_pair(*(mirror / pattern.format(name) for name in names))
    assert pair.target.table.shape == shape
    assert set(pair.target.labels) == set(pair.source.labels)
    assert len(set(pair.source.labels)) == classes


def test_adapt_uses_only_non_empty_columns_of_wide_svmlight_file(tmp_path):
    lines = (f"{i % 2} {1 + i % 2}:{1 + i / 40} 1999999:{1 + i % 3}\n" for i in range(40))
    (path := tmp_path / "rows.svm").write_text("".join(lines))
    result = transferable.adapt(path, path)
    result.save(tmp_path / "model")
    assert sum(file.stat().st_size for file in (tmp_path / "model").iterdir()) < 2**20
    assert transferable.load(tmp_path / "model").predict(path).labels == ["0", "1"] * 20


def test_matlab_object_is_named_as_the_cause(mirror):
    with pytest.raises(InputError, match="MATLAB object, such as a categorical"):
        load_mat(mirror / "office_caltech_inception/dslr_inceptionresnet.mat")
