"""Layers that multiply in int8: twice as fast as float32 on AVX2, and faster still with VNNI.

No scale depends on the batch or on the user's files. A linear layer scales each input row by its
maximum absolute value, and a convolution uses ranges calibrated on fixed sample images.
"""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, fx, nn

from transferable.runtime.compute import kernels

# Weights have seven bits, because AVX2 sums two products in 16 bits, which eight could overflow.
_MAX_WEIGHT = 63
# First and depthwise convolutions have fewer. They gain the least time and lose the most accuracy.
_MIN_INPUT_CHANNELS = 8
_ZERO_POINT = 128  # The uint8 value that represents 0 in the input of a linear layer.


@torch.no_grad()
def quantise_linear_layers(model: nn.Module) -> None:
    """Make every `nn.Linear` of `model` multiply in int8."""
    for layer in model.modules():
        if type(layer) is nn.Linear:
            values, scales, zero_points = _quantise_weight(layer.weight)
            offsets = -_ZERO_POINT * scales * values.sum(1)
            weights = kernels.pack_int8_linear_weight(values), scales, zero_points, offsets
            bias = torch.zeros(()) if layer.bias is None else layer.bias
            layer.forward = partial(_apply_linear, weights, bias)  # type: ignore[method-assign]


def quantise_convolutions(model: fx.GraphModule, calibration_inputs: Tensor) -> None:
    """Make the fused convolutions of `model` multiply in int8, with uint8 maps between them."""
    layers = {
        node: _Int8Convolution(fused)
        for node in model.graph.nodes
        if node.op == "call_module"
        and isinstance(fused := model.get_submodule(node.target), kernels.FusedConvolution)
        and fused.convolution.weight.shape[1] >= _MIN_INPUT_CHANNELS
    }
    for node, layer in layers.items():
        layer.has_uint8_output = all(user in layers for user in node.users)
        model.add_module(node.target, layer)
    model(calibration_inputs)


def _quantise_weight(weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the int8 values of `weight`, and the scale and zero point of each output channel."""
    scales = weight.flatten(1).abs().amax(1).clamp(min=1e-30) / _MAX_WEIGHT
    values = (weight.movedim(0, -1) / scales).movedim(-1, 0).round().to(torch.int8).contiguous()
    return values, scales, torch.zeros(len(weight), dtype=torch.long)


def _apply_linear(weights: tuple[Tensor, ...], bias: Tensor, inputs: Tensor) -> Tensor:
    scales = inputs.abs().amax(-1, keepdim=True).clamp_(min=1e-30) / (_ZERO_POINT - 1)
    values = _to_uint8((inputs * scales.reciprocal()).add_(_ZERO_POINT + 0.5))
    outputs = kernels.apply_int8_linear(values, weights)
    return torch.addcmul(bias, outputs, scales, out=outputs)


class _Quantiser(NamedTuple):
    """The uint8 value q represents `scale` * (q - `zero_point`)."""

    scale: float
    zero_point: int

    @classmethod
    def from_activations(cls, maps: Tensor) -> _Quantiser:
        """Cover the mean range of an image. Clipping outliers costs less than a larger scale."""
        minima, maxima = maps.flatten(1).aminmax(dim=1)
        low, high = min(0.0, float(minima.mean())), max(1e-30, float(maxima.mean()))
        return cls((high - low) / 255, round(-low / (high - low) * 255))

    def convert_maps(self, maps: Tensor, to_uint8: bool = True) -> tuple[Tensor, float, int]:
        """Return `maps` in uint8 or float32, with the scale and zero point of the result."""
        if to_uint8 and maps.dtype != torch.uint8:
            maps = _to_uint8((maps / self.scale).add_(self.zero_point + 0.5).clamp_(0, 255))
        elif not to_uint8 and maps.dtype == torch.uint8:
            maps = (maps.float() - self.zero_point) * self.scale
        return (maps, *self) if to_uint8 else (maps, 1.0, 0)


class _Int8Convolution(nn.Module):
    """A convolution whose first call runs in float32, and calibrates the ranges and the bias."""

    has_uint8_output = False

    def __init__(self, fused: kernels.FusedConvolution):
        super().__init__()
        self.fused = fused
        self.quantisers: list[_Quantiser] = []

    def forward(self, inputs: Tensor, *shortcut: Tensor) -> Tensor:
        if not self.quantisers:
            outputs = self.fused(inputs, *shortcut)
            self.quantisers = list(map(_Quantiser.from_activations, (inputs, outputs, *shortcut)))
            self.kernel = self._build_kernel(inputs)
            return outputs
        output = (*self.quantisers[1], None) if self.has_uint8_output else (1.0, 0, torch.float32)
        addend = [self.quantisers[2].convert_maps(maps, self.has_uint8_output) for maps in shortcut]
        return self.kernel(self.quantisers[0].convert_maps(inputs), output, *addend)

    def _build_kernel(self, inputs: Tensor) -> kernels.Int8ConvolutionKernel:
        """Quantise the weights, and correct the bias for their rounding on uncentred `inputs`."""
        layer = self.fused.convolution
        values, scales, _ = weights = _quantise_weight(layer.weight)
        errors = layer.weight.sum((2, 3)) - values.sum((2, 3)) * scales[:, None]
        means = inputs.mean((0, 2, 3)).view(layer.groups, -1, 1)
        correction = (errors.unflatten(0, (layer.groups, -1)) @ means).flatten()
        bias = correction if layer.bias is None else layer.bias + correction
        return kernels.Int8ConvolutionKernel(self.fused, weights, bias)


def _to_uint8(values: Tensor) -> Tensor:
    return values.to(torch.int32).to(torch.uint8)  # Twice as fast as a direct conversion.
