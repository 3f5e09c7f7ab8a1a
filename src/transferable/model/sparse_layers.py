"""Application of the input scaling and a projection to sparse rows, without making them dense."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from transferable.model.layers import Layer, LogCounts, Project, Rescale, UnitRows


class ShiftedRows(NamedTuple):
    """The rows of `matrix`, each plus the vector `shift`. This represents centred sparse rows."""

    matrix: sparse.csr_array
    shift: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.matrix.shape

    def compute_l1_norm(self) -> float:
        """Return the sum of the absolute values of all rows."""
        shifts = self.shift[self.matrix.indices]
        stored = np.abs(self.matrix.data + shifts) - np.abs(shifts)
        return float(stored.sum(dtype=np.float64) + self.shape[0] * np.abs(self.shift).sum())

    def multiply(self, other: np.ndarray) -> np.ndarray:
        """Return the dense product of these rows and `other`."""
        return self.matrix @ other + self.shift @ other

    def multiply_transposed(self, other: np.ndarray) -> np.ndarray:
        """Return the dense product of the transpose of these rows and `other`."""
        return self.matrix.T @ other + np.outer(self.shift, other.sum(0))


def apply_sparse_layers(
    rows: sparse.csr_array, layers: Sequence[Layer]
) -> tuple[ShiftedRows, Sequence[Layer]]:
    """Apply the leading `layers` that preserve sparsity, and return the remaining ones too."""
    rows = sparse.csr_array(rows, dtype=np.float32, copy=True)
    rows.sum_duplicates()
    shift = np.zeros(rows.shape[1], np.float32)
    for index, layer in enumerate(layers):
        if isinstance(layer, Rescale):
            factor = np.broadcast_to(_to_numpy(layer.factor), shift.shape)
            rows.data *= factor[rows.indices]
            shift = (shift - _to_numpy(layer.centre)) * factor
        elif isinstance(layer, LogCounts) and not shift.any():
            rows.data = np.log1p(rows.data.clip(min=0))
        elif isinstance(layer, UnitRows) and not shift.any():
            norms = np.sqrt(rows.multiply(rows).sum(1)).clip(min=1e-30)
            rows.data /= norms.repeat(np.diff(rows.indptr))
        else:
            return ShiftedRows(rows, shift), layers[index:]
    return ShiftedRows(rows, shift), []


def project_sparse_rows(
    rows: sparse.csr_array, layers: Sequence[Layer]
) -> tuple[np.ndarray, Sequence[Layer]]:
    """Return dense rows and the layers that remain, applying a leading projection while sparse."""
    if any(isinstance(layer, Project) for layer in layers):
        scaled, remaining = apply_sparse_layers(rows, layers)
        if isinstance(layer := remaining[0], Project):
            return scaled.multiply(_to_numpy(layer.matrix)) + _to_numpy(layer.offset), remaining[1:]
    return rows.toarray(), layers


def _to_numpy(value: Tensor | float) -> np.ndarray:
    return value.detach().cpu().numpy() if torch.is_tensor(value) else np.array(value, np.float32)
