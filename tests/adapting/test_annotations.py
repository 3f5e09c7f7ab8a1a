"""Writing, reading, training on and preserving to_label.csv."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import transferable
from transferable.adapting import adaptation
from transferable.adapting.annotation.csv_file import make_row_names
from transferable.adapting.annotation.reader import read_annotations
from transferable.inputs.loading import read_pair

ADAPT = "adapt source.csv target.csv --method source_only --out out"
CLASSES = ["01", "=Café"]  # Those of the fixture `pair`.
ANNOTATIONS = Path("out/to_label.csv")


def read_csv(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


@pytest.fixture
def filled(run_cli, write_tables):
    """Return a first run's to_label.csv, filled in for a target with classes a and b swapped."""
    target = write_tables(["a", "b", "c"], row_count=150)
    target = target.assign(label=target.label.replace({"a": "b", "b": "a"}))
    target.to_csv("labelled.csv", index=False)
    target.drop(columns="label").to_csv("target.csv", index=False)
    run_cli(ADAPT)
    frame = read_csv(ANNOTATIONS)
    assert list(frame) == ["id", "purpose", "label"]
    assert list(frame.purpose) == ["teach"] * 50 + ["check"] * 50
    assert frame.id.is_unique
    assert set(frame.label) == {""}
    return frame.assign(label=frame.id.map(target.set_index("id").label))


def test_teach_rows_train_and_check_rows_only_score(run_cli, filled):
    filled.to_csv("known.csv", index=False)
    output = run_cli(f"{ADAPT} --known known.csv")[1]
    assert "Adapting and teaching helped" in output
    assert "on 50 labelled target rows" in output
    new = read_csv("labelled.csv").assign(f0=lambda rows: rows.f0.astype(float) + 0.05)
    assert transferable.load("out").predict(new).labels == list(new.label)

    corrupted = filled.assign(label=filled.label.where(filled.purpose == "teach", "c"))
    transferable.adapt(
        "source.csv", "labelled.csv", known=corrupted, method="source_only", out="corrupted"
    )
    minimal = filled[:50].drop(columns="purpose")[::-1]
    result = transferable.adapt(
        "source.csv", "target.csv", known=minimal, method="source_only", out="minimal"
    )
    for name in ("model.json", "model.safetensors", "probabilities.csv"):
        assert (
            len(
                {
                    Path(directory, name).read_bytes()
                    for directory in ("out", "corrupted", "minimal")
                }
            )
            == 1
        )
    assert "are not scored" in result.verdict.facts["Accuracy"]
    assert list(read_csv("minimal/to_label.csv").id[50:]) == list(filled.id[50:])


def test_saved_result_round_trips_and_training_rows_keep_their_labels(write_tables):
    target = write_tables(["a", "=b"])
    target.assign(id="=" + target.id).to_csv("target.csv", index=False)
    wrong_label = "a" if target.label[0] != "a" else "=b"
    known = pd.DataFrame({"id": ["=" + target.id[0]], "label": [wrong_label]})
    result = transferable.adapt("source.csv", "target.csv", known=known, out="out")
    assert result.predictions.labels == [wrong_label, *target.label[1:]]
    transferable.load("out").save("copy")
    loaded = transferable.load("copy")
    assert loaded.verdict == result.verdict
    assert loaded.predictions.ids == result.predictions.ids
    assert np.array_equal(loaded.predictions.probabilities, result.predictions.probabilities)
    transferable.adapt("source.csv", "target.csv", method="svm").model.save("copy")
    assert transferable.load("copy").verdict is transferable.load("copy").predictions is None


EDITS = {
    "every label": lambda frame: frame.to_csv(index=False).encode(),
    "one label": lambda frame: frame.assign(label=["a"] + [""] * 99).to_csv(index=False).encode(),
    "a misspelt label": lambda frame: b"id,purpose,label\ntarget1,teach,aa\n",
    "semicolons": lambda frame: frame.to_csv(index=False, sep=";").encode("utf-8-sig"),
    "utf-16": lambda frame: frame.to_csv(index=False, sep="\t").encode("utf-16"),
    "the next column": lambda frame: b"id,purpose,label\ntarget1,teach,,a\n",
    "over the purpose": lambda frame: b"id,purpose,label\ntarget1,a,\n",
    "no purposes": lambda frame: frame[["id", "label"]].to_csv(index=False).encode(),
    "another target's": lambda frame: b"id,purpose,label\nelsewhere,teach,a\n",
}


