"""The precision of large matrix multiplications, and the capabilities of the device."""

import torch

from transferable.runtime.compute.kernels import has_onednn_operators
from transferable.settings import ExtractionPrecision

# The instruction set that torch uses. ATEN_CPU_CAPABILITY can set it below the processor's.
_CPU_CAPABILITY = torch.backends.cpu.get_cpu_capability()
_HAS_ONEDNN = _CPU_CAPABILITY in ("AVX2", "AVX512") and has_onednn_operators()
DINOV2_BACKBONE = "vit_base_patch14_dinov2.lvd142m"
# The backbones that keep their accuracy in int8, as measured by perf/int8_accuracy.py.
INT8_VALIDATED_BACKBONES = {
    "resnet50.tv_in1k",
    "convnext_tiny.in12k_ft_in1k",
    DINOV2_BACKBONE,
    "laion/CLIP-ViT-B-32-laion2B-s34B-b79K",
    "intfloat/e5-base-v2",
}


def choose_dtype(precision: str, device: torch.device) -> torch.dtype:
    """Return the floating-point dtype for `precision` on `device`.

    "auto" gives bfloat16 if `device` supports it natively. "int8" gives float32, the dtype of all
    operations except the multiplications.
    """
    is_reduced = precision == "bfloat16" or (precision == "auto" and has_bfloat16(device))
    return torch.bfloat16 if is_reduced else torch.float32


def resolve_extraction_precision(
    precision: str, backbone: str, device: torch.device
) -> ExtractionPrecision:
    """Return the precision that `backbone` runs in. Without int8 kernels, "int8" gives float32."""
    if precision == "auto" and not has_bfloat16(device) and backbone in INT8_VALIDATED_BACKBONES:
        precision = "int8"
    if precision == "int8" and has_onednn(device):
        return "int8"
    return "bfloat16" if choose_dtype(precision, device) == torch.bfloat16 else "float32"


def format_dtype(dtype: torch.dtype) -> str:
    """Return the name of `dtype` as a precision, such as "float32"."""
    return str(dtype).removeprefix("torch.")


def has_onednn(device: torch.device, dtype: torch.dtype = torch.float32) -> bool:
    """Return whether oneDNN, torch's x86 kernel library, has fast kernels for `dtype`."""
    return _HAS_ONEDNN and device.type == "cpu" and (dtype == torch.float32 or has_bfloat16(device))


def has_bfloat16(device: torch.device) -> bool:
    """Return whether `device` has native bfloat16 instructions."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    has_avx512 = device.type == "cpu" and _CPU_CAPABILITY == "AVX512"
    return has_avx512 and bool(torch.cpu.get_capabilities()["avx512_bf16"])
