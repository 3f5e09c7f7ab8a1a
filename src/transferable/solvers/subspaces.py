"""Scatter matrices and principal directions."""

import torch
from torch import Tensor

from transferable.runtime.compute.matmul import multiply_without_grad


def compute_scatter_matrix(rows: Tensor) -> Tensor:
    """Return the sum of the outer products of the centred `rows`, in float64."""
    mean = rows.mean(0)
    scatter = rows.new_zeros(len(mean), len(mean), dtype=torch.float64)
    for block in rows.split(4096):
        centred = block - mean
        scatter += multiply_without_grad(centred.T, centred)
    return scatter


def compute_principal_directions(rows: Tensor, count: int) -> Tensor:
    """Return min(`count`, rank) principal directions of `rows` as columns, and at least one."""
    if len(rows) >= rows.shape[1]:
        return _compute_leading_eigenvectors(compute_scatter_matrix(rows), count)
    rows = rows - rows.mean(0)
    vectors = _compute_leading_eigenvectors(multiply_without_grad(rows, rows.T).double(), count)
    return torch.linalg.qr(multiply_without_grad(rows.T, vectors)).Q


def _compute_leading_eigenvectors(gram: Tensor, count: int) -> Tensor:
    values, vectors = torch.linalg.eigh(gram)
    rank = int((values > 1e-6 * values[-1]).sum())
    return vectors[:, -max(1, min(count, rank)) :].flip(1).float()
