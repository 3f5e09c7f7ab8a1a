import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import transferable
from transferable.adapting.model import DoNotUseWarning, load
from transferable.errors import InputError

# Written by earlier releases. Never regenerate one: a new format gets a new directory.
STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize("name", sorted(path.name for path in STORED.iterdir() if path.is_dir()))
def test_stored_model_reproduces_its_predictions(name):
    expected = pd.read_csv(STORED / name / "predictions.csv", dtype={"id": str, "label": str})
    (rows,) = (STORED / name).glob("rows*")
    predictions = load(STORED / name).predict(rows)
    assert predictions.ids == expected.id.tolist()
    assert predictions.labels == expected.label.tolist()
    np.testing.assert_allclose(predictions.confidence, expected.confidence, atol=1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 4}, "Upgrade transferable"),
        ({"classes": None}, "classes: Input should be a valid list"),
        ({"weights_sha256": "0"}, "damaged or from another run"),
        ({"format": "another tool's"}, "is not a model"),
    ],
)
def test_load_rejects_invalid_metadata(change, message):
    path = shutil.copytree(STORED / "version1_table", Path("model")) / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=message):
        load("model")


def test_predict_rejects_missing_column():
    Path("new.csv").write_text("width,depth\n1.5,2\n")
    with pytest.raises(InputError, match="lacks the source's column 'height'"):
        load(STORED / "version1_table").predict("new.csv")


def test_format_1_model_rejects_missing_values():
    Path("new.csv").write_text("width,height\n1.5,\n")
    with pytest.raises(InputError, match="missing values in 'height'"):
        load(STORED / "version1_table").predict("new.csv")


EDITS = {
    "swap classes": lambda content: content["classes"].reverse(),
    "remove class": lambda content: content["classes"].pop(),
    "add class": lambda content: content["classes"].append("zebra"),
    "remove encoder": lambda content: content.pop("encoder"),
    "clear encoder": lambda content: content.update(encoder=None),
    "remove layout": lambda content: content.pop("layout"),
    "remove category": lambda content: content["encoder"]["columns"]["categories"].popitem(),
}


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("edit", EDITS)
def test_edited_metadata_raises_error_that_names_the_file(edit, version):
    path = shutil.copytree(STORED / "version2_table", Path("model")) / "model.json"
    if version == 3:
        load("model").save("model")
    content = json.loads(path.read_text())
    assert content["format_version"] == version
    EDITS[edit](content)
    path.write_text(json.dumps(content))
    with pytest.raises(InputError, match=r"model\.json"):
        load("model").predict("model/rows.csv")


def test_checksum_detects_renamed_class_and_ignores_formatting():
    load(STORED / "version2_table").save("model")
    path = Path("model/model.json")
    path.write_text(json.dumps(json.loads(path.read_text()), indent=4))
    assert load("model").metadata.classes == ["007", "mug"]
    path.write_text(path.read_text().replace('"007"', '"008"'))
    with pytest.raises(InputError, match=r"model\.json has been edited"):
        load("model")


@pytest.mark.parametrize("name", ["version1_table", "version1_deep_images", "version2_table"])
def test_migrated_model_predicts_the_same_after_saving(name):
    (rows,) = (STORED / name).glob("rows*")
    (model := load(STORED / name)).save("model")
    actual = load("model").predict(rows).probabilities
    np.testing.assert_array_equal(actual, model.predict(rows).probabilities)


def test_predict_repeats_the_reason_for_do_not_use(run_cli, write_tables, monkeypatch):
    target = write_tables(["a", "b"]).assign(label=lambda t: t.label.map({"a": "b", "b": "a"}))
    summary = transferable.adapt("source.csv", target, method="svm", out="out").verdict
    assert summary.do_not_use
    Path("out/verdict.json").unlink()  # A model is handed over without it.
    with pytest.warns(DoNotUseWarning) as records:
        load("out").predict(target)
    assert [str(record.message) for record in records] == [summary.headline]
    monkeypatch.setattr("sys.stderr", sys.stdout)
    status, output = run_cli("predict out target.csv --out new.csv")
    assert (status, output.count(summary.headline)) == (0, 1)


def test_tilde_expands_to_the_home_directory(run_cli, write_tables, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    write_tables()
    result = transferable.adapt("~/source.csv", "~/target.csv", method="svm", out="~/first")
    result.save("~/second")
    result.model.save("~/third")
    load("~/first").save("~/fourth")
    assert run_cli("predict ~/third ~/target.csv --out ~/new.csv")[0] == 0
    assert "is an input" in run_cli("predict ~/third ~/target.csv --out target.csv")[0]
    assert len(list(tmp_path.glob("*/model.json"))) == 4
    assert Path("new.csv").exists()
    assert not Path("~").exists()
