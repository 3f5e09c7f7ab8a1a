"""Device selection and determinism flags, with torch's CUDA queries mocked."""

import re
import warnings
from threading import Event, Thread

import pytest
import torch
from torch import backends

from transferable.errors import InputError
from transferable.runtime.compute import device
from transferable.runtime.compute.determinism import (
    use_deterministic_attention,
    use_deterministic_cuda,
)
from transferable.runtime.compute.device import choose_device, seed_rng

TOO_OLD = "The NVIDIA driver on your system is too old (found version 12020)"
MISMATCH = "Error 803: system has unsupported display driver / cuda driver combination"


@pytest.fixture
def configure_cuda(monkeypatch):
    def configure_cuda(error=None, is_available=False, nvml_count=0, is_built=True, smi=None):
        def check_availability():
            if error and not is_available:
                warnings.warn(f"CUDA initialization: {error}", stacklevel=1)
            return is_available

        def launch_kernel(*_, **__):
            raise RuntimeError(f"{error}\nFor debugging consider...")

        monkeypatch.setattr(device.shutil, "which", lambda _: smi)
        monkeypatch.setattr(backends.cuda, "is_built", lambda: is_built)
        monkeypatch.setattr(torch.cuda, "is_available", check_availability)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: nvml_count)
        monkeypatch.setattr(torch, "ones", launch_kernel)

    monkeypatch.delenv("TRANSFERABLE_DEVICE", raising=False)
    monkeypatch.setattr(backends.mps, "is_available", lambda: False)
    device.is_cuda_usable.cache_clear()
    yield configure_cuda
    device.is_cuda_usable.cache_clear()


@pytest.mark.parametrize("is_built", [True, False])
@pytest.mark.parametrize("error", [None, TOO_OLD])
def test_machine_without_gpu_uses_cpu_silently(configure_cuda, error, is_built, caplog, recwarn):
    configure_cuda(error, is_built=is_built)
    assert choose_device().type == "cpu"
    assert not caplog.records
    assert not recwarn


@pytest.mark.parametrize(
    "state",
    [
        {"error": TOO_OLD, "nvml_count": 1},
        {"error": MISMATCH},
        {"error": "CUDA error: no kernel image is available", "is_available": True},
        {"error": "CUDA error: device is busy", "is_available": True},
    ],
)
def test_unusable_gpu_raises_with_torch_message_and_hint(configure_cuda, monkeypatch, state):
    configure_cuda(**state)
    message = rf"{re.escape(state['error'])}\nInstall.*TRANSFERABLE_DEVICE=cpu"
    with pytest.raises(InputError, match=message):
        choose_device()
    monkeypatch.setenv("TRANSFERABLE_DEVICE", "cpu")
    assert choose_device().type == "cpu"


def test_cpu_build_with_nvidia_driver_warns_once(configure_cuda, monkeypatch, caplog):
    configure_cuda(is_built=False, smi="nvidia-smi")
    assert choose_device().type == choose_device().type == "cpu"
    [message] = caplog.messages
    assert "built without CUDA" in message
    monkeypatch.setenv("TRANSFERABLE_DEVICE", "cuda")
    with pytest.raises(InputError, match="can use only cpu"):
        choose_device()


def test_seed_rng_on_cpu_matches_torch_and_does_not_seed_cuda(monkeypatch):
    expected = torch.rand(3, generator=torch.Generator().manual_seed(7))
    monkeypatch.setattr(torch.cuda, "manual_seed_all", pytest.fail)
    with seed_rng(7, torch.device("cpu")):
        assert torch.rand(3).equal(expected)


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.delenv("TRANSFERABLE_DEVICE", raising=False)
    monkeypatch.setattr(device, "is_cuda_usable", lambda: True)


def read_flags():
    cudnn = backends.cudnn
    precisions = backends.cuda.matmul.fp32_precision, cudnn.conv.fp32_precision
    return *precisions, cudnn.deterministic, cudnn.benchmark


DETERMINISTIC_FLAGS = "ieee", "ieee", True, False


@pytest.mark.parametrize(
    ("backend", "flag", "value"),
    [
        (backends.cudnn, "benchmark", True),
        (backends, "fp32_precision", "tf32"),
        (backends.cuda.matmul, "fp32_precision", "tf32"),
    ],
)
def test_caller_flags_are_restored_after_exception(gpu, backend, flag, value):
    original_flags, observed_flags = read_flags(), []

    @use_deterministic_cuda()
    def run_operation():
        with use_deterministic_cuda():
            pass
        observed_flags.append(read_flags())
        raise KeyError

    default = getattr(backend, flag)
    setattr(backend, flag, value)
    try:
        caller_flags = read_flags()
        with pytest.raises(KeyError):
            run_operation()
        assert (observed_flags, read_flags()) == ([DETERMINISTIC_FLAGS], caller_flags)
    finally:
        setattr(backend, flag, default)
    assert read_flags() == original_flags
    assert backends.cudnn.allow_tf32  # Torch refuses to read this if its flags disagree.


def test_flags_stay_set_until_last_thread_exits(gpu):
    original_flags, entered, may_leave = read_flags(), Event(), Event()

    @use_deterministic_cuda()
    def run_operation():
        entered.set()
        may_leave.wait()

    thread = Thread(target=run_operation, daemon=True)
    thread.start()
    entered.wait()
    with use_deterministic_cuda():
        may_leave.set()
        thread.join()
        assert read_flags() == DETERMINISTIC_FLAGS
    assert read_flags() == original_flags


def test_cpu_device_changes_no_flag(monkeypatch):
    monkeypatch.setenv("TRANSFERABLE_DEVICE", "cpu")
    original_flags = read_flags()
    with use_deterministic_cuda(), use_deterministic_attention(torch.device("cpu")):
        assert read_flags() == original_flags
        assert backends.cuda.flash_sdp_enabled()


@pytest.mark.parametrize("training", [True, False])
def test_fused_attention_is_disabled_on_cuda_only_in_training(training):
    with torch.set_grad_enabled(training), use_deterministic_attention(torch.device("cuda")):
        assert backends.cuda.mem_efficient_sdp_enabled() != training
    assert backends.cuda.mem_efficient_sdp_enabled()
