"""A fake CUDA device: CPU tensors that report `cuda` as their device, and follow its rules.

It intercepts each Python call to torch, and raises on operations that CUDA rejects or that are
non-deterministic there. It covers neither backward passes nor a GPU's rounding.
"""

from contextlib import contextmanager

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

CUDA = torch.device("cuda")
CUDA_PROPERTIES = {"device": CUDA, "is_cuda": True, "is_cpu": False}
HOST_ONLY_OPERATIONS = {"numpy", "__array__", "untyped_storage"}  # Pickling calls the last.
CROSS_DEVICE_OPERATIONS = {
    "copy_",
    "data",
    "_has_compatible_shallow_copy_type",
    "expand_as",
    "view_as",
}
MATMUL_OPERATIONS = {
    "matmul",
    "mm",
    "bmm",
    "addmm",
    "addmm_",
    "baddbmm",
    "linear",
    "einsum",
    "conv2d",
}
NONDETERMINISTIC_SUMS = {"index_add", "index_add_", "scatter_add", "scatter_add_", "cumsum"}
NONDETERMINISTIC_GRADIENTS = {"index_select", "interpolate", "grid_sample"}


class GpuError(Exception):
    """An exception type that no handler in the project catches."""


def is_on_gpu(tensor):
    return not tensor.is_mkldnn and hasattr(tensor.untyped_storage(), "on_gpu")


def find_tensors(value):
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in find_tensors(item)]
    return [value] if isinstance(value, Tensor) else []


def get_function_name(function):
    is_property = function.__name__ in ("__get__", "__set__")
    return (function.__self__ if is_property else function).__name__


class FakeCudaMode(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.call_count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = get_function_name(function), dict(kwargs or {})
        if name == "_parse_to":
            return function(*args, **kwargs)
        inputs = find_tensors([args, list(kwargs.values())])
        on_gpu = any(map(is_on_gpu, inputs))
        if on_gpu and name in CUDA_PROPERTIES:
            return CUDA_PROPERTIES[name]
        args, requested_device = _replace_device(name, args, kwargs)
        if requested_device is None and on_gpu:
            self.call_count += 1
            _check_operation(name, args, inputs)
        if requested_device == "cuda" and kwargs.get("generator"):
            raise GpuError(f"{name} on the GPU was given the CPU's generator")
        result = function(*args, **kwargs)
        if name in CROSS_DEVICE_OPERATIONS:
            return result
        to_gpu = on_gpu if requested_device is None else requested_device == "cuda"
        moves = name in ("to", "cpu", "as_tensor") and requested_device is not None
        if moves and is_on_gpu(result) != to_gpu:
            result = result.clone()
        for tensor in find_tensors(result) if to_gpu else []:
            tensor.untyped_storage().on_gpu = True
        return result


def _replace_device(name, args, kwargs):
    """Return `args` redirected to the CPU, and the device type that they requested, if any."""
    if name == "cpu":
        return args, "cpu"
    if kwargs.get("device") is not None:
        requested_device, kwargs["device"] = torch.device(kwargs["device"]).type, "cpu"
        return args, requested_device
    if name == "to" and len(args) > 1:
        if isinstance(args[1], Tensor):
            return args, "cuda" if is_on_gpu(args[1]) else "cpu"
        if isinstance(args[1], torch.device | str):
            return (args[0], "cpu", *args[2:]), torch.device(args[1]).type
    return args, None


def _check_operation(name, args, inputs):
    if name in HOST_ONLY_OPERATIONS:
        raise GpuError(f"{name} needs a tensor on the CPU")
    first = inputs[0]
    if name in ("__getitem__", "__setitem__") and is_on_gpu(first):
        inputs = find_tensors(args[2:])  # The indices may be on any device.
    if name == "_fused_adam_":  # Torch moves the learning rate to the weights' real device.
        inputs = find_tensors(args)
    # A CPU scalar may be read together with CUDA tensors, but not written.
    writes = name.endswith("_") and not name.endswith("__")
    cpu_inputs = [t for t in inputs if not is_on_gpu(t) and (t.ndim or (writes and t is first))]
    if cpu_inputs and name not in CROSS_DEVICE_OPERATIONS:
        raise GpuError(f"{name} mixes tensors on the GPU and the CPU")
    if name in MATMUL_OPERATIONS:
        _check_matmul(name, first)
    if name in NONDETERMINISTIC_SUMS and first.is_floating_point() and _has_collisions(name, args):
        raise GpuError(f"{name} is non-deterministic on CUDA")
    if name in NONDETERMINISTIC_GRADIENTS and first.requires_grad and torch.is_grad_enabled():
        raise GpuError(f"the gradient of {name} is non-deterministic on CUDA")


def _check_matmul(name, first):
    if not first.is_floating_point():
        raise GpuError(f"{name} has no kernel for {first.dtype}")
    cudnn = torch.backends.cudnn
    precisions = torch.backends.cuda.matmul.fp32_precision, cudnn.conv.fp32_precision
    if "tf32" in precisions or not cudnn.deterministic:
        raise GpuError(f"{name} ran outside use_deterministic_cuda()")


def _has_collisions(name, args):
    if name == "cumsum":
        return True
    _, dimension, index = args[:3]
    dimension = dimension if index.ndim > 1 else 0
    return bool((index.sort(dimension).values.diff(dim=dimension) == 0).any())


@contextmanager
def use_fake_cuda():
    """Make `choose_device` select the fake device, and assert that it is used."""
    with pytest.MonkeyPatch.context() as patch, FakeCudaMode() as gpu:
        patch.delenv("TRANSFERABLE_DEVICE", raising=False)
        patch.setenv("TRANSFERABLE_CUDA_GRAPHS", "0")
        patch.setenv("TRANSFERABLE_WORKERS", "1")
        patch.setattr("transferable.runtime.compute.device.is_cuda_usable", lambda: True)
        patch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)
        patch.setattr(torch.cuda, "mem_get_info", lambda: (2**30, 2**30))
        yield
    assert gpu.call_count


@contextmanager
def use_real_or_fake_cuda():
    """Use a real GPU if there is one, and otherwise the fake device."""
    if not torch.cuda.is_available():
        with use_fake_cuda():
            yield
        return
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRANSFERABLE_DEVICE", "cuda")
        patch.setenv("TRANSFERABLE_WORKERS", "1")
        # Results are compared with a CPU's.
        patch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)
        yield
