"""Features of image files, computed in shards by the workers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from transferable.encoders.features import Features
from transferable.inputs.images.decoding import load_square_image
from transferable.runtime.parallel.jobs import get_worker_count, run_jobs
from transferable.runtime.stage_cache import get_cache_directory, map_cached
from transferable.settings import ExtractionPrecision

if TYPE_CHECKING:
    from transferable.encoders.image.embedder import ImageEmbedder

PIXELS = "pixels"


@dataclass(frozen=True)
class Backbone:
    """A timm model's name or "pixels", its input size in pixels, and the precision of inference."""

    name: str
    size: int | None = None
    precision: ExtractionPrecision = "auto"
    crop: bool = True  # Whether a timm model sees only the centre of an image, as in the papers.
    digest: str | None = None  # Of the weights.

    @property
    def image_size(self) -> int:
        """`size`, or its default for this backbone."""
        return self.size or (32 if self.name == PIXELS else 224)


def extract_features(paths: Sequence[Path], backbone: Backbone) -> Features:
    """Return one float32 row for each of `paths`, independent of the other files."""
    if backbone.name == PIXELS:
        pixels = np.stack([load_square_image(path, backbone.image_size).ravel() for path in paths])
        return Features(pixels / np.float32(255), "float32")
    # Small shards balance the load of several workers, and large ones saturate an accelerator.
    shard_size = 32 if get_worker_count() > 1 else 256
    return embed_in_shards(partial(_embed_shard, backbone), paths, shard_size)


def embed_in_shards(
    embed: Callable[[list[bytes]], Features], paths: Sequence[Path], shard_size: int
) -> Features:
    """Apply `embed` in parallel to the contents of `paths`, `shard_size` files at a time."""
    groups = list(batched(paths, shard_size, strict=False))
    shards = ([path.read_bytes() for path in group] for group in groups)
    description = f"Extracting {len(paths):,} images"
    return Features.from_shards(run_jobs(embed, shards, description, total=len(groups)))


def _embed_shard(backbone: Backbone, files: list[bytes]) -> Features:
    def embed_files(missing_files: list[bytes]) -> np.ndarray:
        return _load_embedder(backbone)(missing_files)

    if not get_cache_directory():
        return Features(embed_files(files), _load_embedder(backbone).precision)
    resolved = _resolve_backbone(backbone)
    return Features(map_cached([__name__], resolved, files, embed_files), resolved.precision)


@lru_cache(maxsize=4)
def _resolve_backbone(backbone: Backbone) -> Backbone:
    """Return `backbone` with the size, precision and weights that this process would use."""
    from transferable.encoders.image.backbones import identify_image_backbone
    from transferable.runtime.compute.device import choose_device
    from transferable.runtime.compute.precision import resolve_extraction_precision

    digest = identify_image_backbone(backbone.name)
    precision = resolve_extraction_precision(backbone.precision, backbone.name, choose_device())
    return Backbone(backbone.name, backbone.image_size, precision, backbone.crop, digest)


@lru_cache(maxsize=1)
def _load_embedder(backbone: Backbone) -> ImageEmbedder:
    # Torch takes seconds to import, and only the workers need it.
    from transferable.encoders.image.backbones import ImageNetwork
    from transferable.encoders.image.embedder import ImageEmbedder

    size = backbone.image_size
    return ImageEmbedder(ImageNetwork(backbone.name, size), size, backbone.precision, backbone.crop)
