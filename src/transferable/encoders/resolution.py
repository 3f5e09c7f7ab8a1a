"""Resolution of a backbone's name and defaults to the values that a saved model records."""

from dataclasses import replace

from transferable.encoders import weights
from transferable.encoders.image.extraction import PIXELS, Backbone
from transferable.encoders.text.extraction import TextBackbone
from transferable.errors import InputError
from transferable.settings import ExtractionPrecision


def resolve_image_backbone(backbone: Backbone) -> Backbone:
    """Return `backbone` with its digest, and its size and precision on this machine.

    The size defaults to the model's own. A `digest` that differs from the weights' is refused.
    """
    if backbone.name == PIXELS:
        return replace(backbone, size=backbone.image_size, precision="float32")
    from transferable.encoders.image.backbones import inspect_image_backbone  # Slow to import.

    directory = weights.find_model_directory(backbone.name)
    name = f"{weights.LOCAL_PREFIX}{directory}" if directory else backbone.name
    size, digest = inspect_image_backbone(name, weights.get_backbone_revision(name))
    _check_digest(backbone, digest)
    precision = _resolve_precision(backbone.precision, name)
    return Backbone(name, backbone.size or size, precision, backbone.crop, digest)


def resolve_text_backbone(backbone: TextBackbone) -> TextBackbone:
    """Return `backbone` with its digest, its prompt, and its precision on this machine.

    A `digest` that differs from the weights' is refused.
    """
    from transferable.encoders.text.backbones import inspect_text_backbone  # Slow to import.

    name = str(weights.find_model_directory(backbone.name) or backbone.name)
    info = inspect_text_backbone(name, weights.get_backbone_revision(name))
    _check_digest(backbone, info.digest)
    precision = _resolve_precision(backbone.precision, info.canonical_name)
    prompt = info.fallback_prompt if backbone.fallback_prompt is None else backbone.fallback_prompt
    return TextBackbone(name, precision, backbone.max_characters, prompt, info.digest)


def _check_digest(backbone: Backbone | TextBackbone, digest: str) -> None:
    if backbone.digest not in (None, digest):
        raise InputError(
            f"The weights of the backbone {backbone.name!r} have changed since this model was"
            f" adapted: their digest is {digest[:12]}, and was {backbone.digest!s:.12}. Restore"
            " those weights, or run `transferable adapt` again."
        )


def _resolve_precision(precision: ExtractionPrecision, name: str) -> ExtractionPrecision:
    from transferable.runtime.compute.device import choose_device
    from transferable.runtime.compute.precision import (
        DINOV2_BACKBONE,
        has_bfloat16,
        resolve_extraction_precision,
    )

    device = choose_device()
    if precision == "bfloat16" and not has_bfloat16(device):  # Emulation is ten times slower.
        # Stored DINOv2 models fall back to float32, so that their predictions do not change.
        precision = "float32" if name == DINOV2_BACKBONE else "auto"
    return resolve_extraction_precision(precision, name, device)
