"""Every call to a private torch operator.

Torch has no public operator for oneDNN's fused, prepacked or int8 kernels. Callers check
`has_onednn_operators` first, and otherwise use the public floating-point operators.
"""

from functools import cache
from operator import attrgetter

import torch
from torch import Tensor, nn, ops

# The number of arguments that this module passes to each operator.
_ARGUMENT_COUNTS = {
    "mkldnn._reorder_linear_weight.default": 2,
    "mkldnn._linear_pointwise.default": 6,
    "mkldnn._reorder_convolution_weight.default": 6,
    "mkldnn._convolution_pointwise.default": 10,
    "mkldnn._convolution_pointwise.binary": 13,
    "onednn.qlinear_prepack.default": 2,
    "onednn.qlinear_pointwise.default": 13,
    "onednn.qconv_prepack.default": 9,
    "onednn.qconv2d_pointwise.default": 17,
    "onednn.qconv2d_pointwise.binary": 22,
}


@cache
def has_onednn_operators() -> bool:
    """Return whether this torch has every oneDNN operator, with a compatible argument count.

    It runs no kernel, so it starts no thread pool before a fork.
    """
    try:
        return all(
            len(arguments := attrgetter(name)(ops)._schema.arguments) >= count
            and all(argument.has_default_value() for argument in arguments[count:])
            for name, count in _ARGUMENT_COUNTS.items()
        )
    except AttributeError:
        return False


def compute_leaky_relu_gradient(gradient: Tensor, outputs: Tensor, negative_slope: float) -> Tensor:
    """Return the gradient at the inputs of a leaky ReLU, nine times as fast as `torch.where`."""
    return ops.aten.leaky_relu_backward(gradient, outputs, negative_slope, True)


def pack_linear_weight(weight: Tensor, row_count: int) -> Tensor:
    """Reorder `weight` for `apply_linear` on batches of about `row_count` rows."""
    return ops.mkldnn._reorder_linear_weight(weight.detach(), row_count)


def apply_linear(weight: Tensor, bias: Tensor | None, inputs: Tensor) -> Tensor:
    """Return `inputs @ weight.T + bias`. `weight` may be packed."""
    return ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")


def pack_int8_linear_weight(weight: Tensor) -> Tensor:
    """Reorder an int8 `weight` for `apply_int8_linear`."""
    return ops.onednn.qlinear_prepack(weight, None)


def apply_int8_linear(inputs: Tensor, weights: tuple[Tensor, ...]) -> Tensor:
    """Multiply uint8 `inputs` by `weights`: the packed weight, scales, zero points and bias."""
    return ops.onednn.qlinear_pointwise(
        inputs, 1.0, 0, *weights, 1.0, 0, torch.float32, "none", [], ""
    )


class FusedConvolution(nn.Module):
    """Convolution, shortcut addition and `activation` ("relu" or "none") in one oneDNN call."""

    def __init__(self, convolution: nn.Conv2d, activation: str):
        super().__init__()
        self.convolution, self.activation = convolution, activation
        self.packed: Tensor | None = None

    def forward(self, inputs: Tensor, shortcut: Tensor | None = None) -> Tensor:
        layer, convolve = self.convolution, ops.mkldnn._convolution_pointwise
        shape = layer.padding, layer.stride, layer.dilation, layer.groups
        inputs = inputs.to(layer.weight.dtype)
        if self.packed is None:
            self.packed = ops.mkldnn._reorder_convolution_weight(layer.weight, *shape, inputs.shape)
        arguments, activation = (self.packed, layer.bias, *shape), (self.activation, (), "")
        if shortcut is None:
            return convolve(inputs, *arguments, *activation)
        if shortcut.shape[2:] == (1, 1):  # Torch 2.11 infers a wrong memory format for 1 x 1 maps.
            return (convolve(inputs, *arguments, "none", [], "") + shortcut).relu_()
        shortcut = shortcut.to(inputs.dtype)
        return convolve.binary(inputs, shortcut, *arguments, "add", 1.0, *activation)


class Int8ConvolutionKernel:
    """`fused` with int8 `weights`, given as (values, scales, zero points), and a float32 `bias`."""

    def __init__(self, fused: FusedConvolution, weights: tuple[Tensor, ...], bias: Tensor):
        layer, self.weights, self.bias = fused.convolution, weights, bias
        self.shape = layer.stride, layer.padding, layer.dilation, layer.groups
        self.activation = fused.activation, (), ""
        self.packed: Tensor | None = None

    def __call__(self, inputs: tuple, output: tuple, shortcut: tuple = ()) -> Tensor:
        """Convolve `inputs` and add `shortcut`, each given as (tensor, scale, zero point).

        `output` is (scale, zero point, dtype), where a dtype of None means uint8.
        """
        if self.packed is None:
            self.packed = ops.onednn.qconv_prepack(
                *self.weights[:2], *inputs[1:], *self.shape, inputs[0].shape
            )
        head, tail = (*inputs, self.packed, *self.weights[1:]), (self.bias, *self.shape, *output)
        if not shortcut:
            return ops.onednn.qconv2d_pointwise(*head, *tail, *self.activation)
        return ops.onednn.qconv2d_pointwise.binary(
            *head, shortcut[0].clone(), *tail, *shortcut[1:], "sum", 1.0, *self.activation
        )
