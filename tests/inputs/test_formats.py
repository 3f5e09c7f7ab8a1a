"""One table of mixed types in every format, and the formats that need an option."""

import io
import json
from compression import zstd

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from pyarrow import parquet
from safetensors.torch import save_file
from scipy import io as matlab

from transferable.domains import RawColumn, read_domains, write_domains
from transferable.errors import InputError
from transferable.inputs.loading import read_labelled, read_pair

FRAME = pd.DataFrame(
    {
        "id": ["a", "b", "c", "d"],
        "size": [1.5, None, 3, -4],
        "sold": [True, False, True, False],
        "colour": ["red", "blé", None, "red"],
        "day": pd.to_datetime(["2024-02-01", "2023-12-31", None, "2024-02-29"]),
        "label": ["elm", "elm", "oak", "oak"],
    }
)
ARFF = """% A comment
@relation trees
@attribute id string
@attribute size numeric
@attribute sold {true,false}
@attribute colour {red,'blé'}
@attribute day date "yyyy-MM-dd"
@attribute species {oak,elm}
@data
a,1.5,true,red,2024-02-01,elm
b,?,false,'blé',2023-12-31,elm
c,3,true,?,?,oak
d,-4,false,red,2024-02-29,oak
"""
X = np.array([[0.5, 0, 2], [0, 1.5, 0], [3, 0, 0], [0, 0.25, 1]], np.float32)
Y = [1, 2, 1, 2]


def save_workbook_with_a_title(path):
    with pd.ExcelWriter(path) as book:
        FRAME[:1].to_excel(book, sheet_name="Cover")
        FRAME.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
        book.sheets["Data"]["B1"] = "Trees"


def save_as_spark(path):
    FRAME.to_parquet(path, partition_cols=["label"])
    (path / "_SUCCESS").touch()


WRITERS = {
    **{
        f"t.csv{suffix}": lambda path: FRAME.to_csv(path, index=False)
        for suffix in ("", ".gz", ".bz2", ".xz", ".zip")
    },
    "t.csv.zst": lambda path: path.write_bytes(zstd.compress(FRAME.to_csv(index=False).encode())),
    "a::b [1].csv": lambda path: path.write_text(FRAME.to_csv(index=False), "utf-8"),
    "t.xlsx": lambda path: FRAME.to_excel(path, index=False),
    "titled.xlsx": save_workbook_with_a_title,
    "t.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True, date_format="iso"),
    "t.json": lambda path: FRAME.to_json(path, orient="records", indent=2, date_format="iso"),
    "t.arff": lambda path: path.write_text(ARFF, "utf-8"),
    "t.parquet": FRAME.to_parquet,
    "spark": save_as_spark,
    "t.feather": FRAME.to_feather,
}


def assert_equals_frame(domain):
    assert (domain.ids, domain.labels) == (list(FRAME.id), list(FRAME.label))
    np.testing.assert_array_equal(domain.table, [[1.5, 1], [np.nan, 0], [3, 1], [-4, 0]])
    days = [
        f"{day}T00:00:00" if day else "" for day in ("2024-02-01", "2023-12-31", "", "2024-02-29")
    ]
    assert domain.raw == {
        "colour": RawColumn("category", ["red", "blé", "", "red"]),
        "day": RawColumn("date", days),
    }


@pytest.mark.parametrize("name", WRITERS)
def test_each_table_format_gives_the_same_domain(tmp_path, name):
    WRITERS[name](tmp_path / name)
    pair = read_pair(tmp_path / name, tmp_path / name)
    assert_equals_frame(pair.source)
    assert_equals_frame(pair.target)


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME.set_index("id"),
        FRAME.convert_dtypes(),
        FRAME.astype("category"),
        pa.table(FRAME),
    ],
)
def test_in_memory_frame_gives_the_same_domain(frame):
    assert_equals_frame(read_labelled(frame))


@pytest.mark.parametrize("name", ["t.csv.gz", "t.csv.xz", "t.csv.zip", "t.xlsx", "t.jsonl"])
def test_truncated_file_raises_error_with_its_name(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match=name):
        read_labelled(path)


def test_write_domains_is_deterministic_and_round_trips(tmp_path):
    for directory in "ab":
        write_domains(tmp_path / directory, {"one": read_labelled(FRAME)})
    for file in (tmp_path / "a").iterdir():
        assert file.read_bytes() == (tmp_path / "b" / file.name).read_bytes()
    domain = read_domains(tmp_path / "a")["one"]
    assert_equals_frame(domain)
    assert domain.select_rows([3, 1]).hash_rows() == domain.hash_rows()[::-2]
    assert read_labelled(FRAME.replace("red", "tan")).hash_rows()[0] != domain.hash_rows()[0]


def test_additional_source_is_matched_to_first_source_schema():
    upper_case = FRAME.assign(label=FRAME.label.str.upper()).iloc[:, ::-1]
    pair = read_pair([FRAME, upper_case], FRAME.drop(columns="label").to_dict("records"))
    assert_equals_frame(pair.sources[1])
    assert pair.target.hash_rows() == pair.source.hash_rows()
    assert not pair.target.has_labels


