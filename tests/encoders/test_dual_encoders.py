"""CLIP and SigLIP image towers, against transformers' own implementation."""

import pytest
import torch
from helpers.dual_encoders import TOWER, save_tiny_dual_encoder

from transferable import InputError
from transferable.encoders.image.backbones import ImageNetwork
from transferable.utils.atomic_io import write_json


@pytest.mark.parametrize("kind", ["clip", "siglip"])
def test_image_tower_matches_transformers(kind, tmp_path):
    reference = save_tiny_dual_encoder(tmp_path, kind)
    network, pixels = ImageNetwork(f"local-dir:{tmp_path}", 32).eval(), torch.randn(3, 3, 32, 32)
    expected = reference.get_image_features(pixel_values=pixels).pooler_output
    torch.testing.assert_close(network.model(pixels), expected, atol=1e-4, rtol=1e-4)
    assert network.interpolation == "bicubic"


def test_missing_weights_raise_input_error(tmp_path):
    write_json(tmp_path / "config.json", {"model_type": "clip", "vision_config": TOWER})
    with pytest.raises(InputError, match=r"model\.safetensors"):
        ImageNetwork(f"local-dir:{tmp_path}", 224)
