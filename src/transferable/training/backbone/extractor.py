"""An image backbone as the trainable feature extractor of a method."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from transferable.domains import PixelRange
from transferable.encoders.image.backbones import ImageNetwork
from transferable.encoders.weights import get_backbone_revision, hash_weights
from transferable.errors import InputError
from transferable.inputs.images import high_bit_depth
from transferable.model.layers import Rescale, UnitRows, apply_layers
from transferable.model.loaders import BatchLoader, FeatureExtractor, apply_layers_in_blocks
from transferable.model.scaling import ROW_NORM
from transferable.runtime.compute.determinism import use_deterministic_attention
from transferable.runtime.compute.device import choose_device
from transferable.runtime.stage_cache import get_cache_directory, get_or_compute
from transferable.training.backbone.splitting import freeze_lower_blocks, split_backbone
from transferable.training.backbone.trunk_cache import CachedTrunkLoader, Trunk

if TYPE_CHECKING:
    from transferable.training.backbone.images import Images


class TrainableBackbone(FeatureExtractor):
    """An image network with trainable top blocks. Its inputs come from `prepare_loader`."""

    def __init__(self, images: Images, dtype: torch.dtype, reads_pixels: bool = False):
        super().__init__(0)
        self.config, self.dtype = replace(images, files=()), dtype
        self.pixel_range = _find_pixel_range(_get_paths(images))
        self.learning_rate_factor, self.pretrained = images.backbone_rate, images.pretrained
        self.uses_reference_recipe = images.reference
        self.scale = [] if images.reference else [UnitRows(), Rescale(factor=ROW_NORM)]
        network = ImageNetwork(images.backbone, images.size, self.pretrained, images.outputs_logits)
        self.network = network.to(memory_format=torch.channels_last)
        self.trunk: Trunk | None = None
        model = self.eval().network.model
        with torch.no_grad():
            maps = model.forward_features(torch.zeros(1, 3, images.size, images.size))
            self.width = self.pool_features(maps).shape[1]
        self.channel_axis = 1 if maps.ndim == 4 and maps.shape[1] == model.num_features else -1
        self.channel_count = maps.shape[self.channel_axis]
        self.region_count = maps.numel() // self.channel_count
        if images.trains_all:
            return
        freeze_lower_blocks(model, int(images.trained_blocks))
        if not (images.augmented or reads_pixels) and (split := split_backbone(model)):
            trunk, self.top = self.network.with_model(split.trunk), split.top
            weights = images.backbone, get_backbone_revision(images.backbone), _hash_module(trunk)
            key = str((weights, images.size, images.trained_blocks, dtype, choose_device()))
            cache_bytes = images.cache_gib * 2**30
            self.trunk = Trunk(trunk, key, images.size, dtype, cache_bytes, self.channel_axis == 1)

    def prepare_loader(self, images: Any) -> BatchLoader:
        """Convert `images` to 8 bits, and return a loader of pixels or of cached trunk outputs."""
        if not hasattr(images, "files"):
            raise InputError(f"Expected transferable.Images, but got {type(images).__name__}.")
        paths = _get_paths(images)
        pixel_range = self.pixel_range or _find_pixel_range(paths)
        with high_bit_depth.convert_to_8bit(list(paths.values()), pixel_range) as copies:
            pairs = zip(paths, copies, strict=True)
            converted = {index: copy.read_bytes() for index, copy in pairs if copy != paths[index]}
        files = [converted.get(index, file) for index, file in enumerate(images.files)]
        if self.trunk:
            return CachedTrunkLoader(files, self.trunk)
        return replace(self.config, files=files)

    def extract_features(self, images: Images) -> np.ndarray:
        """Compute the unscaled pooled output for each of `images`."""
        device = choose_device()
        self.to(device).eval()
        return self.compute_pooled_features(self.prepare_loader(images), device).cpu().numpy()

    def compute_pooled_features(self, loader: BatchLoader, device: torch.device) -> Tensor:
        """Compute the unscaled pooled output for a `loader` from `prepare_loader`, on `device`."""
        layers = [self.compute_feature_maps, self.network.model.forward_head]
        if not (isinstance(loader, CachedTrunkLoader) and get_cache_directory()):
            return apply_layers_in_blocks(loader, layers, device)
        arrays = get_or_compute(
            [__name__],
            ["pooled features", _hash_module(self.network), loader.keys],
            lambda: {"rows": apply_layers_in_blocks(loader, layers, device).cpu().numpy()},
        )
        return torch.from_numpy(arrays["rows"]).to(device, copy=True)

    def train(self, mode: bool = True) -> Self:
        # Pretrained batch norm statistics are more accurate than those of a small batch.
        return super().train(mode and (self.uses_reference_recipe or not self.pretrained))

    def forward(self, inputs: Tensor) -> Tensor:
        return self.pool_features(self.compute_feature_maps(inputs))

    def compute_feature_maps(self, inputs: Tensor) -> Tensor:
        """Compute the last feature maps, or a transformer's last tokens, for `inputs`."""
        enabled = self.dtype != torch.float32
        # Cached bfloat16 weights would be stale after an optimiser step.
        autocast = torch.autocast(inputs.device.type, torch.bfloat16, enabled, cache_enabled=False)
        with autocast, use_deterministic_attention(inputs.device):
            if self.trunk:
                return self.top(inputs).float()
            normalised = self.network.normalise_pixels((inputs.permute(0, 2, 3, 1) + 1) * 127.5)
            return self.network.model.forward_features(normalised).float()

    def pool_features(self, maps: Tensor) -> Tensor:
        """Apply the backbone's pooling head and then `scale` to the feature `maps`."""
        return apply_layers(self.scale, self.network.model.forward_head(maps))


def _hash_module(module: nn.Module) -> str:
    return hash_weights(tensor.cpu() for tensor in module.state_dict().values())


def _get_paths(images: Images) -> dict[int, Path]:
    return {i: Path(file) for i, file in enumerate(images.files) if not isinstance(file, bytes)}


def _find_pixel_range(paths: dict[int, Path]) -> PixelRange | None:
    """Find the range of values of the images that have more than 8 bits per channel."""
    images = map(high_bit_depth.load_high_bit_depth_image, paths.values())
    ranges = (image.compute_pixel_range() for image in images if image)
    return high_bit_depth.merge_pixel_ranges(list(filter(None, ranges)))
