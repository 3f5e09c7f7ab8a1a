"""Image backbones in `adapt`, with tiny local timm models that have random weights."""

import json
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from PIL import Image

import transferable
from transferable.encoders import weights
from transferable.encoders.cache import extract_cached_image_features
from transferable.encoders.image import backbones
from transferable.encoders.image.backbones import ImageNetwork
from transferable.encoders.image.extraction import Backbone
from transferable.encoders.resolution import resolve_image_backbone
from transferable.errors import InputError
from transferable.runtime.compute import precision


def save_model(architecture, seed=0):
    torch.manual_seed(seed)
    model = timm.create_model(architecture)
    timm.models.save_for_hf(model, "model", safe_serialization=True)
    return "local-dir:model"


@pytest.fixture(autouse=True)
def paths(tmp_path, monkeypatch):
    """Write wide images whose class shows only in their leftmost 3%."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TRANSFERABLE_CACHE", "cache")
    monkeypatch.setenv("TRANSFERABLE_WORKERS", "1")
    for domain, levels in {"source": (120, 122, 124), "target": (121, 123)}.items():
        for label in "blue", "red":
            Path(domain, label).mkdir(parents=True)
            for level in levels:
                image = Image.new("RGB", (400, 100), (level,) * 3)
                image.paste(label, (0, 0, 12, 100))
                image.save(f"{domain}/{label}/{level}.png")
    return sorted(Path("target").glob("*/*"))


@pytest.mark.parametrize("architecture", ["test_resnet", "test_vit"])
def test_adapt_sees_whole_image_at_backbone_size(architecture, paths):
    name = save_model(architecture)
    result = transferable.adapt("source", "target", backbone=name, method="nearest", out="out")
    assert result.predictions.labels == ["blue", "blue", "red", "red"]
    stored = json.loads(Path("out/model.json").read_text())["backbone"]
    assert (stored["size"], stored["crop"]) == (160, False)
    assert stored["name"] == f"local-dir:{Path('model').resolve()}"
    assert transferable.load("out").predict(paths).labels == result.predictions.labels
    # Benchmarks and earlier formats have no `crop`, and do not see the edge.
    cropped = extract_cached_image_features(paths, Backbone(name, 64))
    np.testing.assert_array_equal(cropped[:2], cropped[2:])


def test_changed_weights_are_refused_and_not_served_from_cache(paths):
    name = save_model("test_resnet")
    transferable.adapt("source", "target", backbone=name, method="nearest", out="out")
    old_rows = extract_cached_image_features(paths, Backbone(name))
    save_model("test_resnet", seed=1)
    with pytest.raises(InputError, match=r"weights of the backbone 'local-dir:.*' have changed"):
        transferable.load("out").predict(paths)
    assert not np.allclose(extract_cached_image_features(paths, Backbone(name)), old_rows)


def test_hub_names_load_and_default_backbones_request_pinned_revision(monkeypatch):
    save_model("test_resnet")
    requests = []

    def download_file(repo_id, filename, revision=None, **_):
        requests.append((repo_id, revision))
        return f"model/{filename}"

    monkeypatch.setattr("timm.models._hub.hf_hub_download", download_file)
    monkeypatch.setitem(weights.PINNED_REVISIONS, "test_resnet.r160_in1k", "abc")
    names = "local-dir:model", "hf-hub:owner/model@def", "test_resnet.r160_in1k"
    states = [ImageNetwork(name, 64).model.state_dict().values() for name in names]
    assert len(set(map(weights.hash_weights, states))) == 1
    assert set(requests) == {("owner/model", "def"), ("timm/test_resnet.r160_in1k", "abc")}


@pytest.mark.parametrize(
    ("has_bfloat16", "is_validated", "expected"),
    [(True, True, "bfloat16"), (False, True, "int8"), (False, False, "float32")],
)
def test_stored_bfloat16_is_never_emulated(has_bfloat16, is_validated, expected, monkeypatch):
    name = resolve_image_backbone(Backbone(save_model("test_resnet"))).name
    monkeypatch.setattr(precision, "has_bfloat16", lambda _: has_bfloat16)
    monkeypatch.setattr(precision, "_HAS_ONEDNN", True)
    monkeypatch.setattr(precision, "INT8_VALIDATED_BACKBONES", {name} if is_validated else set())
    assert resolve_image_backbone(Backbone(name, 64, "bfloat16")).precision == expected


@pytest.mark.parametrize(("stored", "expected"), [("bfloat16", "float32"), ("auto", "int8")])
def test_only_new_dinov2_models_use_int8(stored, expected, monkeypatch):
    monkeypatch.setattr(precision, "has_bfloat16", lambda _: False)
    monkeypatch.setattr(precision, "_HAS_ONEDNN", True)
    monkeypatch.setattr(backbones, "inspect_image_backbone", lambda *_: (518, "digest"))
    backbone = Backbone(precision.DINOV2_BACKBONE, precision=stored)
    assert resolve_image_backbone(backbone).precision == expected
