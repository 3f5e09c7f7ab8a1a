"""Stages reuse a backbone's output through the stage cache, without a change to any result."""

import numpy as np
import pytest
import torch
from helpers.backbones import seeded_backbones, write_test_images  # noqa: F401

from transferable import DANN, Images
from transferable.domains import Domain, read_matrix
from transferable.encoders.image import backbones, extraction
from transferable.encoders.image.embedder import ImageEmbedder
from transferable.encoders.image.extraction import Backbone, extract_features
from transferable.pipeline.recipes import logits
from transferable.training import loop
from transferable.training.backbone import trunk_cache

pytestmark = pytest.mark.usefixtures("seeded_backbones", "stage_cache_directory")
BACKBONE = Backbone("test_resnet", 32, "float32")


@pytest.fixture
def paths(tmp_path_factory):
    return write_test_images(tmp_path_factory.mktemp("images"), 6)


@pytest.fixture
def embedded_files(monkeypatch):
    """Record every file that passes through a frozen network."""
    files, embed = [], ImageEmbedder.__call__

    def record_files(embedder, batch):
        files.extend(batch)
        return embed(embedder, batch)

    monkeypatch.setattr(ImageEmbedder, "__call__", record_files)
    return files


def test_each_image_is_embedded_once(paths, embedded_files, monkeypatch):
    extract_features(paths[2:], BACKBONE)
    actual = extract_features(paths, BACKBONE)
    assert len(embedded_files) == len(paths)
    monkeypatch.delenv("TRANSFERABLE_IN_STAGE")
    expected = extract_features(paths, BACKBONE)
    np.testing.assert_array_equal(actual.rows, expected.rows)
    assert actual.precision == expected.precision


def test_changed_weights_are_not_served_from_cache(paths, monkeypatch):
    before, create = extract_features(paths, BACKBONE).rows, backbones._create_model

    def create_changed_model(*arguments):
        model = create(*arguments)
        next(model.parameters()).data.neg_()
        return model

    monkeypatch.setattr(backbones, "_create_model", create_changed_model)
    for function in (
        extraction._load_embedder,
        extraction._resolve_backbone,
        backbones.inspect_image_backbone,
    ):
        function.cache_clear()  # Simulate a new process.
    assert not np.allclose(before, extract_features(paths, BACKBONE).rows)


@pytest.mark.parametrize(("name", "is_shared"), [("test_resnet", True), ("levit_128s", False)])
def test_logits_match_whole_network(name, is_shared, paths, embedded_files, tmp_path):
    paths = paths[:2]
    if is_shared:
        extract_features(paths, BACKBONE)
    settings = logits.Settings(backbone=name, size=32, precision="float32")
    logits.extract(settings, {"a": Domain(["0", "1"], ["x"] * 2, images=paths)}, [], tmp_path)
    assert len(embedded_files) == 2
    embedder = ImageEmbedder(backbones.ImageNetwork(name, 32, head=True), 32, "float32")
    expected = embedder([path.read_bytes() for path in paths])
    actual = read_matrix(tmp_path / "rows/a.safetensors")
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)


def test_fit_in_new_process_reuses_trunk_maps(paths, embedded_files, monkeypatch):
    monkeypatch.setattr(loop, "HEAD_STEPS", 2)

    def fit_predict():
        monkeypatch.setattr(trunk_cache, "TRUNK_CACHE", trunk_cache.TensorCache())
        source, target = (Images(files, "test_resnet", 64) for files in (paths[:4], paths[4:]))
        model = DANN(steps=2, batch_size=2).fit(source, list("abab"), X_target=target)
        return model.predict_proba(target).tobytes()

    results = {fit_predict(), fit_predict()}
    assert len(embedded_files) == len(paths)
    monkeypatch.delenv("TRANSFERABLE_IN_STAGE")
    assert results == {fit_predict()}
