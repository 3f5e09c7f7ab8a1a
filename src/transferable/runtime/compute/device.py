"""Device selection: `TRANSFERABLE_DEVICE`, or else the first of CUDA, Apple MPS and the CPU."""

import logging
import os
import re
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from transferable.errors import InputError

_CUDA_HINT = (
    "Install a build of torch for this GPU and its driver (see nvidia-smi) from"
    " https://pytorch.org/get-started/locally/, or set TRANSFERABLE_DEVICE=cpu."
)


def choose_device() -> torch.device:
    """Return the device to compute on, or raise InputError if the requested one is unusable."""
    name = os.environ.get("TRANSFERABLE_DEVICE", "").lower()
    if name == "cpu":  # CUDA is not initialised, so a faulty GPU has no effect.
        return torch.device(name)
    is_usable = {"cuda": is_cuda_usable(), "mps": torch.backends.mps.is_available(), "cpu": True}
    device_types = list(filter(is_usable.get, is_usable))
    if name and name not in device_types:
        raise InputError(
            f"TRANSFERABLE_DEVICE is {name!r}, but torch can use only {', '.join(device_types)} on"
            " this machine. Set one of these, or unset it."
        )
    return torch.device(name or device_types[0])


def choose_float64_device() -> torch.device:
    """Return `choose_device()`, or the CPU in place of MPS, which lacks float64."""
    device = choose_device()
    return torch.device("cpu") if device.type == "mps" else device


@cache
def is_cuda_usable() -> bool:
    """Return whether there is an NVIDIA GPU that torch can use.

    A GPU that fails raises InputError with torch's reason, because a CPU fallback may take hours.
    """
    if not torch.backends.cuda.is_built():
        if shutil.which("nvidia-smi"):  # pip installs a CPU build by default on Windows.
            message = "An NVIDIA driver is installed, but torch was built without CUDA. %s"
            logging.getLogger(__name__).warning(message, _CUDA_HINT)
        return False
    with warnings.catch_warnings(record=True, action="always") as records:
        # `device_count` uses NVML, which also finds a GPU whose driver is too old for torch.
        has_gpu = torch.cuda.is_available() or torch.cuda.device_count() > 0
    # CUDA errors 803 and 804 mean that the driver's parts differ in version. NVML then fails too.
    if not has_gpu and not any(re.search("Error 80[34]", str(r.message)) for r in records):
        return False
    try:
        torch.ones(1, device="cuda").item()  # Also fails if torch has no kernels for this GPU.
    except RuntimeError as error:
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"torch cannot use the NVIDIA GPU: {reason}\n{_CUDA_HINT}") from None
    return True


@contextmanager
def seed_rng(seed: int | None, device: torch.device) -> Iterator[None]:
    """Seed torch's generators with `seed`, or randomly if it is None, and restore them on exit."""
    gpu_count = 0 if device.type == "cpu" else torch.get_device_module(device).device_count()
    with torch.random.fork_rng(range(gpu_count), device_type=device.type):
        # `torch.manual_seed` also seeds the GPUs, whose state is not saved if `device` is the CPU.
        generator = torch if gpu_count else torch.default_generator
        generator.seed() if seed is None else generator.manual_seed(seed)
        yield
