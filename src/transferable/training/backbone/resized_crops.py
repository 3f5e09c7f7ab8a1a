"""Random resized crops of a whole batch, each image with its own crop, on the images' device."""

import math

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample

AREA_RANGE = 0.08, 1.0  # As a fraction of the image. Both ranges are torchvision's defaults.
MAX_ASPECT_RATIO = 4 / 3


def sample_crop_transforms(shape: torch.Size, flip: bool) -> Tensor:
    """Return matrices of shape (*shape, 2, 3) that map a crop's coordinates to its image's."""
    areas = torch.empty(shape).uniform_(*AREA_RANGE)
    ratios = torch.empty(shape).uniform_(-1, 1).mul_(math.log(MAX_ASPECT_RATIO)).exp_()
    sizes = torch.stack([areas * ratios, areas / ratios], -1).sqrt().clamp(max=1)
    centres = (1 - sizes) * torch.empty_like(sizes).uniform_(-1, 1)
    sizes[..., 0] *= 1 - 2 * torch.randint(1 + flip, shape)
    return torch.cat([torch.diag_embed(sizes), centres[..., None]], -1)


def apply_crop_transforms(pixels: Tensor, transforms: Tensor, size: int) -> Tensor:
    """Crop `pixels` of shape (images, height, width, 3) to channels-last values in [-1, 1]."""
    grid = affine_grid(transforms, [len(pixels), 3, size, size], align_corners=False)
    images = pixels.permute(0, 3, 1, 2) / 127.5 - 1
    crops = grid_sample(images, grid, padding_mode="border", align_corners=False)
    return crops.contiguous(memory_format=torch.channels_last)
