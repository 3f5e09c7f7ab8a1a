import numpy as np
import pytest
import timm
import torch
from helpers.backbones import seeded_backbones, write_test_images  # noqa: F401
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import transferable
from transferable.encoders.image import extraction
from transferable.encoders.image.extraction import Backbone, extract_features
from transferable.encoders.onednn.quantisation import quantise_linear_layers
from transferable.encoders.onednn.vision_transformer import prepare_vision_transformer
from transferable.runtime.compute import precision

CPU = torch.device("cpu")
pytestmark = pytest.mark.skipif(not precision.has_onednn(CPU), reason="needs an x86 processor")


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    return write_test_images(tmp_path_factory.mktemp("images"), 6)


@given(st.integers(1, 70), st.integers(1, 40), st.booleans(), st.integers(-6, 6))
def test_int8_linear_error_is_bounded_at_any_input_scale(input_count, output_count, bias, power):
    torch.manual_seed(0)
    layer = nn.Linear(input_count, output_count, bias)
    rows = torch.randn(5, input_count) * torch.tensor([0, 1, 1, 1, 10.0**power])[:, None]
    with torch.no_grad():
        expected = layer(rows)
        quantise_linear_layers(layer)
        actual = layer(rows)
        assert actual[1].equal(layer(rows[1:2])[0])
    bound = 0.02 * rows.norm(dim=1, keepdim=True) * layer.weight.norm(dim=1) + 1e-6
    assert ((actual - expected).abs() <= bound).all()


@pytest.mark.usefixtures("seeded_backbones")
@pytest.mark.parametrize("name", ["resnet18", "test_efficientnet", "test_convnext", "test_vit"])
def test_int8_features_are_close_to_float32_and_independent_of_batch(name, paths):
    expected = extract_features(paths, Backbone(name, 64, "float32")).rows
    actual = extract_features(paths, Backbone(name, 64, "int8"))
    assert actual.precision == "int8"
    assert 0 < np.linalg.norm(actual.rows - expected) < 0.1 * np.linalg.norm(expected)
    extraction._load_embedder.cache_clear()  # Simulate a process that has seen no other image.
    single_row = extract_features(paths[5:], Backbone(name, 64, "int8")).rows
    np.testing.assert_array_equal(single_row, actual.rows[5:])


@pytest.mark.parametrize("pooling", ["token", "avg"])
@torch.no_grad()
def test_transformer_rewrite_keeps_output_and_shrinks_outlier_channel(pooling):
    torch.manual_seed(0)
    model = timm.create_model("test_vit", img_size=32, global_pool=pooling).eval()
    norm, inputs = model.blocks[0].norm1, torch.randn(4, 3, 32, 32)
    norm.weight[0], norm.bias[0] = 100, 50
    expected = model(inputs[2:])
    prepare_vision_transformer(model, inputs[:2])
    torch.testing.assert_close(model(inputs[2:]), expected, atol=1e-4, rtol=1e-4)
    assert norm.weight[0] < 20 * norm.weight.median()


@pytest.mark.parametrize(
    ("requested", "backbone", "has_bfloat16", "has_onednn", "expected"),
    [
        ("auto", "resnet50.tv_in1k", False, True, "int8"),
        ("auto", "resnet50.tv_in1k", True, True, "bfloat16"),
        ("auto", "resnet50.tv_in1k", False, False, "float32"),
        ("auto", "resnet18", False, True, "float32"),
        ("int8", "resnet18", True, True, "int8"),
        ("int8", "resnet18", True, False, "float32"),
        ("float32", "resnet50.tv_in1k", False, True, "float32"),
    ],
)
def test_resolve_extraction_precision(
    requested, backbone, has_bfloat16, has_onednn, expected, monkeypatch
):
    monkeypatch.setattr(precision, "has_bfloat16", lambda _: has_bfloat16)
    monkeypatch.setattr(precision, "_HAS_ONEDNN", has_onednn)
    assert precision.resolve_extraction_precision(requested, backbone, CPU) == expected


@pytest.mark.usefixtures("seeded_backbones")
def test_int8_model_predicts_without_int8_kernels(paths, tmp_path, monkeypatch):
    monkeypatch.setenv("TRANSFERABLE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(precision, "has_bfloat16", lambda _: False)
    monkeypatch.setattr(precision, "INT8_VALIDATED_BACKBONES", {"test_resnet"})
    for name in "ab":
        (tmp_path / "source" / name).mkdir(parents=True)
    for path, name in zip(paths, "ababab", strict=True):
        (tmp_path / "source" / name / path.name).write_bytes(path.read_bytes())
    options = {"backbone": "test_resnet", "method": "nearest", "out": tmp_path / "out"}
    adapted = transferable.adapt(tmp_path / "source", paths, **options)
    assert adapted.model.metadata.backbone.precision == "int8"
    monkeypatch.setattr(precision, "_HAS_ONEDNN", False)
    float32_predictions = transferable.load(tmp_path / "out").predict(paths)
    assert float32_predictions.labels == adapted.predictions.labels == list("ababab")
    assert not np.array_equal(float32_predictions.probabilities, adapted.predictions.probabilities)
