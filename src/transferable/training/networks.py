"""Building blocks of the trained networks, and their conversion to serialisable layers."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from transferable.model.layers import Layer, Project, Rectify, Rescale
from transferable.model.loaders import FeatureExtractor
from transferable.runtime.compute import matmul


class MixedPrecisionLinear(nn.Linear):
    """A linear layer with float32 weights whose large matrix products run in `matmul_dtype`."""

    matmul_dtype = torch.float32

    def forward(self, rows: Tensor, output: Tensor | None = None) -> Tensor:
        """Apply the layer to `rows`. A precomputed `output` can replace the forward product."""
        return _apply_affine(rows, self.weight, self.bias, self.matmul_dtype, output)


class OuterProductLinear(MixedPrecisionLinear):
    """A linear layer on the flattened outer product of two rows, which it never materialises."""

    def apply_to_factors(self, first: Tensor, second: Tensor) -> Tensor:
        """Return the output for the rows ``(first[:, :, None] * second[:, None]).flatten(1)``."""
        weight = self.weight.view(-1, second.shape[1])
        products = _apply_affine(second, weight, None, self.matmul_dtype)
        products = products.unflatten(1, (self.out_features, -1))
        return torch.linalg.vecdot(products, first[:, None]) + self.bias


def _apply_affine(
    rows: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    dtype: torch.dtype,
    output: Tensor | None = None,
) -> Tensor:
    is_large = len(rows) * weight.numel() >= 4 * matmul.MIN_FAST_KERNEL_MULTIPLICATIONS
    has_faster_kernel = dtype != torch.float32 or matmul.is_onednn_faster(rows, len(weight))
    if output is None and not (is_large and has_faster_kernel):
        return linear(rows.float(), weight, bias)
    dtype = dtype if is_large else torch.float32
    return _MixedPrecisionAffine.apply(rows, weight, bias, dtype, output)


class _MixedPrecisionAffine(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        rows, weight, bias, dtype, output = arguments
        rows = rows.to(dtype)
        if output is None:
            weight = weight.to(dtype)
            output = matmul.multiply_without_grad(rows, weight.T, dtype)
            output = output if bias is None else output.add_(bias)
        ctx.save_for_backward(rows, weight)
        return output

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        rows, weight = ctx.saved_tensors
        grad, rows_grad = gradients[0].to(rows.dtype), None
        if ctx.needs_input_grad[0]:
            rows_grad = matmul.multiply_without_grad(grad, weight, rows.dtype)
        weight_grad = matmul.multiply_without_grad(grad.T, rows, rows.dtype)
        bias_grad = gradients[0].sum(0) if ctx.needs_input_grad[2] else None
        return rows_grad, weight_grad, bias_grad, None, None


class UniformDropout(nn.Dropout):
    """Dropout that thresholds uniform noise, which is faster on a CPU than Bernoulli sampling."""

    def forward(self, rows: Tensor) -> Tensor:
        if not self.training:
            return rows
        return rows * torch.rand_like(rows).ge_(self.p).div_(1 - self.p)


def build_hidden_layers(*widths: int, dropout: float = 0.0) -> nn.Sequential:
    """Build a linear layer, a ReLU and optional `dropout` for each consecutive pair of `widths`."""
    layers = nn.Sequential()
    for in_features, out_features in pairwise(widths):
        layers.extend([MixedPrecisionLinear(in_features, out_features), nn.ReLU()])
        if dropout:
            layers.append(UniformDropout(dropout))
    return layers


def build_mlp(*widths: int) -> nn.Sequential:
    """Build a multilayer perceptron with these `widths` and no activation on its output."""
    return build_hidden_layers(*widths[:-1]).append(MixedPrecisionLinear(widths[-2], widths[-1]))


def export_layers(module: nn.Module) -> list[Layer]:
    """Convert `module`, in evaluation mode, to serialisable layers. Other modules are retained."""
    match module.eval():
        case nn.Sequential() as children:
            return [layer for child in children for layer in export_layers(child)]
        case nn.Linear(weight=weight, bias=bias):
            offset = 0.0 if bias is None else bias.detach().clone()
            return [Project(weight.detach().T.contiguous(), offset)]
        case nn.BatchNorm1d(running_mean=Tensor() as mean, running_var=Tensor() as var) as norm:
            factor = (var + norm.eps).rsqrt()
            if not norm.affine:
                return [Rescale(mean.clone(), factor)]
            factor *= norm.weight.detach()
            return [Rescale(mean.clone(), factor), Rescale(-norm.bias.detach())]
        case nn.ReLU():
            return [Rectify()]
        case nn.LeakyReLU(negative_slope=slope):
            return [Rectify(slope)]
        case nn.Dropout():
            return []
    return [] if type(module) is FeatureExtractor else [module]
