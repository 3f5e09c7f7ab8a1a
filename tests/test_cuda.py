"""Tests that need a real NVIDIA GPU, and are skipped without one."""

import gc
import os
import pickle
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from helpers.backbones import seeded_backbones, write_test_images  # noqa: F401
from helpers.synthetic_data import (
    BASELINES,
    METHODS,
    TRAINED,
    make_fast_estimator,
    make_shifted_blobs,
)
from helpers.text_models import TEXTS, save_tiny_text_model

from transferable import Images, SourceOnly
from transferable.encoders.image import extraction
from transferable.encoders.image.extraction import Backbone, extract_features
from transferable.encoders.text.extraction import TextBackbone, embed_texts
from transferable.runtime.compute import cuda_graphs
from transferable.runtime.parallel import gpu_backend
from transferable.runtime.parallel.jobs import run_jobs

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")

X, y, TARGET, _ = make_shifted_blobs(rows=600, columns=300, classes=7)
BACKBONES = ["resnet50", "convnext_tiny", "vit_tiny_patch16_224"]
FAILED_GRAPHS = []  # Torch's allocator may still point to them.


@pytest.fixture(autouse=True)
def on_cuda(monkeypatch):
    monkeypatch.setenv("TRANSFERABLE_DEVICE", "cuda")
    monkeypatch.delenv("TRANSFERABLE_CUDA_GRAPHS", raising=False)
    monkeypatch.delenv("TRANSFERABLE_WORKERS", raising=False)
    monkeypatch.setenv("TRANSFERABLE_GPU_CONCURRENCY", "1")


def fit_and_predict(model):
    return model.fit(X, y, X_target=TARGET).predict_proba(TARGET)


@pytest.mark.parametrize("name", METHODS)
def test_seeded_fit_is_bit_identical(name):
    np.testing.assert_array_equal(
        fit_and_predict(make_fast_estimator(name, 60)),
        fit_and_predict(make_fast_estimator(name, 60)),
    )


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", TRAINED)
def test_cuda_graph_replay_matches_eager_steps(name, precision, monkeypatch):
    replayed = fit_and_predict(make_fast_estimator(name, 120, precision=precision))
    assert not cuda_graphs._failed_graphs
    monkeypatch.setenv("TRANSFERABLE_CUDA_GRAPHS", "0")
    np.testing.assert_array_equal(
        replayed, fit_and_predict(make_fast_estimator(name, 120, precision=precision))
    )


@pytest.mark.parametrize(
    "synchronise",
    [
        pytest.param(lambda rows: rows.sum().item(), id="item"),
        pytest.param(lambda rows: rows[rows > 0], id="mask"),
        pytest.param(lambda rows: torch.ones(2).to(rows.device), id="copy"),
        pytest.param(lambda rows: torch.linalg.svdvals(rows), id="svd"),
        pytest.param(lambda rows: torch.cuda.synchronize(), id="synchronize"),
    ],
)
def test_uncapturable_step_falls_back_to_eager_execution(synchronise, monkeypatch, caplog):
    class Synchronising(SourceOnly):
        def losses(self, batch):
            noisy = torch.nn.functional.dropout(batch.source)
            synchronise(noisy)
            return super().losses(batch._replace(source=noisy))

    monkeypatch.setattr(cuda_graphs, "_failed_graphs", failed := [])
    FAILED_GRAPHS.append(failed)
    fallback = fit_and_predict(Synchronising(steps=20))
    assert "CUDA graph capture failed" in caplog.text
    np.testing.assert_array_equal(fallback, fit_and_predict(Synchronising(steps=20)))


@pytest.mark.parametrize("graphs", ["1", "0"])
def test_concurrent_fits_match_sequential_fits(graphs, monkeypatch):
    def fit_on_stream(name):
        return fit_and_predict(make_fast_estimator(name, 110)), torch.cuda.current_stream()

    monkeypatch.setenv("TRANSFERABLE_CUDA_GRAPHS", graphs)
    cpu_rng_state, cuda_rng_state = torch.get_rng_state(), torch.cuda.get_rng_state()
    names = [*METHODS, *["tat", "acda", "gta", "vada"] * 3]
    concurrent, streams = zip(*run_jobs(fit_on_stream, names, ""), strict=True)
    assert len(set(streams)) > 1
    assert not cuda_graphs._failed_graphs
    assert torch.get_rng_state().equal(cpu_rng_state)
    assert torch.cuda.get_rng_state().equal(cuda_rng_state)
    monkeypatch.setenv("TRANSFERABLE_WORKERS", "1")
    sequential = dict(zip(METHODS, run_jobs(fit_on_stream, METHODS, ""), strict=True))
    for name, actual in zip(names, concurrent, strict=True):
        np.testing.assert_array_equal(actual, sequential[name][0], err_msg=name)


