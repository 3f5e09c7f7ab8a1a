"""`Images`, the input type of a method that trains its backbone."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from pydantic import TypeAdapter, ValidationError, create_model
from torch import Tensor

from transferable.errors import InputError
from transferable.inputs.images.decoding import CROP_FRACTION, load_square_image
from transferable.model.loaders import BatchLoader
from transferable.runtime.compute.device import choose_device
from transferable.runtime.compute.precision import choose_dtype
from transferable.runtime.parallel.prefetch import prefetch_batches
from transferable.settings import Count, Positive, StrictConfig, Weight
from transferable.training.backbone.extractor import TrainableBackbone
from transferable.training.backbone.resized_crops import (
    apply_crop_transforms,
    sample_crop_transforms,
)
from transferable.training.backbone.splitting import BlockCount
from transferable.training.backbone.trunk_cache import IMAGES_PER_BLOCK


@dataclass(eq=False)
class Images(BatchLoader):
    """Image files to pass as `X` and `X_target`, so that a method trains a backbone end to end.

    A model uses the parameters of the source's `Images` for the target and for prediction too.

    Parameters
    ----------
    files : sequence of Path or bytes
        Paths of image files, or their encoded contents.
    backbone : str, default="resnet50.tv_in1k"
        Name of a timm model.
    size : int, default=224
        Height and width of the network's input, in pixels.
    pretrained : bool, default=True
        Whether to load pretrained weights. If False, all blocks are trained.
    backbone_rate : float, default=0.01
        The backbone's learning rate, as a multiple of the method's `learning_rate`.
    flip : bool, default=True
        Whether augmentation includes random horizontal flips.
    trained_blocks : int or "all", default=1
        Number of trained blocks, counted from the output. The others are frozen.
    augment : bool or None, default=None
        Whether to train on random crops. Otherwise training uses centre crops, as prediction
        always does, and caches the output of the frozen blocks. None augments if all blocks are
        trained.
    cache_gib : float, default=2.0
        Memory limit of that cache, in GiB. If that cache is not used, a CUDA device stores the
        decoded images of each domain that fits in this limit.
    reference : bool, default=False
        Whether to train as the deep baselines' papers do: all blocks, by SGD, with batch norm in
        training mode and random resized crops. The method then sets the backbone's rate.

    Raises
    ------
    InputError
        If `trained_blocks` is neither a positive integer nor "all".

    Examples
    --------
    >>> source, target = Images(source_paths, trained_blocks=2), Images(target_paths)
    >>> model = transferable.DANN(steps=200).fit(source, labels, X_target=target)
    >>> model.predict(target)
    """

    # Whether the features are the backbone's class logits, if it has a classification head.
    outputs_logits: ClassVar[bool] = False

    files: Sequence[Path | bytes]
    backbone: str = "resnet50.tv_in1k"
    size: Count = 224
    pretrained: bool = True
    backbone_rate: Positive = 0.01
    flip: bool = True
    trained_blocks: BlockCount = 1
    augment: bool | None = None
    cache_gib: Weight = 2.0
    reference: bool = False

    def __post_init__(self) -> None:
        try:
            TypeAdapter(BlockCount).validate_python(self.trained_blocks, strict=True)
        except ValidationError:
            raise InputError(
                f"trained_blocks={self.trained_blocks!r} must be a positive integer or 'all'."
            ) from None
        self.shape = (len(self.files), 3, self.size, self.size)
        self.margin = round(self.size / CROP_FRACTION) - self.size
        self.trains_all = self.trained_blocks == "all" or self.reference or not self.pretrained
        self.augmented = self.trains_all if self.augment is None else self.augment
        self._device_pixels: Tensor | None = None

    def __getitem__(self, selection: np.ndarray) -> Self:
        """Select images by an array of indices or a boolean mask."""
        return replace(self, files=[self.files[index] for index in np.arange(len(self))[selection]])

    def build_extractor(self, dtype: torch.dtype, reads_pixels: bool = False) -> TrainableBackbone:
        """Load the backbone, to compute in `dtype`. `reads_pixels` disables the trunk cache."""
        return TrainableBackbone(self, dtype, reads_pixels)

    def extract_frozen_features(self, precision: str = "auto") -> np.ndarray:
        """Compute the pooled output of the backbone without training it, in `precision`."""
        return self.build_extractor(choose_dtype(precision, choose_device())).extract_features(self)

    def iter_blocks(self, device: torch.device) -> Iterator[Tensor]:
        """Yield the centre crops of all images, in order, on `device`."""
        crops = self._make_centre_crops(torch.arange(len(self)))
        return self._load_batches(crops, IMAGES_PER_BLOCK, device)

    def iter_batches(self, batch_indices: Tensor, device: torch.device) -> Iterator[Tensor]:
        """Yield one batch of training crops on `device` for each row of `batch_indices`."""
        if device.type == "cuda" and self._device_pixels is None:
            self._store_on_device(device)
        if self.augmented and self.reference:
            return self._load_resized_crops(batch_indices, device)
        if self.augmented:
            top, left = torch.randint(self.margin + 1, (2, *batch_indices.shape))
            flipped = torch.randint(1 + self.flip, batch_indices.shape)
            crops = torch.stack([batch_indices, top, left, flipped], 2)
        else:
            crops = self._make_centre_crops(batch_indices)
        return self._load_batches(crops.flatten(0, 1), batch_indices.shape[1], device)

    def _make_centre_crops(self, indices: Tensor) -> Tensor:
        offsets = torch.full_like(indices, self.margin // 2)
        return torch.stack([indices, offsets, offsets, torch.zeros_like(indices)], -1)

    def _store_on_device(self, device: torch.device) -> None:
        """Set `_device_pixels`, unless it exceeds `cache_gib` or a quarter of the free memory."""
        shape = len(self), self.size + self.margin, self.size + self.margin, 3
        if math.prod(shape) <= min(self.cache_gib * 2**30, _get_free_bytes() / 4):
            pixels = torch.empty(shape, dtype=torch.uint8, device=device)
            blocks = self._decode_batches(torch.arange(len(self)), IMAGES_PER_BLOCK, device)
            for destination, block in zip(pixels.split(IMAGES_PER_BLOCK), blocks, strict=True):
                destination.copy_(block)
            self._device_pixels = pixels

    def _decode_batches(
        self, indices: Tensor, batch_size: int, device: torch.device
    ) -> Iterator[Tensor]:
        """Yield the uncropped images at `indices` on `device`, `batch_size` at a time."""
        batches = [[self.files[i] for i in batch.tolist()] for batch in indices.split(batch_size)]
        load = partial(load_square_image, size=self.size + self.margin)
        for pixels in prefetch_batches(load, batches, device.type):
            yield torch.from_numpy(pixels).to(device)

    def _iter_pixels(
        self, indices: Tensor, batch_size: int, device: torch.device
    ) -> Iterator[Tensor]:
        if (stored := self._device_pixels) is None:
            return self._decode_batches(indices, batch_size, device)
        return (stored.index_select(0, batch) for batch in indices.to(device).split(batch_size))

    def _load_resized_crops(self, batch_indices: Tensor, device: torch.device) -> Iterator[Tensor]:
        transforms = sample_crop_transforms(batch_indices.shape, self.flip).to(device)
        images = self._iter_pixels(batch_indices.flatten(), batch_indices.shape[1], device)
        return map(partial(apply_crop_transforms, size=self.size), images, transforms, strict=True)

    def _load_batches(
        self, crops: Tensor, batch_size: int, device: torch.device
    ) -> Iterator[Tensor]:
        """Yield channels-last pixels in [-1, 1]. A row of `crops` is (index, top, left, flip)."""
        images = self._iter_pixels(crops[:, 0], batch_size, device)
        for pixels, batch in zip(images, crops.to(device).split(batch_size), strict=True):
            yield _crop_images(pixels, batch[:, 1:], self.size).permute(0, 3, 1, 2) / 127.5 - 1


def _crop_images(pixels: Tensor, crops: Tensor, size: int) -> Tensor:
    """Crop each image of `pixels` to `size`, by its row (top, left, flipped) of `crops`."""
    top, left, flipped = crops.T[:, :, None, None]
    offsets = torch.arange(size, device=pixels.device)
    columns = left + torch.where(flipped == 1, size - 1 - offsets, offsets)
    indices = torch.arange(len(pixels), device=pixels.device)[:, None, None]
    return pixels[indices, top + offsets[:, None], columns]


def _get_free_bytes() -> int:
    """Return the GPU memory that is free or that torch's allocator can reuse."""
    reusable_bytes = torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
    return torch.cuda.mem_get_info()[0] + reusable_bytes


# The parameters of `Images` other than `files`, as a section of params.yaml.
_FIELDS: dict[str, Any] = {field.name: (field.type, field.default) for field in fields(Images)[1:]}
ImageConfig: Any = create_model("ImageConfig", __base__=StrictConfig, **_FIELDS)
