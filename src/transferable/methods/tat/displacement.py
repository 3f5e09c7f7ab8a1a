"""The accumulated perturbation of a batch, in the cheaper of two exact representations.

W stacks the first layers of the discriminator (network 0) and the classifier (network 1). A batch
is source rows followed by as many target rows, and only the source rows ascend network 1's loss.
"""

import torch
from torch import Tensor

from transferable.runtime.compute.matmul import compute_gram_matrix, multiply_without_grad


class InputDisplacement:
    """The perturbation P of the input rows whose first-layer outputs are `hidden`."""

    def __init__(self, weights: Tensor, dtype: torch.dtype, hidden: Tensor):
        self.weights, self.dtype, self.hidden = weights.to(dtype), dtype, hidden
        self.width, self.source_count = len(weights) // 2, len(hidden) // 2
        self.values, self.is_zero = hidden.new_zeros(len(hidden), weights.shape[1]), True

    def compute_step_inputs(self) -> tuple[Tensor, Tensor]:
        """Return network 0's hidden values for all perturbed rows, and 1's for the source rows."""
        hidden = self.hidden[:, : self.width], self.hidden[: self.source_count, self.width :]
        if self.is_zero:
            return hidden
        first, second = (
            multiply_without_grad(self.values[: len(part)], weights.T, self.dtype).add_(part)
            for part, weights in zip(hidden, self.weights.chunk(2), strict=True)
        )
        return first, second

    def ascend(self, index: int, gradient: Tensor, rate: Tensor, normalise: bool) -> None:
        """Add `rate` times the input gradient, given the `gradient` at network `index`'s outputs.

        With `normalise`, each row's input gradient is first scaled to unit norm.
        """
        step = multiply_without_grad(gradient, self.weights.chunk(2)[index], self.dtype)
        rate = rate * _compute_inverse_norms(step, step) if normalise else rate
        self.values[: len(step)].addcmul_(step, rate)
        self.is_zero = False

    def compute_inverse_norms(self) -> Tensor:
        return _compute_inverse_norms(self.values, self.values)

    def scale(self, factor: Tensor | float) -> None:
        self.values *= factor

    def compute_result(self) -> tuple[Tensor, Tensor]:
        """Return P, and the first-layer outputs of the perturbed rows."""
        shift = multiply_without_grad(self.values, self.weights.T, self.dtype)
        return self.values, shift.add_(self.hidden)


class HiddenDisplacement:
    """The same perturbation as P = A W, for wide rows. Its methods are `InputDisplacement`'s.

    Every input gradient is g W for some g, and P changes the hidden values by A W W'. The steps
    therefore update `coefficients` A and `shift` A W W', which have the hidden width.
    """

    def __init__(self, weights: Tensor, dtype: torch.dtype, hidden: Tensor):
        self.weights, self.dtype, self.hidden = weights.to(dtype), dtype, hidden
        self.width, self.source_count = len(weights) // 2, len(hidden) // 2
        self.gram_rows = compute_gram_matrix(self.weights, dtype).to(dtype).chunk(2)
        self.coefficients, self.shift = torch.zeros_like(hidden), torch.zeros_like(hidden)

    def compute_step_inputs(self) -> tuple[Tensor, Tensor]:
        hidden = self.hidden + self.shift
        return hidden[:, : self.width], hidden[: self.source_count, self.width :]

    def ascend(self, index: int, gradient: Tensor, rate: Tensor, normalise: bool) -> None:
        columns = slice(index * self.width, (index + 1) * self.width)
        step = multiply_without_grad(gradient, self.gram_rows[index], self.dtype)
        rate = rate * _compute_inverse_norms(gradient, step[:, columns]) if normalise else rate
        self.coefficients[: len(step), columns].addcmul_(gradient, rate)
        self.shift[: len(step)].addcmul_(step, rate)

    def compute_inverse_norms(self) -> Tensor:
        return _compute_inverse_norms(self.coefficients, self.shift)

    def scale(self, factor: Tensor | float) -> None:
        self.coefficients *= factor
        self.shift *= factor

    def compute_result(self) -> tuple[Tensor, Tensor]:
        (first, second), size = self.coefficients.chunk(2, 1), self.source_count
        values = multiply_without_grad(first, self.weights[: self.width], self.dtype)
        values[:size] += multiply_without_grad(
            second[:size], self.weights[self.width :], self.dtype
        )
        return values, self.hidden + self.shift


def create_displacement(
    weights: Tensor, dtype: torch.dtype, hidden: Tensor
) -> InputDisplacement | HiddenDisplacement:
    """Return a zero perturbation in the cheaper representation for the shape of `weights`."""
    is_wide = weights.shape[1] > len(weights)
    return (HiddenDisplacement if is_wide else InputDisplacement)(weights, dtype, hidden)


def _compute_inverse_norms(first: Tensor, second: Tensor) -> Tensor:
    """Compute 1 / sqrt(first . second) for each row, or 0 where that product is 0."""
    squared = torch.linalg.vecdot(first, second)[:, None]
    return torch.where(squared > 1e-30, squared.rsqrt(), 0)
