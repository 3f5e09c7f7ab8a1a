"""The scheduling of jobs on streams and on other GPUs, with a fake `torch.cuda`."""

import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from helpers.synthetic_data import make_fast_estimator, make_shifted_blobs

from transferable.errors import InputError
from transferable.runtime.parallel import cuda_streams, gpu_backend, jobs
from transferable.runtime.parallel.cuda_streams import release_host_lock, yield_to_other_jobs
from transferable.runtime.parallel.jobs import run_jobs

TIMEOUT_SECONDS = 60


class FakeGenerator:
    def __init__(self):
        self.state = {"seed": None}

    def clone_state(self):
        return dict(self.state)

    def graphsafe_get_state(self):
        return self.state

    def graphsafe_set_state(self, state):
        self.state = state


@pytest.fixture
def cuda(monkeypatch):
    fake = Mock(default_generators=[FakeGenerator()], device=nullcontext, stream=nullcontext)
    fake.names = ["H100"]
    fake.current_device.return_value = fake.memory_allocated.return_value = 0
    fake.device_count = lambda: len(fake.names)
    fake.get_device_properties = lambda index: SimpleNamespace(
        name=fake.names[index], uuid=index, total_memory=100
    )
    monkeypatch.setenv(jobs.CONCURRENCY_VARIABLE, "1")
    monkeypatch.delenv(jobs.WORKERS_VARIABLE, raising=False)
    monkeypatch.setattr(jobs, "_has_cuda", lambda: True)
    monkeypatch.setattr(jobs, "get_worker_count", lambda: 1)
    monkeypatch.setattr(torch, "cuda", fake)
    yield fake
    cuda_streams._get_streams.cache_clear()


@pytest.fixture
def fake_processes(monkeypatch):
    """Replace each worker process with a thread whose name is its `CUDA_VISIBLE_DEVICES`."""

    def create_executor(worker_count, env):
        pool = ThreadPoolExecutor(worker_count, env["CUDA_VISIBLE_DEVICES"])
        return SimpleNamespace(submit=pool.submit, shutdown=lambda kill_workers: pool.shutdown())

    monkeypatch.setattr(gpu_backend, "ProcessPoolExecutor", create_executor)
    monkeypatch.setattr(gpu_backend, "disable_progress_bars", lambda: None)
    monkeypatch.setattr(gpu_backend, "limit_to_one_thread", nullcontext)


def test_concurrent_jobs_have_private_generator_states(cuda):
    generator, barrier = cuda.default_generators[0], threading.Barrier(4, timeout=TIMEOUT_SECONDS)

    def draw_numbers(seed):
        torch.default_generator.manual_seed(seed)
        generator.state["seed"], first = seed, torch.rand(())
        with release_host_lock():
            barrier.wait()
        return [first, torch.rand(()), generator.state["seed"]]

    cpu_rng_state, cuda_rng_state = torch.get_rng_state(), generator.state
    for seed, actual in enumerate(run_jobs(draw_numbers, iter(range(4)), "", total=4)):
        reference = torch.Generator().manual_seed(seed)
        assert actual == [*(torch.rand((), generator=reference) for _ in range(2)), seed]
    assert torch.get_rng_state().equal(cpu_rng_state)
    assert generator.state is cuda_rng_state
    assert cuda_rng_state == {"seed": None}


def test_interleaved_fits_match_sequential_fits(cuda):
    def fit_method(name):
        model = make_fast_estimator(name, 60)
        return model.fit(X, y, X_target=target).predict_proba(target)

    def fit_after_all_start(name):
        with release_host_lock():
            barrier.wait()
        return fit_method(name)

    X, y, target, _ = make_shifted_blobs(rows=30, columns=12)
    names, barrier = ["dann", "acda", "vada"], threading.Barrier(3, timeout=TIMEOUT_SECONDS)
    actual = run_jobs(fit_after_all_start, names, "")
    assert cuda.Event.call_count > 2 * len(names)
    np.testing.assert_array_equal(actual, list(map(fit_method, names)))


def test_jobs_run_in_the_calling_thread_when_memory_is_scarce(cuda):
    def get_thread_ids(_):
        yield_to_other_jobs()
        return run_jobs(lambda _: threading.get_ident(), range(2), "")

    cuda.memory_allocated.return_value = 26
    assert run_jobs(get_thread_ids, range(5), "") == [[threading.get_ident()] * 2] * 5
    cuda.Event.assert_not_called()


@pytest.mark.usefixtures("cuda")
def test_job_error_is_reraised_and_cancels_the_other_jobs():
    def run_job(number):
        if number == 2:
            raise InputError("bad row")
        while True:
            yield_to_other_jobs()

    with pytest.raises(InputError, match="bad row"):
        run_jobs(run_job, range(20), "")


@pytest.mark.usefixtures("fake_processes")
def test_other_gpus_of_the_same_model_take_jobs(cuda):
    def get_thread_name(_):
        barrier.wait()
        return threading.current_thread().name

    cuda.names, barrier = ["H100", "T4", "H100"], threading.Barrier(2, timeout=TIMEOUT_SECONDS)
    names = run_jobs(get_thread_name, range(6), "")
    assert set(names) == {threading.current_thread().name, "GPU-2_0"}


@pytest.mark.usefixtures("fake_processes")
def test_unusable_gpu_is_skipped_with_a_warning(cuda, monkeypatch):
    warned, logger = threading.Event(), Mock()
    logger.warning.side_effect = lambda *_: warned.set()
    monkeypatch.setattr(gpu_backend, "logging", SimpleNamespace(getLogger=lambda _: logger))
    monkeypatch.setattr(gpu_backend, "choose_device", Mock(side_effect=InputError("It is busy.")))
    cuda.names = ["H100"] * 2
    results = run_jobs(lambda _: warned.wait(TIMEOUT_SECONDS) and os.getpid(), range(3), "")
    assert results == [os.getpid()] * 3
    assert logger.warning.call_args.args[1:] == ("GPU-1", "It is busy.")


def test_process_that_is_still_starting_is_stopped_silently(cuda, caplog):
    cuda.names, children = ["H100"] * 2, set(multiprocessing.active_children())
    assert run_jobs(abs, [-1, -2], "") == [1, 2]
    assert set(multiprocessing.active_children()) <= children
    assert not caplog.messages
