"""ONNX Runtime against `predict`, with inputs made by the code of docs/export.md."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
import timm
import torch
from helpers.backbones import write_test_images
from helpers.text_models import save_tiny_text_model
from scipy import sparse

import transferable
from transferable.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def manual():
    page, names = (Path(__file__).parents[2] / "docs/export.md").read_text("utf-8"), {}
    exec("\n".join(re.findall(r"(?s)```python\n(.*?)```", page)), names)
    return names


@pytest.fixture(autouse=True)
def float32_backbones(monkeypatch):
    monkeypatch.setenv("TRANSFERABLE_WORKERS", "1")
    monkeypatch.setattr("transferable.runtime.compute.precision.has_bfloat16", lambda _: False)


def assert_export_matches(manual, make_inputs, source, new, **options):
    transferable.adapt(source, new, method="source_only", out="model", **options)
    transferable.export("model", "model.onnx")
    onnx.checker.check_model("model.onnx")
    assert [path.name for path in Path().glob("*.onnx*")] == ["model.onnx"]
    assert b"site-packages" not in Path("model.onnx").read_bytes()
    expected = transferable.load("model").predict(new)
    for rows in slice(None), slice(1):
        labels, probabilities = manual["predict"]("model.onnx", make_inputs, new[rows])
        assert labels.tolist() == expected.labels[rows]
        np.testing.assert_allclose(probabilities, expected.probabilities[rows], atol=2e-4)
    assert len(set(expected.labels)) > 1


def make_table(seed, row_count=120):
    rng = np.random.default_rng(seed)
    shops = rng.choice([f"Shop {index}" for index in range(40)], row_count)
    times = pd.Timestamp("2023-06-01") + pd.to_timedelta(rng.integers(4e7, size=row_count), "s")
    size = rng.normal(size=row_count)
    frame = pd.DataFrame(
        {
            "size": np.where(rng.random(row_count) < 0.1, np.nan, size),
            "colour": rng.choice(["red", "blue", "?"], row_count),
            "when": times.where(rng.random(row_count) > 0.1),
            "dose": np.where(rng.random(row_count) < 0.1, -999, rng.random(row_count)),
            "shop": np.where(rng.random(row_count) < 0.01, "", shops),
            "tags": [["a", "b", str(shop)][: rng.integers(4)] for shop in shops],
            "vector": rng.normal(size=(row_count, 3)).tolist(),
        }
    )
    return frame.assign(label=np.where(size + (frame.colour == "red") > 0.3, "süß", "007"))


def make_reviews(subject):
    labels = ["good", "bad"] * 10
    texts = [f"the {subject} was {'very ' * 2 * row}{label}" for row, label in enumerate(labels)]
    titles = [f"the film was {label} {'rate ' * (row % 3)}" for row, label in enumerate(labels)]
    titles[3] = "the soup"
    return pd.DataFrame(
        {"body": texts, "title": titles, "size": np.arange(20) % 7, "label": labels}
    )


def test_table_with_every_column_type_matches_predict(manual):
    new = make_table(1).drop(columns="label")
    new.loc[:2, "colour"] = "RED", "green", None
    assert_export_matches(manual, manual["make_table_inputs"], make_table(0), new)
    metadata = {p.key: json.loads(p.value) for p in onnx.load("model.onnx").metadata_props}
    assert metadata["classes"] == ["007", "süß"]
    assert set(metadata["inputs"]) == {*new.columns, "colour.hashes", "shop.hashes", "tags.hashes"}


def test_sparse_matrix_with_empty_columns_matches_predict(manual):
    rows = np.zeros((40, 30), np.float32)
    rows[:, [3, 7, 20]] = np.random.default_rng(0).poisson(2, (40, 3))
    lines = [f"{int(row[3] > 1)} 3:{row[3]} 7:{row[7]} 20:{row[20]} 29:0\n" for row in rows]
    Path("source.svmlight").write_text("".join(lines))

    def make_inputs(matrix, _):
        return {"matrix": matrix.toarray()}

    assert_export_matches(manual, make_inputs, "source.svmlight", sparse.csr_array(rows))


@pytest.mark.parametrize(
    ("backbone", "columns"), [("counts", ["size"]), ("counts", []), ("transformer", ["size"])]
)
def test_text_matches_predict(manual, tmp_path, backbone, columns):
    backbone = backbone if backbone == "counts" else save_tiny_text_model(tmp_path)
    source, new = make_reviews("film"), make_reviews("meal")
    texts = ["body", "title"]
    source, new = source[[*texts, *columns, "label"]], new[[*texts, *columns]]
    options = {"backbone": backbone, "text": texts}
    assert_export_matches(manual, manual["make_table_inputs"], source, new, **options)


@pytest.mark.parametrize("backbone", ["pixels", "local-dir:backbone"])
def test_images_match_predict(manual, backbone):
    torch.manual_seed(0)
    timm.models.save_for_hf(timm.create_model("test_vit"), "backbone", safe_serialization=True)
    Path("images").mkdir()
    paths = write_test_images(Path("images").resolve())
    source = pd.DataFrame({"path": map(str, paths), "label": ["a", "b"] * 5})
    assert_export_matches(manual, manual["make_image_inputs"], source, paths, backbone=backbone)


def test_command_writes_file_and_protects_model_files(run_cli):
    table = make_table(0)[["size", "label"]]
    transferable.adapt(table, table[["size"]], method="source_only", out="model")
    run_cli("export model --out new/model.onnx")
    assert [value.name for value in onnx.load("new/model.onnx").graph.input] == ["size"]
    with pytest.raises(InputError, match="would be replaced"):
        transferable.export("model", "model/model.json")


def test_format_2_is_refused():
    with pytest.raises(InputError, match=r"format 1 or 2.*adapt` again"):
        transferable.export(Path(__file__).parent / "stored/version2_table", "model.onnx")
    assert not Path("model.onnx").exists()


def test_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr("transferable.adapting.export.find_spec", lambda _: None)
    with pytest.raises(InputError, match=r"transferable\[export\]"):
        transferable.export("model", "model.onnx")
