"""Identification of a backbone's weights: pinned revisions, local directories and digests."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from transferable.domains import hash_file, hash_text
from transferable.utils.atomic_io import read_json

if TYPE_CHECKING:
    from torch import Tensor

LOCAL_PREFIX, HUB_PREFIX = "local-dir:", "hf-hub:"
CLIP_BACKBONE = "laion/CLIP-ViT-B-32-laion2B-s34B-b79K"
# Commits on the Hugging Face Hub, for the backbones that a default or a benchmark uses.
PINNED_REVISIONS = {
    "convnext_tiny.in12k_ft_in1k": "aa096f03029c7f0ec052013f64c819b34f8ad790",
    "resnet50.tv_in1k": "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa",
    "vit_base_patch14_dinov2.lvd142m": "4685c99dabffe5affac90bd99dbffd25801ae58d",
    CLIP_BACKBONE: "1a25a446712ba5ee05982a381eed697ef9b435cf",
    "google/siglip2-base-patch16-224": "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    "intfloat/e5-base-v2": "f52bf8ec8c7124536f0efb74aca902b2995e5bcd",
    "intfloat/e5-small-v2": "ffb93f3bd4047442299a41ebb6fa998a38507c52",
}


def find_model_directory(name: str) -> Path | None:
    """Return the absolute path of the backbone `name`, if it is a model in a local directory."""
    directory = Path(name.removeprefix(LOCAL_PREFIX)).expanduser()
    is_model = any((directory / file).is_file() for file in ("config.json", "modules.json"))
    return directory.resolve() if is_model else None


def is_dual_encoder(name: str) -> bool:
    """Return whether `name` names a CLIP or SigLIP model: as OWNER/MODEL, or its directory."""
    if directory := find_model_directory(name):
        path = directory / "config.json"
        return path.is_file() and read_json(path).get("model_type") in ("clip", "siglip")
    return bool(re.fullmatch(r"[\w.-]+/[\w.-]+", name))


def get_backbone_revision(name: str) -> str | None:
    """Return a digest of a local backbone's files, or a pinned commit. It loads no model."""
    if not (directory := find_model_directory(name)):
        return PINNED_REVISIONS.get(name)
    paths = sorted(path.relative_to(directory) for path in directory.rglob("*") if path.is_file())
    visible_paths = [path for path in paths if not any(p.startswith(".") for p in path.parts)]
    return hash_text(str([(p.as_posix(), hash_file(directory / p)) for p in visible_paths]))


def hash_weights(tensors: Iterable[Tensor]) -> str:
    """Return a digest of `tensors` that is independent of their names, order and file format."""
    arrays = (t.detach().float().contiguous().numpy() for t in tensors if t.is_floating_point())
    return hash_text("".join(sorted(hashlib.sha256(array).hexdigest() for array in arrays)))
