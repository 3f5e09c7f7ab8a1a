"""End-to-end training of a small backbone on images of digits."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers.synthetic_data import BASELINES, make_fast_estimator

from transferable import Images, InputError
from transferable.datasets.prepare import prepare
from transferable.domains import read_domains
from transferable.training.backbone.resized_crops import (
    apply_crop_transforms,
    sample_crop_transforms,
)
from transferable.training.optimiser import NesterovSGD
from transferable.training.reference import ReferenceRecipe

IMAGE_PARAMS = {
    "backbone": "test_resnet",
    "size": 32,
    "pretrained": False,
    "backbone_rate": 1,
    "flip": False,
}


@pytest.fixture(scope="module")
def digit_images(tmp_path_factory):
    directory = tmp_path_factory.mktemp("raw") / "digits"
    prepare("digits", {"rows": 300}, directory)
    source, target = (read_domains(directory)[name] for name in ("handwritten", "printed"))
    return (
        Images(source.images, **IMAGE_PARAMS),
        source.labels,
        Images(target.images[::10], **IMAGE_PARAMS),
    )


def fit_method(name, digit_images, **params):
    source, labels, target = digit_images
    return make_fast_estimator(name, **{"batch_size": 8} | params).fit(
        source, labels, X_target=target
    )


def get_stem_weight(model):
    return next(p for p in model.extractor.parameters() if p.ndim == 4).detach()


@pytest.mark.parametrize("name", BASELINES)
def test_adaptation_loss_changes_backbone_weights(name, digit_images):
    model, control = fit_method(name, digit_images), fit_method(name, digit_images, weight=0)
    assert not torch.allclose(get_stem_weight(model), get_stem_weight(control))
    np.testing.assert_allclose(model.predict_proba(digit_images[2]).sum(1), 1)
    assert model.transform(digit_images[2]).shape == (30, model.width)


def test_backbone_trained_from_scratch_fits_source(digit_images):
    model = fit_method(
        "dann", digit_images, steps=150, batch_size=32, learning_rate=1e-2, weight_decay=0
    )
    assert model.score(*digit_images[:2]) > 0.8


def test_tada_records_local_domain_loss_on_images(digit_images):
    assert "local domain" in fit_method("tada", digit_images).history_


def test_gta_generator_outputs_32x32_rgb_images(digit_images):
    gta = fit_method("gta", digit_images)
    assert gta.generate_inputs(torch.zeros(4, gta.width), torch.tensor([0, 1])).shape == (
        4,
        3,
        32,
        32,
    )


def test_training_uses_random_crops_and_prediction_centre_crops(digit_images):
    images, cpu = digit_images[2], torch.device("cpu")
    (batch,) = images.iter_batches(torch.zeros(1, 20, dtype=torch.long), cpu)
    assert len(batch.unique(dim=0)) > 5
    assert next(images.iter_blocks(cpu)).equal(next(images.iter_blocks(cpu)))


@pytest.mark.parametrize("name", ["tat", "acda", "meda", "auto"])
def test_feature_only_method_rejects_images(name, digit_images):
    with pytest.raises(InputError, match="works on features"):
        fit_method(name, digit_images) if name != "meda" else make_fast_estimator(name).fit(
            *digit_images[:2], X_target=digit_images[2]
        )


def fit_by_reference_recipe(name, digit_images, **params):
    source, labels, target = digit_images
    return fit_method(name, (replace(source, reference=True), labels, target), **params)


@pytest.mark.parametrize(
    "name", ["source_only", "dann", "cdan", "dan", "jan", "mcc", "adda", "mcd"]
)
def test_reference_recipe_updates_backbone_and_its_batch_norm(name, digit_images):
    first, second = (fit_by_reference_recipe(name, digit_images, steps=n) for n in (2, 4))
    assert not torch.allclose(get_stem_weight(first), get_stem_weight(second))
    norm = next(m for m in second.extractor.modules() if isinstance(m, torch.nn.BatchNorm2d))
    assert norm.num_batches_tracked >= 4
    np.testing.assert_allclose(second.predict_proba(digit_images[2]).sum(1), 1)


def test_method_without_reference_recipe_refuses_it(digit_images):
    with pytest.raises(InputError, match="VADA has no reference recipe"):
        fit_by_reference_recipe("vada", digit_images)


def test_nesterov_sgd_matches_torch():
    torch.manual_seed(0)
    network, rows = torch.nn.Linear(3, 2), torch.randn(5, 3)
    expected = deepcopy(network)
    optimiser = NesterovSGD(network, 0.1, ReferenceRecipe())
    reference = torch.optim.SGD(expected.parameters(), 0.01, 0.9, weight_decay=0.1, nesterov=True)
    for _ in range(4):
        gradients = optimiser.compute_gradients(network(rows).square().sum(), [network], False)
        optimiser.apply_gradients(gradients, torch.tensor(0.01))
        reference.zero_grad()
        expected(rows).square().sum().backward()
        reference.step()
    torch.testing.assert_close(network.weight, expected.weight)


def test_resized_crops_stay_inside_image_and_flip_only_if_requested():
    torch.manual_seed(0)
    plain, flipped = (sample_crop_transforms(torch.Size([200]), flip) for flip in (False, True))
    assert (flipped.abs().sum(2) <= 1 + 1e-6).all()
    assert (plain[:, 0, 0] > 0).all()
    assert 0.3 < (flipped[:, 0, 0] < 0).float().mean() < 0.7
    pixels = torch.randint(256, (1, 6, 6, 3), dtype=torch.uint8)
    whole = apply_crop_transforms(pixels, torch.eye(2, 3)[None], 6)
    torch.testing.assert_close(whole, pixels.permute(0, 3, 1, 2) / 127.5 - 1)
