import csv
import io
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from transferable.errors import InputError, TooLargeError
from transferable.inputs import limits
from transferable.inputs.loading import read_pair, read_string_columns, read_target

CLEAN = "id,width,height,label\na,1.5,2,007\nb,-0.25,1200.5,NA\nc,3,4,007\n"
SEMICOLONS = CLEAN.replace(",", ";")


def get_error_message(read_inputs, *texts, **options):
    with pytest.raises(InputError) as caught:
        read_inputs(*texts, **options)
    return str(caught.value)


DIALECTS = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "blank rows": CLEAN.replace("\nb", "\n\n  \n,,,\nb") + ",,,\n\n",
    "title": "Sizes, May 2024\n\n" + CLEAN,
    "padded title": "\ufeffSizes;;;\r\n;;;\r\n" + SEMICOLONS.replace(".", ","),
    "separator line": "sep=;\n" + SEMICOLONS,
    "group names": "Item,Size,,\n" + CLEAN,
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "spaces": CLEAN.replace(",", " , "),
    "thousands commas": CLEAN.replace("1200.5", '"1,200.50"'),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1200", "1.200"),
    "thousands spaces": CLEAN.replace("1200", "1\N{NARROW NO-BREAK SPACE}200"),
    "spaces between": CLEAN.replace(",", "   "),
    "numpy's header": "# " + CLEAN.replace(",", " "),
    "r's short header": CLEAN.removeprefix("id,").replace(",", "\t"),
    "typographic minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
}


@pytest.mark.parametrize("text", DIALECTS.values(), ids=DIALECTS)
def test_each_csv_dialect_gives_the_same_domain(read_inputs, text):
    pair = read_inputs(text)
    for domain in (pair.source, pair.target):
        assert domain.ids == ["a", "b", "c"]
        assert domain.labels == ["007", "NA", "007"]
        assert domain.columns == ["width", "height"]
        assert domain.table.tolist() == [[1.5, 2], [-0.25, 1200.5], [3, 4]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x;label\n1.234;a\n987;b\n", "'1.234'.*decimals or thousands"),
        ('x,label\n"1,234",a\n987,b\n', "'1,234'.*decimals or thousands"),
        ("x;label\n1.234;a\n9,5;b\n8,5;b\n", "row 2, column 'x'.*thousands separator"),
        ('x,label\n"1,20.5",a\n9.5,b\n', "row 2, column 'x'.*thousands separator"),
        ("x,z,label\n1,5%,a\n2,7%,b\n", "column 'z'.*'5%'"),
        (CLEAN + "Total,4.25,1206.5,\n", "row 5 is a row of totals"),
        (CLEAN + "d,1\n", "row 5 .*not the 4 fields"),
        (CLEAN.replace("NA", ""), "row 3: 'label' is empty"),
        (CLEAN.replace("1.5", "1e20"), "row 2, column 'width'"),
        (CLEAN.replace("height", "width"), "more than one column named 'width'"),
        (CLEAN.partition("\n")[2], "--no-header"),
        (CLEAN.replace(",NA", ',"NA'), "line 3: a quote is never closed"),
        (CLEAN.partition("\n")[0], "no rows"),
        (CLEAN.replace("NA", "007"), "only the class '007'"),
        (CLEAN.encode("utf-16"), "Save it as UTF-8"),
        (CLEAN.replace("NA", "é").encode("cp1252"), "--encoding cp1252"),
        ("x,class,target\n1,a,b\n2,b,b\n", "Choose with --label"),
        ("x,y\n" + "".join(f"0.{n},{n}.5\n" for n in range(12)), "measurements"),
        ("", "is empty"),
        ("\n\n", "no header row"),
    ],
)
def test_invalid_table_raises_error_with_cause(read_inputs, text, cause):
    with pytest.raises(InputError, match=f"source.csv: .*{cause}"):
        read_inputs(text)


def test_errors_of_both_files_are_reported_together(read_inputs):
    source = "id,width,height,label\na,inf,2,x\n\nb,1,oops,y\nc,1,2,\nd,1,2,x\n"
    message = get_error_message(read_inputs, source, "id,width,hight\nt,wide,1\n")
    assert "source.csv: row 2, column 'width'" in message
    assert "source.csv: row 4, column 'height'" in message
    assert "source.csv: row 5: 'label' is empty" in message
    assert "target.csv: lacks the source's column 'height', and has 'hight'" in message
    assert "target.csv: row 2, column 'width'" in message


def test_target_columns_are_matched_by_name_and_extra_ones_skipped(read_inputs):
    pair = read_inputs(CLEAN, "truth,Height,id,width\n1,20,t,10\n")
    assert pair.target.table.tolist() == [[10, 20]]
    assert not pair.target.has_labels
    assert any("'truth'" in note for note in pair.notes)


def test_label_option_excludes_column_from_features(read_inputs):
    pair = read_inputs("x,kind\n.5,1\n.6,2\n", "kind,x\n2,.7\n,.8\n1,.9\n", label="kind")
    assert pair.target.columns == ["x"]
    assert pair.target.labels == ["2", "", "1"]
    assert "no 'kynd' for --label" in get_error_message(read_inputs, CLEAN, label="kynd")


@pytest.mark.parametrize("name", ["id", "ID", "", "Unnamed: 0", "index", "userId", "sample_no"])
def test_id_column_is_excluded_from_features(read_inputs, name):
    pair = read_inputs(f"{name},x,label\n70,.5,a\n012,.6,b\n")
    assert pair.source.columns == ["x"]
    assert pair.target.ids == ["70", "012"]