def test_edited_annotation_file_is_never_overwritten(run_cli, filled, monkeypatch):
    result = transferable.adapt("source.csv", "target.csv", method="svm")
    for name, edit in EDITS.items():
        ANNOTATIONS.write_bytes(edit(filled))
        result.save("out")
        transferable.load("out").save("out")
        assert "may hold labels" in run_cli(f"predict out target.csv --out {ANNOTATIONS}")[0]
        assert ANNOTATIONS.read_bytes() == edit(filled), name

    content = filled.to_csv(index=False)
    ANNOTATIONS.write_text(content)
    filled[:10].to_csv("fewer.csv", index=False)
    filled.assign(label="a").to_csv("other.csv", index=False)
    for options in ("--seed 1", "--known fewer.csv"):
        assert f"add --known {ANNOTATIONS}" in run_cli(f"{ADAPT} {options}")[1]
    assert "--known contradicts" in run_cli(f"{ADAPT} --known other.csv")[1]
    assert "was not replaced" not in run_cli(f"{ADAPT} --known {ANNOTATIONS}")[1]
    assert "is an input" in run_cli(f"{ADAPT} --known out/predictions.csv")[0]
    assert "may hold labels" in run_cli("predict out target.csv --out fewer.csv")[0]
    assert ANNOTATIONS.read_text() == content

    # Saved from the spreadsheet while a run is under way, into an otherwise empty directory.
    shutil.rmtree("out")
    write = adaptation.write_results
    monkeypatch.setattr(
        adaptation, "write_results", lambda *a: (write(*a), ANNOTATIONS.write_text(content))
    )
    result.save("out")
    assert ANNOTATIONS.read_text() == content


def test_corrected_known_file_gets_a_note_that_names_the_differing_rows(run_cli, filled):
    filled.to_csv(ANNOTATIONS, index=False)
    filled.loc[[3, 60], "label"] = "a" if filled.label[3] != "a" else "b", ""
    filled.to_csv("download.csv", index=False)
    output = run_cli(f"{ADAPT} --known download.csv")[1]
    assert (
        f"2 labels that --known contradicts, for the ids {filled.id[3]!r}, {filled.id[60]!r}."
        in (output)
    )
    assert "add --known" not in output


def test_annotation_file_gains_labels_from_another_known_file(run_cli, filled):
    for count in (10, 70):
        filled[:count].to_csv("known.csv", index=False)
        run_cli(f"{ADAPT} --known known.csv")
        assert read_csv(ANNOTATIONS)[:count].equals(filled[:count])
        assert list(read_csv(ANNOTATIONS).id) == list(filled.id)


def test_adapt_refuses_to_replace_probabilities_next_to_format_1_model(run_cli, write_tables):
    write_tables()
    shutil.copytree(Path(__file__).parent / "stored/version1_table", "out")
    Path("out/probabilities.csv").write_text("user data")
    assert "not from an earlier run" in run_cli(ADAPT)[0]


@pytest.fixture
def pair():
    source = pd.DataFrame({"code": list("pqrs"), "x": [1, 2, 3, 4], "kind": ["01", "=Café"] * 2})
    target = pd.DataFrame({"code": ["007", "=A1", "NA", "08", "8", "x", "x"], "x": range(7)})
    return read_pair(source, target, "kind", id="code")


@pytest.mark.parametrize(
    "content",
    [
        "id,purpose,label\n007,teach,01\n'=A1,check,'=Café\nNA,teach,\n",
        "\ufeffID;Purpose;Label\r\n7;Teach;1\r\n;;\r\n=A1;CHECK; =café \r\n\r\n",
        "label\tnotes\tid\tpurpose\n1.0\tsure\t'007\t\n=Café\t\t'=A1\tcheck\n?\t\tNA\tteach\n",
        "code,purpose,kind\n007,teach,01\n007,teach,01\n=A1,check,=Café\ngone,teach,\n",
    ],
)
def test_read_annotations_accepts_spreadsheet_formats(pair, content):
    Path("known.csv").write_bytes(content.encode())
    annotations = read_annotations("known.csv", pair, CLASSES)
    labelled = [(a.row, a.purpose, a.label) for a in annotations if a.label]
    assert labelled == [(0, "teach", "01"), (1, "check", "=Café")]


def test_read_annotations_distinguishes_duplicate_ids_in_workbook(pair):
    names = make_row_names(pair.target.ids)
    assert names == ["007", "=A1", "NA", "08#3", "8#4", "x#5", "x#6"]
    pd.DataFrame({"id": [7, *names[2:]], "label": 1}).to_excel("known.xlsx", index=False)
    assert [a.row for a in read_annotations("known.xlsx", pair, CLASSES)] == [0, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"id,label\n9,01\n", "no row with the id '9'"),
        (b"id,label\nx,01\n", "matches 2 rows"),
        (b"id,label\n7,dog\n", "no class 'dog'"),
        (b"id,purpose,label\n7,check,=Cafe\n", "Did you mean '=Café'"),
        (b"id,purpose,label\n7,test,01\n", "not teach or check"),
        (b"id,purpose,label\n7,teach,01\n7,check,01\n", "occurs twice"),
        (b"id,answer\n7,01\n", "columns id and label"),
        (b"row,label\n7,01\n", "columns id and label"),
        (b"id,label\n7,=Caf\xe9\n", "--known-encoding cp1252"),
    ],
)
def test_read_annotations_rejects_ambiguous_rows(pair, content, message):
    Path("known.csv").write_bytes(content)
    with pytest.raises(transferable.InputError, match=message):
        read_annotations("known.csv", pair, CLASSES)
