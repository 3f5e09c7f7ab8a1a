"""Pretrained image networks, by their timm name or, for CLIP and SigLIP, their Hub name."""

from copy import deepcopy
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn

from transferable.encoders.image.dual_encoders import load_image_tower
from transferable.encoders.weights import (
    PINNED_REVISIONS,
    get_backbone_revision,
    hash_weights,
    is_dual_encoder,
)
from transferable.errors import InputError
from transferable.runtime.compute.device import seed_rng


class ImageNetwork(nn.Module):
    """The model `name` for images of `size` x `size`, with its input normalisation.

    With `head`, the output is the model's logits, if it has a classifier. A `size` of None is the
    model's own.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, name: str, size: int | None, pretrained: bool = True, head: bool = False):
        super().__init__()
        self.name = name
        self.model: Any = _create_model(name, size, pretrained, head)
        config: Any = self.model.pretrained_cfg
        self.interpolation = config["interpolation"]
        self.register_buffer("mean", 255 * torch.tensor(config["mean"]).view(3, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(config["std"]).view(3, 1, 1))

    def with_model(self, model: nn.Module) -> ImageNetwork:
        """Return a copy that applies the same input normalisation before `model`."""
        return deepcopy(self, {id(self.model): model})

    def normalise_pixels(self, pixels: Tensor) -> Tensor:
        """Convert `pixels` of shape (images, height, width, 3) to the channels-last input."""
        return (pixels.permute(0, 3, 1, 2) - self.mean) / self.std


@lru_cache(maxsize=4)
def inspect_image_backbone(name: str, revision: str | None) -> tuple[int, str]:
    """Return the input size and the digest of `name`, loaded once for each `revision`."""
    with seed_rng(0, torch.device("cpu")):  # Initialisation consumes random numbers.
        network = ImageNetwork(name, None)
    size = max(network.model.pretrained_cfg["input_size"][1:])
    return size, hash_weights(network.state_dict().values())


def identify_image_backbone(name: str) -> str:
    """Return a string that changes with the weights of `name`, and with a local model's files."""
    revision = get_backbone_revision(name)
    return f"{inspect_image_backbone(name, revision)[1]}@{revision}"


def _create_model(name: str, size: int | None, pretrained: bool, head: bool) -> nn.Module:
    import timm  # The import takes seconds, and tables do not need it.

    try:
        if is_dual_encoder(name):
            return load_image_tower(name, size, pretrained)
        head_options = {} if head else {"num_classes": 0}
        options = timm.models.resolve_model_input_args(name, {"img_size": size}, **head_options)
        if name in PINNED_REVISIONS:
            options["pretrained_cfg"]["hf_hub_id"] += f"@{PINNED_REVISIONS[name]}"
        return timm.create_model(pretrained=pretrained, **options)
    except Exception as error:  # timm and the Hub client share no exception type.
        raise InputError(
            f"Cannot load the backbone {name!r}: {error}\nGive a name from "
            "timm.list_pretrained(), the Hub name of a CLIP or SigLIP model, 'hf-hub:REPOSITORY', "
            "'local-dir:DIRECTORY' or 'pixels'. The first use downloads from huggingface.co."
        ) from None
