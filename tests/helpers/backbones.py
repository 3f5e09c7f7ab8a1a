"""Small test images, and seeded weights that replace pretrained ones."""

import numpy as np
import pytest
import torch
from PIL import Image

from transferable.encoders.image import backbones, extraction
from transferable.training.backbone import trunk_cache


def write_test_images(directory, count=10):
    rng = np.random.default_rng(0)
    for index in range(count):
        pixels = rng.integers(0, 256, (4, 5, 3), np.uint8)
        Image.fromarray(pixels).resize((70, 50)).save(directory / f"{index}.jpg")
    return sorted(directory.iterdir())


@pytest.fixture
def seeded_backbones(monkeypatch):
    create = backbones._create_model

    def create_seeded_model(name, size, pretrained, head):
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            model = create(name, size, False, True)
            for module in model.modules():
                if isinstance(module, torch.nn.BatchNorm2d):
                    for values in module.weight.data, module.running_var, module.running_mean:
                        values.uniform_(0.5, 1).sub_(0.75 * (values is module.running_mean))
        if not head:
            model.reset_classifier(0)
        return model

    monkeypatch.setattr(backbones, "_create_model", create_seeded_model)
    monkeypatch.setattr(trunk_cache, "TRUNK_CACHE", trunk_cache.TensorCache())
    monkeypatch.setenv("TRANSFERABLE_WORKERS", "1")
    yield
    extraction._load_embedder.cache_clear()
    extraction._resolve_backbone.cache_clear()
    backbones.inspect_image_backbone.cache_clear()
