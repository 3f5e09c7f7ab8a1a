"""The output of a backbone's frozen trunk, cached in memory and, in a stage, on disk."""

from collections import OrderedDict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from transferable.encoders.image.backbones import ImageNetwork
from transferable.encoders.image.embedder import ImageEmbedder
from transferable.inputs.images.decoding import wrap_decoder_errors
from transferable.model.loaders import BatchLoader
from transferable.runtime.compute.precision import format_dtype
from transferable.runtime.stage_cache import map_cached

IMAGES_PER_BLOCK = 32  # Batch size of a forward pass without gradients.
_MODULES = [
    "transferable.training.backbone.extractor"
]  # It builds the trunk, and imports this one.


class TensorCache:
    """A least-recently-used cache of tensors, bounded by their total size in bytes."""

    def __init__(self) -> None:
        self.tensors: OrderedDict[Hashable, Tensor] = OrderedDict()
        self.byte_count = 0

    def get_tensor(self, key: Hashable) -> Tensor | None:
        if key in self.tensors:
            self.tensors.move_to_end(key)
        return self.tensors.get(key)

    def store_tensor(self, key: Hashable, tensor: Tensor, max_bytes: float) -> None:
        self.byte_count += tensor.nbytes - (self.tensors[key].nbytes if key in self.tensors else 0)
        self.tensors[key] = tensor
        while self.tensors and self.byte_count > max_bytes:
            self.byte_count -= self.tensors.popitem(last=False)[1].nbytes


# Shared by all fits and predictions in the process.
TRUNK_CACHE = TensorCache()


@dataclass(frozen=True)
class Trunk:
    """The frozen lower part of a backbone, with its image size, data type and cache limit."""

    network: ImageNetwork  # Its `model` is the trunk.
    key: str  # Equal for trunks that compute equal outputs.
    size: int
    dtype: torch.dtype
    cache_bytes: float
    is_channels_first: bool  # Whether the shape of a 4D output is (images, channels, ...).


class CachedTrunkLoader(BatchLoader):
    """A loader of the trunk's output for centre crops. Cache hits and misses give equal values."""

    def __init__(self, files: Sequence[Path | bytes], trunk: Trunk):
        self.files, self.trunk = files, trunk
        self.shape = (len(files), 3, trunk.size, trunk.size)
        self.keys = [(trunk.key, _hash_image(file)) for file in files]

    def iter_blocks(self, device: torch.device) -> Iterator[Tensor]:
        return self.iter_batches(torch.arange(len(self)).split(IMAGES_PER_BLOCK), device)

    def iter_batches(
        self, batch_indices: Iterable[Tensor], device: torch.device
    ) -> Iterator[Tensor]:
        return (self._load_batch(indices.tolist()).to(device) for indices in batch_indices)

    def _load_batch(self, indices: list[int]) -> Tensor:
        maps: dict[int, Any] = {i: TRUNK_CACHE.get_tensor(self.keys[i]) for i in indices}
        if missing := sorted(index for index, cached in maps.items() if cached is None):
            outputs = self._load_maps(missing).split(1)
            for index, output in zip(missing, outputs, strict=True):
                maps[index] = output.to(self.trunk.dtype, copy=True)
                TRUNK_CACHE.store_tensor(self.keys[index], maps[index], self.trunk.cache_bytes)
        return torch.cat([maps[index] for index in indices])

    def _load_maps(self, indices: list[int]) -> Tensor:
        """Return the trunk's output for the images at `indices`, through the stage cache."""
        files: dict[Any, Any] = {self.keys[index]: self.files[index] for index in indices}

        def compute_maps(keys: list) -> np.ndarray:
            maps = self._embedder([files[key] for key in keys])
            # The cache stores C order, and convolutions are fastest with the channels last.
            return np.moveaxis(maps, 1, -1) if self.trunk.is_channels_first else maps

        keys = [self.keys[index] for index in indices]
        maps = np.ascontiguousarray(map_cached(_MODULES, None, keys, compute_maps))
        return torch.from_numpy(np.moveaxis(maps, -1, 1) if self.trunk.is_channels_first else maps)

    @cached_property
    def _embedder(self) -> ImageEmbedder:
        network = deepcopy(self.trunk.network)  # ImageEmbedder modifies its argument in place.
        return ImageEmbedder(network, self.trunk.size, format_dtype(self.trunk.dtype))


def _hash_image(file: Path | bytes) -> bytes:
    with wrap_decoder_errors(file):
        return sha256(file if isinstance(file, bytes) else Path(file).read_bytes()).digest()
