"""Weighted ridge regression with one matrix inversion and closed-form leave-one-out predictions."""

import torch
from torch import Tensor

from transferable.model.layers import Project
from transferable.runtime.compute.matmul import multiply_without_grad

_BLOCK_ROWS = 4096


class Ridge:
    """Ridge regression on centred `rows`. `penalty` is relative to the trace of their scatter."""

    def __init__(self, rows: Tensor, weights: Tensor, penalty: float):
        self.rows, self.weights = rows, weights[:, None]
        blocks = rows.split(_BLOCK_ROWS)
        scatter = rows.new_zeros(rows.shape[1], rows.shape[1], dtype=torch.float64)
        for block, block_weights in zip(blocks, self.weights.split(_BLOCK_ROWS), strict=True):
            scatter += multiply_without_grad((block * block_weights).T, block)
        scatter.diagonal().add_(penalty * float(scatter.trace()) or 1)
        self.inverse = torch.linalg.inv(scatter).float()
        terms = (multiply_without_grad(block, self.inverse) * block for block in blocks)
        self.leverage = self.weights * torch.cat([term.sum(1, keepdim=True) for term in terms])

    def fit(self, targets: Tensor) -> Project:
        """Return the layer that predicts `targets`, with their weighted mean as its intercept."""
        mean = (self.weights * targets).sum(0) / self.weights.sum()
        moments = multiply_without_grad((self.weights * (targets - mean)).T, self.rows).T
        return Project(self.inverse @ moments, mean)

    def predict_leave_one_out(self, targets: Tensor) -> Tensor:
        """Predict each row of `targets` from a fit to the other rows, with a fixed intercept."""
        return (self.fit(targets)(self.rows) - self.leverage * targets) / (1 - self.leverage)
