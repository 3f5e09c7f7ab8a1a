import numpy as np
import pytest
import timm
import torch
from helpers.backbones import seeded_backbones, write_test_images  # noqa: F401
from sklearn.preprocessing import normalize

from transferable.domains import Domain, read_matrix
from transferable.encoders.image.backbones import ImageNetwork
from transferable.encoders.image.embedder import ImageEmbedder
from transferable.encoders.image.extraction import Backbone, extract_features
from transferable.errors import InputError
from transferable.inputs.images.decoding import load_centre_crop
from transferable.pipeline.recipes import frozen

pytestmark = pytest.mark.usefixtures("seeded_backbones")


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    return write_test_images(tmp_path_factory.mktemp("images"))


@pytest.mark.parametrize("name", ["resnet18", "test_resnet", "test_efficientnet", "test_vit"])
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("auto", 0.04)])
def test_embedder_matches_unoptimised_timm_model(name, precision, tolerance, paths):
    network = ImageNetwork(name, 64).eval()
    config = timm.data.resolve_model_data_config(network.model)
    pixels = np.stack([load_centre_crop(path, 64, config["interpolation"]) for path in paths]) / 255
    inputs = torch.tensor((pixels - config["mean"]) / config["std"]).permute(0, 3, 1, 2).float()
    expected = network.model(inputs).detach().numpy()
    actual = ImageEmbedder(network, 64, precision)([path.read_bytes() for path in paths])
    assert np.linalg.norm(actual - expected) < tolerance * np.linalg.norm(expected)


@pytest.mark.parametrize(("precision", "tolerance"), [("auto", 0.04), ("int8", 0.15)])
def test_fused_convolutions_support_1x1_feature_maps(precision, tolerance, paths):
    actual, expected = (
        extract_features(paths, Backbone("resnet18", 32, requested)).rows
        for requested in (precision, "float32")
    )
    assert np.linalg.norm(actual - expected) < tolerance * np.linalg.norm(expected)


@pytest.mark.parametrize("name", ["test_resnet", "test_vit", "pixels"])
def test_image_features_are_independent_of_batch(name, paths):
    all_rows = extract_features(paths, Backbone(name, 64)).rows
    np.testing.assert_array_equal(
        extract_features(paths[::-1], Backbone(name, 64)).rows, all_rows[::-1]
    )
    np.testing.assert_array_equal(
        extract_features(paths[5:6], Backbone(name, 64)).rows, all_rows[5:6]
    )
    assert all_rows.dtype == np.float32
    assert len(np.unique(all_rows, axis=0)) == len(paths)


def test_unknown_backbone_raises_with_its_name(paths):
    with pytest.raises(InputError, match="backbone 'resnet51'"):
        extract_features(paths, Backbone("resnet51"))


def test_frozen_recipe_concatenates_backbones_at_unit_norm(paths, tmp_path):
    names, domain = ["test_resnet", "pixels"], Domain([], [], images=paths)
    frozen.extract(frozen.Settings(backbone=names, size=64), {"all": domain}, [], tmp_path)
    separate_rows = [normalize(extract_features(paths, Backbone(name, 64)).rows) for name in names]
    joined = read_matrix(next(tmp_path.rglob("all.*")))
    np.testing.assert_allclose(joined, np.hstack(separate_rows), atol=1e-6)
