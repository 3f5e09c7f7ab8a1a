import numpy as np
import pandas as pd
import pytest

from transferable.errors import InputError
from transferable.inputs.loading import read_labelled, read_new, read_pair


def make_frame(seed=0, row_count=200):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "pulse": rng.normal(80, 10, row_count).round(1),
            "grade": rng.integers(1, 6, row_count),
            "income": rng.lognormal(10, 1, row_count).round(-3),
            "label": np.arange(row_count) % 2,
        }
    )


def replace_cells(frame, name, value, row_count=20):
    return frame.assign(**{name: frame[name].mask(frame.index < row_count, value)})


@pytest.mark.parametrize("domain_index", [0, 1])
@pytest.mark.parametrize(
    ("name", "value"),
    [("pulse", -999), ("pulse", 9999.9), ("pulse", 5000), ("grade", 99), ("income", -999)],
)
def test_sentinel_in_either_domain_is_read_as_empty_cell(name, value, domain_index):
    frames, expected_frames = [make_frame(0), make_frame(1)], [make_frame(0), make_frame(1)]
    frames[domain_index] = replace_cells(frames[domain_index], name, value)
    expected_frames[domain_index] = replace_cells(frames[domain_index], name, np.nan)
    actual, expected = read_pair(*frames), read_pair(*expected_frames)
    np.testing.assert_array_equal(actual.source.table, expected.source.table)
    np.testing.assert_array_equal(actual.target.table, expected.target.table)
    assert any(f"{value} in column {name!r} is read as missing" in note for note in actual.notes)


def test_new_row_uses_sentinels_of_schema_regardless_of_other_rows():
    schema = read_pair(replace_cells(make_frame(), "pulse", -999), make_frame(1)).schema
    new = replace_cells(replace_cells(make_frame(2), "pulse", -999, 1), "grade", 99)
    for rows in new, new[:1]:
        np.testing.assert_array_equal(read_new(rows, schema)[0].table[0, :2], [np.nan, 99])


@pytest.mark.parametrize(
    "frame",
    [
        make_frame(),
        replace_cells(make_frame(), "pulse", 8000, row_count=1),
        replace_cells(make_frame(), "grade", 100),
        make_frame().assign(pulse=lambda frame: (frame.pulse + 1000) * frame.label),
    ],
    ids=["heavy tail", "single outlier", "few levels", "value that predicts the label"],
)
def test_real_extreme_values_are_not_sentinels(frame):
    assert read_pair(frame, make_frame(1)).schema.sentinels == {}


def test_empty_missing_option_disables_sentinel_detection():
    frame = replace_cells(make_frame(), "pulse", -999)
    assert read_pair(frame, frame, missing="").source.table[0, 0] == -999


def test_missing_option_applies_to_features_and_is_stored(read_inputs):
    text = "id,x,z,colour,label\n0,0.0,unknown,red,0\n1,2,0,UNKNOWN,1\n2,3,4,blue,1\n"
    pair = read_inputs(text, missing=[0, "unknown"])
    assert (pair.source.ids, pair.target.labels) == (["0", "1", "2"], ["0", "1", "1"])
    np.testing.assert_array_equal(pair.target.table, [[np.nan, np.nan], [2, np.nan], [3, 4]])
    assert pair.source.raw["colour"].cells == ["red", "", "blue"]
    new, _ = read_new([{"x": 0, "z": 1.5, "colour": "red"}], pair.schema)
    np.testing.assert_array_equal(new.table, [[np.nan, 1.5]])


def test_missing_option_with_column_name_applies_to_that_column(read_inputs):
    text = "x,z,label\n0,0,a\n2,3,b\n"
    np.testing.assert_array_equal(read_inputs(text, missing="z=0").target.table[0], [0, np.nan])
    with pytest.raises(InputError, match="no 'w' for --missing"):
        read_inputs(text, missing="w=0")


def test_missing_option_is_rejected_for_matrix():
    with pytest.raises(InputError, match="--missing need a table"):
        read_pair(matrix := make_frame().to_numpy(), matrix, header=False, missing=-999)


@pytest.mark.parametrize("value", ["NA", "None", "null", "N/A"])
def test_null_spelling_with_empty_cells_is_a_separate_category(value):
    frame = pd.DataFrame({"region": [value, "", "EU", "?"], "label": list("abab")})
    pair = read_pair(frame, frame)
    for domain in pair.source, pair.target, read_labelled(frame):
        assert domain.raw["region"].cells == [value, "", "EU", ""]
    assert read_new(frame[:1], pair.schema)[0].raw["region"].cells == [value]


def test_null_spelling_matches_empty_cells_of_other_domain():
    source = pd.DataFrame({"region": ["NA", "US", "EU", "EU"], "label": list("abab")})
    pair = read_pair(source, source.replace("NA", None))
    assert pair.source.raw == pair.target.raw