def test_process_on_another_gpu_matches_this_process(tmp_path, monkeypatch, caplog):
    def fit_after_both_processes_start(data):
        (tmp_path / str(os.getpid())).touch()
        deadline = time.monotonic() + 60
        while len(list(tmp_path.iterdir())) < 2 and time.monotonic() < deadline:
            time.sleep(0.1)
        return os.getpid(), SourceOnly(steps=60).fit(*data).predict_proba(data[0])

    # The worker process shares this GPU, so that one is enough for the test.
    gpu_ids = [f"GPU-{torch.cuda.get_device_properties(0).uuid}"]
    monkeypatch.setattr(gpu_backend, "_list_other_gpus", lambda _: gpu_ids)
    first, second = run_jobs(fit_after_both_processes_start, [(X, y)] * 2, "")
    assert first[0] != second[0], caplog.text
    np.testing.assert_array_equal(first[1], second[1])


def test_repeated_fits_do_not_leak_gpu_memory():
    def measure_memory_after(fit_count):
        for _ in range(fit_count):
            fit_and_predict(make_fast_estimator("dann", 10))
        gc.collect()
        return torch.cuda.memory_reserved()

    first = measure_memory_after(3)
    assert measure_memory_after(40) <= first + 2**26


@pytest.mark.parametrize("name", ["tat", "auto"])
def test_pickle_loads_without_visible_gpu(name, tmp_path):
    model = make_fast_estimator(name)
    expected = fit_and_predict(model)
    (tmp_path / "model").write_bytes(pickle.dumps((model, TARGET)))
    script = "import pickle, numpy; model, rows = pickle.load(open('model', 'rb'));"
    script += "numpy.save('actual', model.predict_proba(rows))"
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "TRANSFERABLE_DEVICE": ""}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "actual.npy"), expected, atol=1e-4)


@pytest.mark.usefixtures("seeded_backbones")
@pytest.mark.parametrize("name", BACKBONES)
def test_float32_features_match_cpu(name, tmp_path, monkeypatch):
    files = write_test_images(tmp_path, 4)
    on_gpu = extract_features(files, Backbone(name, 64, "float32")).rows
    monkeypatch.setenv("TRANSFERABLE_DEVICE", "cpu")
    extraction._load_embedder.cache_clear()
    on_cpu = extract_features(files, Backbone(name, 64, "float32")).rows
    assert np.linalg.norm(on_gpu - on_cpu) < 1e-5 * np.linalg.norm(on_cpu)  # TF32 gives 3e-4.


@pytest.mark.usefixtures("seeded_backbones")
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", BACKBONES)
def test_image_features_are_independent_of_other_files(name, precision, tmp_path):
    files, backbone = write_test_images(tmp_path, 70), Backbone(name, 64, precision)
    batched = extract_features(files, backbone).rows
    np.testing.assert_array_equal(extract_features(files[::-3], backbone).rows, batched[::-3])


@pytest.mark.usefixtures("seeded_backbones")
def test_concurrent_extraction_matches_sequential_extraction(tmp_path, monkeypatch, caplog):
    files, backbone = write_test_images(tmp_path, 70) * 20, Backbone("resnet50", 64)
    expected = extract_features(files, backbone).rows
    monkeypatch.delenv("TRANSFERABLE_WORKERS")
    extraction._load_embedder.cache_clear()
    np.testing.assert_array_equal(extract_features(files, backbone).rows, expected)
    assert "Worker processes failed" not in caplog.text


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_text_features_are_independent_of_other_texts(precision, tmp_path):
    backbone = TextBackbone(save_tiny_text_model(tmp_path), precision)
    separate = [embed_texts([text], backbone).rows[0] for text in TEXTS]
    np.testing.assert_array_equal(separate, embed_texts(TEXTS, backbone).rows)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    ("name", "backbone"),
    [
        *((name, "test_resnet") for name in BASELINES),
        *(("dann", backbone) for backbone in BACKBONES),
    ],
)
def test_end_to_end_training_is_reproducible(name, backbone, precision, tmp_path):
    images = Images(write_test_images(tmp_path, 8), pretrained=False, backbone=backbone, size=64)
    first, second = (
        make_fast_estimator(name, batch_size=8, precision=precision)
        .fit(images, [0, 1] * 4, X_target=images)
        .predict_proba(images)
        for _ in range(2)
    )
    np.testing.assert_array_equal(first, second)
