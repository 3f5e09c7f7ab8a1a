"""Rewrites that keep a vision transformer's function, and prepare it for int8 inference."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn


@torch.no_grad()
def prepare_vision_transformer(model: Any, calibration_inputs: Tensor) -> None:
    """Rewrite `model` in place, if it is a timm `VisionTransformer` of standard blocks."""
    from timm.layers import Attention, Mlp  # Slow to import, and unused for tables.
    from timm.models.vision_transformer import Block, VisionTransformer

    if type(model) is not VisionTransformer or any(type(b) is not Block for b in model.blocks):
        return
    blocks: list[Any] = list(model.blocks)
    pairs = [(b.norm2, b.mlp.fc1) for b in blocks if type(b.mlp) is Mlp]
    pairs += [
        (b.norm1, b.attn.qkv) for b in blocks if type(b.attn) is Attention and not b.attn.gate
    ]
    hooks = [
        linear.register_forward_hook(partial(_smooth_channels, norm))
        for norm, linear in pairs
        if isinstance(norm, nn.LayerNorm) and norm.bias is not None and linear.bias is not None
    ]
    model(calibration_inputs)
    for hook in hooks:
        hook.remove()
    if model.global_pool == "token":
        blocks[-1].forward = partial(_compute_class_token, blocks[-1])


def _smooth_channels(norm: nn.LayerNorm, linear: nn.Linear, inputs: tuple, _: Tensor) -> None:
    """Centre and rescale each channel between `norm` and `linear`, keeping their composition.

    A few channels are far larger than the others, and would set a token's int8 scale. As in
    SmoothQuant (Xiao et al., ICML 2023), the activations and the weights get equal ranges.
    """
    tokens = inputs[0].flatten(0, -2)
    mean = tokens.mean(0)
    ranges = (tokens - mean).abs().amax(0), linear.weight.abs().amax(0)
    scale = (ranges[0].clamp(min=1e-5) / ranges[1].clamp(min=1e-5)).sqrt()
    linear.bias.add_(linear.weight @ mean)
    linear.weight.mul_(scale)
    norm.bias.sub_(mean).div_(scale)
    norm.weight.div_(scale)


def _compute_class_token(block: Any, tokens: Tensor) -> Tensor:
    """Return the output of `block` for the first token, which is the only one that is pooled."""
    token = tokens[:, :1] + block.ls1(block.attn(block.norm1(tokens))[:, :1])
    return token + block.ls2(block.mlp(block.norm2(token)))
