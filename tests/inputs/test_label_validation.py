import numpy as np
import pandas as pd
import pytest

from transferable.errors import InputError
from transferable.inputs.loading import read_pair


def make_frame(labels):
    return pd.DataFrame({"x": np.arange(len(labels)) + 0.5, "label": labels})


@pytest.mark.parametrize("labels", [[0, 1, -1], ["cat", "dog", "-1"], [1.0, 2.0, -1.0]])
def test_source_label_minus_one_is_rejected_with_both_options(labels):
    with pytest.raises(InputError, match=r"--missing label=-1.*--category label"):
        read_pair(make_frame(labels), make_frame(labels))


@pytest.mark.parametrize("missing", ["label=-1", -1])
def test_missing_option_skips_source_rows_labelled_minus_one(missing):
    pair = read_pair(frame := make_frame([0, -1, 1]), frame, missing=missing)
    assert (pair.source.labels, pair.source.table.tolist()) == (["0", "1"], [[0.5], [2.5]])
    assert pair.target.labels == ["0", "", "1"]
    assert "source: skipped 1 unlabelled row." in pair.notes


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        (["-1", "0", "1"], {"category": "label"}),
        (["-1", "+1"], {}),
        (["-1", "1"], {"missing": -1}),
        (["-2", "-1", "0"], {}),
        (["a|b", "b|a"], {"category": "label"}),
        (["billing", "billing|refund", "billing|invoice", "login|reset"], {}),
        (["Paris, Texas", "Austin, Texas", "Paris, France"], {}),
        (["(0, 5]", "(5, 10]", "(10, 15]"], {}),
        (["1-2", "12"], {}),
    ],
)
def test_unambiguous_labels_are_classes(labels, options):
    pair = read_pair(make_frame(labels), make_frame(labels), **options)
    assert pair.source.labels == pair.target.labels == labels
    assert not any("separate classes" in note for note in pair.notes)


def test_minus_one_options_apply_to_array_file(tmp_path):
    np.savez(path := tmp_path / "rows.npz", X=np.eye(3), y=[0, -1, 1])
    with pytest.raises(InputError, match="--missing y=-1"):
        read_pair(path, path)
    assert read_pair(path, path, missing="y=-1").source.ids == ["0", "2"]


@pytest.mark.parametrize(
    "labels",
    [
        ["a|b", "b|a", "c"],
        ["a", "b", "a;b"],
        ["red, blue", "red, green", "blue, green", "green"],
        [["a"], ["b"], ["a", "b"]],
        ["['a', 'b']", "['b']"],
    ],
)
def test_multi_label_source_is_rejected(labels):
    with pytest.raises(InputError, match="multi-label"):
        read_pair(make_frame(labels), make_frame(labels))


def test_range_label_is_not_matched_to_concatenated_digits():
    pair = read_pair(make_frame(["1-2", "3-4"]), make_frame(["12", "3 - 4"]))
    assert pair.target.labels == ["12", "3-4"]