@pytest.mark.parametrize("line", ["It costs 5 dollars", "Good; very good", "Fine, thanks"])
def test_single_text_column_is_not_split_at_separators(read_inputs, line):
    pair = read_inputs("text,label\nA good thing,a\nA bad thing,b\n", f"text\n{line}\n{line}\n")
    assert pair.target.texts == [line, line]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_encoding_option_selects_the_codec(read_inputs, encoding):
    assert_equals_frame(
        read_inputs(FRAME.to_csv(index=False).encode(encoding), encoding=encoding).target
    )
    with pytest.raises(InputError, match="no encoding 'klingon'"):
        read_inputs("x,label\n", encoding="klingon")


@pytest.mark.parametrize(
    ("source", "label"), [("1.5,2,oak\n3,4,elm\n", None), ("oak 1.5 2\nelm 3 4\n", "1")]
)
def test_headerless_target_may_omit_label_column(read_inputs, source, label):
    pair = read_inputs(source, "5,6\n", ".data", header=False, label=label)
    assert (pair.source.labels, pair.source.table.tolist()) == (["oak", "elm"], [[1.5, 2], [3, 4]])
    assert (pair.target.labels, pair.target.table.tolist()) == ([""], [[5, 6]])


def test_savetxt_labels_are_read_as_integers(read_inputs):
    np.savetxt(text := io.BytesIO(), np.c_[Y, X], delimiter=",", header="label,a,b,c")
    source = read_inputs(text.getvalue()).source
    assert (source.labels, source.table.tolist()) == (list("1212"), X.tolist())


def test_unbalanced_quotes_in_tab_separated_text_are_literal(read_inputs):
    lines = ['" It was, in all, bad.', "A fine, long film.", 'Not "fun" at all.']
    text = "".join(f"{line}\t{row % 2}\n" for row, line in enumerate(lines))
    assert read_inputs(text, suffix=".txt", header=False).source.texts == lines


@pytest.mark.parametrize("write", [json.dumps, lambda row: str(np.array(row))])
def test_vector_column_gives_one_feature_per_element(read_inputs, write):
    frame = pd.DataFrame({"label": Y, "n": [7, 7, 9, 8], "e": list(map(write, X.tolist()))})
    pair = read_inputs(frame.to_csv())
    np.testing.assert_array_equal(pair.target.table, np.c_[frame.n, X])
    for cell, cause in {"[1, 2]": "lacks", "[1,2,3,4]": "longer", "[1 ... 2]": "truncated"}.items():
        with pytest.raises(InputError, match=cause):
            read_inputs(frame.to_csv(), frame.assign(e=cell).to_csv())


def test_json_records_support_nested_mixed_and_omitted_fields(read_inputs):
    records = [
        {"label": 1, "e": [1, 2.5], "meta": {"age": 30}, "tags": ["b", "a"]},
        {"label": "two", "e": [3, 4], "tags": []},
    ]
    source = read_inputs("\n".join(map(json.dumps, records)), suffix=".jsonl").source
    assert (source.labels, source.columns) == (["1", "two"], ["e[0]", "e[1]", "meta.age"])
    np.testing.assert_array_equal(source.table, [[1, 2.5, 30], [3, 4, np.nan]])
    assert source.raw == {"tags": RawColumn("tags", ["a\x1fb", ""])}


def save_tensor_column(path):
    parquet.write_table(
        pa.table({"e": pa.FixedShapeTensorArray.from_numpy_ndarray(X), "y": Y}), path
    )


def save_with_an_empty_sparse_variable(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file.update({"X": X.T, "y": [Y], "unused/jc": [0, 0]})
        file["unused"].attrs["MATLAB_sparse"] = 3


MATRICES = {
    "t.safetensors": lambda path: save_file(
        {"embeddings": torch.tensor(X).bfloat16(), "labels": torch.tensor(Y)}, path
    ),
    "pooled.mat": lambda path: matlab.savemat(path, {"resnet": X[..., None, None], "labels": Y}),
    "sparse.mat": save_with_an_empty_sparse_variable,
    "tensors.parquet": save_tensor_column,
    "remarks.dat": lambda path: path.write_text(
        "1;50.0 0:.5 2:2\n2;10.0 1:1.5\n1;20.0 0:3\n2;50.0 1:.25 2:1\n"
    ),
}


@pytest.mark.parametrize("name", MATRICES)
def test_each_matrix_format_gives_the_same_domain(tmp_path, name):
    MATRICES[name](tmp_path / name)
    domain = read_labelled(tmp_path / name)
    assert (domain.labels, abs(domain.table - X).max()) == (list("1212"), 0)


@pytest.mark.parametrize(
    ("name", "save"), [("s.npy", np.save), ("s.mat", lambda p, x: matlab.savemat(p, {"data": x}))]
)
def test_unlabelled_matrix_error_suggests_working_option(tmp_path, name, save):
    save(path := tmp_path / name, np.c_[X, Y])
    with pytest.raises(InputError, match=r"no labels.*--no-header.*np\.savez\('source.npz', X="):
        read_pair(path, path)
    for target in (path, X):
        pair = read_pair(path, target, header=False)
        assert (pair.source.labels, pair.target.table.tolist()) == (list("1212"), X.tolist())


def test_svmlight_files_with_different_index_bases_are_rejected(read_inputs):
    texts = "a 1:1 2:1\nb 3:1\n", "a 0:1 1:1\nb 2:1\n"
    for source, target in (texts, texts[::-1]):
        with pytest.raises(InputError, match="counts its columns from"):
            read_inputs(source, target, ".svm")
