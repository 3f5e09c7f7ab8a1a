"""Every registered method on a real or fake CUDA device."""

import pickle

import numpy as np
import pytest
import torch
from helpers.backbones import seeded_backbones, write_test_images  # noqa: F401
from helpers.fake_cuda import GpuError, use_fake_cuda, use_real_or_fake_cuda
from helpers.synthetic_data import BASELINES, METHODS, make_fast_estimator, make_shifted_blobs
from scipy import sparse

from transferable import Images
from transferable.model.serialisation import load_predictor, save_predictor
from transferable.training import loop
from transferable.training.backbone.finetune import (
    FinetuneConfig,
    embed_with_weights,
    finetune_backbone,
)

X, y, TARGET, _ = make_shifted_blobs(rows=30, columns=12)
IMAGE_PARAMS = {"backbone": "test_resnet", "size": 32}


@pytest.mark.parametrize(
    "operation",
    [
        lambda rows: rows + torch.ones(2),
        lambda rows: torch.cat([rows, torch.ones(2, 2)]),
        lambda rows: torch.ones(2)[rows[0].long()],
        lambda rows: rows[0].exp().numpy(),
        lambda rows: np.mean([rows]),
        lambda rows: rows @ rows,
        lambda rows: rows.index_add(0, rows[0].long(), rows),
        pickle.dumps,
    ],
)
def test_fake_cuda_rejects_invalid_operations(operation):
    with use_fake_cuda():
        rows = torch.ones(2, 2).to("cuda")
        assert (rows * torch.tensor(2))[torch.arange(1)].cpu().numpy().tolist() == [[2, 2]]
        with pytest.raises(GpuError):
            operation(rows)


def fit_and_check_pickle(model, source, labels, target):
    """Fit `model` on CUDA, and assert that its pickle predicts the same on CUDA and on the CPU."""
    with use_real_or_fake_cuda():
        expected = model.fit(source, labels, X_target=target).predict_proba(target)
        representation, pickled = model.transform(target), pickle.dumps(model)
        restored = pickle.loads(pickled)
        assert model.predictor_.device.type == restored.predictor_.device.type == "cuda"
        np.testing.assert_array_equal(restored.predict_proba(target), expected)
    on_cpu = pickle.loads(pickled)
    assert on_cpu.predictor_.device.type == "cpu"
    np.testing.assert_allclose(on_cpu.predict_proba(target), expected, atol=1e-4)
    np.testing.assert_allclose(on_cpu.transform(target), representation, atol=1e-3)
    return expected


@pytest.mark.parametrize("name", METHODS)
def test_gpu_fit_matches_cpu_and_unpickles_on_cpu(name):
    on_gpu = fit_and_check_pickle(make_fast_estimator(name), X, y, TARGET)
    on_cpu = make_fast_estimator(name).fit(X, y, X_target=TARGET).predict_proba(TARGET)
    np.testing.assert_allclose(on_gpu, on_cpu, atol=0.02)


@pytest.mark.parametrize("name", METHODS)
def test_gpu_fit_on_sparse_multi_source_counts_can_be_saved(name, tmp_path):
    counts = sparse.csr_array(np.vstack([X, TARGET]).clip(0).round())
    domains = np.repeat([1, 2, -1], [15, 15, 30])
    with use_real_or_fake_cuda():
        model = make_fast_estimator(name, steps=2).fit(counts, np.r_[y, y], sample_domain=domains)
        expected = model.predictor_.predict_proba(counts)
        save_predictor(model.predictor_, tmp_path / "model")
        pickled = pickle.dumps(model.predictor_)
    for predictor in load_predictor(tmp_path / "model"), pickle.loads(pickled):
        np.testing.assert_allclose(predictor.predict_proba(counts), expected, atol=1e-4)


def test_transferable_examples_match_after_unpickling_on_cpu():
    with use_real_or_fake_cuda():
        model = make_fast_estimator("tat").fit(X, y, X_target=TARGET)
        expected, pickled = model.transferable_examples(X, y, TARGET), pickle.dumps(model)
    on_cpu = pickle.loads(pickled).transferable_examples(X, y, TARGET)
    np.testing.assert_allclose(on_cpu, expected, atol=1e-4)


@pytest.mark.parametrize("name", ["source_only", *BASELINES])
def test_end_to_end_fit_runs_on_gpu(name, tmp_path):
    images = Images(write_test_images(tmp_path, 4), pretrained=False, **IMAGE_PARAMS)
    fit_and_check_pickle(
        make_fast_estimator(name, steps=2, batch_size=4), images, [0, 1, 0, 1], images
    )


@pytest.mark.usefixtures("seeded_backbones")
def test_pretrained_backbone_trains_on_gpu_with_trunk_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "HEAD_STEPS", 2)
    files, labels = write_test_images(tmp_path, 4), ["a", "b", "a", "b"]
    images = Images(files, **IMAGE_PARAMS)
    fit_and_check_pickle(make_fast_estimator("dann", steps=2, batch_size=4), images, labels, images)
    config = FinetuneConfig(steps=2, batch_size=4, precision="float32", **IMAGE_PARAMS)
    contents = [file.read_bytes() for file in files]
    with use_real_or_fake_cuda():
        weights = finetune_backbone((config, contents, labels))
        on_gpu = embed_with_weights(config, [weights], contents).rows
    np.testing.assert_allclose(
        on_gpu, embed_with_weights(config, [weights], contents).rows, atol=1e-3
    )


@pytest.mark.parametrize("cache_gib", [0, 1])
def test_training_crops_on_gpu_match_cpu_crops(cache_gib, tmp_path):
    def load_batches(device):
        images = Images(files, pretrained=False, cache_gib=cache_gib, **IMAGE_PARAMS)
        torch.manual_seed(0)
        batches = images.iter_batches(torch.arange(24).view(3, 8) % 5, torch.device(device))
        return images, torch.cat(list(batches)).cpu()

    files = write_test_images(tmp_path, 5)
    with use_real_or_fake_cuda():
        images, actual = load_batches("cuda")
    assert (images._device_pixels is not None) == bool(cache_gib)
    np.testing.assert_allclose(actual, load_batches("cpu")[1], atol=1e-6)
