"""Full-precision, reproducible arithmetic on CUDA."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from threading import Lock
from typing import Any

import torch
from torch import backends
from torch.nn.attention import SDPBackend, sdpa_kernel

from transferable.runtime.compute.device import choose_device

# By default, cuDNN rounds float32 to the 10-bit mantissa of TF32. An unset precision inherits from
# its parent, so parents come first: only the flags that were set explicitly are then changed.
_DETERMINISTIC_FLAGS: list[tuple[Any, str, Any]] = [
    (backends, "fp32_precision", "ieee"),
    (backends.cudnn, "fp32_precision", "ieee"),
    (backends.cudnn.conv, "fp32_precision", "ieee"),  # type: ignore[attr-defined]
    (backends.cuda.matmul, "fp32_precision", "ieee"),
    (backends.cudnn, "deterministic", True),
    (backends.cudnn, "benchmark", False),
]

# The flags are process-wide: the first thread to enter sets them, and the last restores them.
_lock, _reference_count, _restore_stack = Lock(), 0, ExitStack()


@contextmanager
def use_deterministic_cuda() -> Iterator[None]:
    """Disable TF32 and non-deterministic cuDNN algorithms on CUDA. Also usable as a decorator."""
    global _reference_count
    if choose_device().type != "cuda":
        yield
        return
    with _lock:
        if not _reference_count:
            for backend, flag, value in _DETERMINISTIC_FLAGS:
                if (previous_value := getattr(backend, flag)) != value:
                    setattr(backend, flag, value)
                    _restore_stack.callback(setattr, backend, flag, previous_value)
        _reference_count += 1
    try:
        yield
    finally:
        with _lock:
            _reference_count -= 1
            if not _reference_count:
                _restore_stack.close()


def use_deterministic_attention(device: torch.device) -> AbstractContextManager:
    """Disable fused attention while training on CUDA: its backward pass is non-deterministic."""
    is_training = device.type == "cuda" and torch.is_grad_enabled()
    return sdpa_kernel(SDPBackend.MATH) if is_training else nullcontext()