def test_row_counters_and_recoded_labels_are_excluded_from_features(read_inputs):
    rows = (f"{n % 3}.5,{100 + n},{n % 2},{n % 5},{n}.5,{'ab'[n % 2]}\n" for n in range(12))
    pair = read_inputs("width,visit,class_code,valid,refractive_index,label\n" + "".join(rows))
    assert pair.source.columns == ["width", "valid", "refractive_index"]


def test_words_are_categories_and_booleans_are_numbers(read_inputs):
    pair = read_inputs("x,colour,sold,label\n1,red,TRUE,a\n1,blue,false,b\n")
    assert pair.source.table.tolist() == [[1, 1], [1, 0]]
    assert pair.source.raw["colour"].cells == ["red", "blue"]
    assert pair.target.ids == ["0", "1"]


def make_csv(*labels):
    return "x,label\n" + "".join(f"{n}.5,{label}\n" for n, label in enumerate(labels))


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [
        (["Desk Lamp", "mug"], ["desk_lamp", "MUG ", "Mug"], ["Desk Lamp", "mug", "mug"]),
        (["+1", "-1"], ["1.0", "-1"], ["+1", "-1"]),
        (["a", "A"], ["A", "a"], ["A", "a"]),
        (["007", "7"], ["7", "007"], ["7", "007"]),
        (["é", "b"], ["e\N{COMBINING ACUTE ACCENT}", "b"], ["é", "b"]),
        (["a", "b"], ["a", "?", "c"], ["a", "", "c"]),
        (["0", "1"], ["0", "0"], ["", ""]),
        (["0", "1"], ["-1", "1"], ["", "1"]),
        (["a", "b"], ["1", "2"], ["", ""]),
    ],
)
def test_target_labels_are_matched_to_source_classes(read_inputs, source, target, expected):
    pair = read_inputs(make_csv(*source), make_csv(*target))
    assert (pair.source.labels, pair.target.labels) == (source, expected)


def test_notes_report_similar_classes_and_duplicate_rows(read_inputs):
    notes = "\n".join(read_inputs(make_csv("Cat", "cat"), "id,x\nnew,9\ncopy,1.5\n").notes)
    assert "'Cat', 'cat' are separate classes" in notes
    assert "1 duplicate of the source's rows" in notes
    assert "'copy'" in notes


def test_duplicate_names_are_accepted_if_neither_column_is_a_feature(read_inputs):
    text = "name,x,name,bug\nproject,.5,pkg.A,0\nproject,.7,pkg.B,1\n"
    pair = read_inputs(text, label="bug")
    assert (pair.target.ids, pair.target.columns) == (["pkg.A", "pkg.B"], ["x"])
    assert "more than one column named 'x'" in get_error_message(
        read_inputs, text, text.replace("name,x", "x,x"), label="bug"
    )


def test_ignore_option_resolves_duplicate_feature_name(read_inputs):
    pair = read_inputs("x,x,label\n.5,1,a\n.25,2,b\n", ignore="x (2)")
    assert pair.target.table.tolist() == [[0.5], [0.25]]


def test_long_field_is_read_without_changing_csv_field_size_limit(read_inputs):
    limit = csv.field_size_limit()
    document = "word " * (limit // 4) + "end"
    assert read_inputs(f"text,label\n{document},a\nshort text,b\n").source.texts[0] == document
    assert csv.field_size_limit() == limit


def test_header_only_file_gives_empty_string_columns(tmp_path):
    (path := tmp_path / "labels.csv").write_text("id,label")
    assert read_string_columns(path, "labels")[0] == {"id": [], "label": []}


def test_read_target_matches_labels_to_classes(read_inputs):
    schema = read_inputs("x,label\n.5,Oak\n.7,Elm\n").schema
    pair = read_target([{"x": 1, "label": "oak"}, {"x": 2, "label": "?"}], schema, ["Elm", "Oak"])
    assert (pair.sources, pair.target.labels) == ([], ["Oak", ""])


def test_target_cells_are_returned_as_typed(read_inputs):
    pair = read_inputs("x,sold,label\n72393421,TRUE,a\n1.50,,b\n")
    assert pair.get_target_cells(0) == {"x": "72393421", "sold": "TRUE"}


@pytest.mark.parametrize("unit", limits.SIZE_LIMITS)
def test_limits_are_enforced(read_inputs, monkeypatch, unit):
    monkeypatch.setitem(limits.SIZE_LIMITS, unit, 1)
    assert f"{unit}, and the limit is 1" in get_error_message(read_inputs, CLEAN)
    with pytest.raises(TooLargeError):
        limits.check_size_limits(**{unit: 2})


names = st.text('ab0,;"\n\t =', min_size=1, max_size=5).map(lambda name: f"<{name}>")
values = st.floats(-(2.0**20), 2.0**20, width=32)


@given(
    st.lists(st.tuples(names, values, values), min_size=1),
    st.sampled_from(",;\t"),
    st.sampled_from(".,"),
)
def test_csv_writer_output_round_trips(tmp_path_factory, rows, separator, mark):
    rows = [("other", 0.5, 0.25), *rows]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator)
    writer.writerow(["label", "u", "v"])
    for label, *cells in rows:
        writer.writerow([label, *(repr(x).replace(".", mark) for x in cells)])
    path = tmp_path_factory.mktemp("table") / "table.csv"
    path.write_bytes(text.getvalue().encode())
    source = read_pair(path, path, category="label").source
    assert source.labels == [row[0] for row in rows]
    np.testing.assert_array_equal(source.table, [row[1:] for row in rows])


def test_loading_module_does_not_import_torch():
    code = "import sys, transferable.inputs.loading; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
