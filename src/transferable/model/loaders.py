"""Loaders that yield rows as tensors on a device, in blocks or in training batches."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from transferable.domains import Matrix
from transferable.model.layers import Layer, apply_layers
from transferable.model.sparse_layers import project_sparse_rows
from transferable.runtime.compute.determinism import use_deterministic_cuda

_MIN_BLOCK_ROWS, _BLOCK_ROWS = 64, 512
_MAX_BLOCK_CELLS = 2**21  # The temporaries of a larger dense block cause page faults.
# A sparse matrix with more cells stays sparse, and each batch is converted to dense separately.
MAX_DENSE_CELLS = 2**28


class FeatureExtractor(nn.Module):
    """The part of a network before the bottleneck. This base class is the identity."""

    learning_rate_factor = 1.0  # Relative to the learning rate of the other layers.
    pretrained = False  # If True, the later layers are fitted first, and it has no weight decay.
    uses_reference_recipe = False

    def __init__(self, feature_count: int):
        super().__init__()
        self.width = feature_count
        self.scale: list[Layer] = []  # Scaling of the output, in subclasses that compute features.

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs

    def prepare_loader(self, loader: BatchLoader) -> BatchLoader:
        """Return a loader that yields the rows of `loader` in the form that `forward` takes."""
        return loader


class BatchLoader(ABC):
    """The rows of one domain, as the input of a network."""

    shape: tuple[int, ...]

    def __len__(self) -> int:
        return self.shape[0]

    @abstractmethod
    def iter_blocks(self, device: torch.device) -> Iterator[Tensor]:
        """Yield every row once on `device`, in order and without augmentation."""

    @abstractmethod
    def iter_batches(self, batch_indices: Tensor, device: torch.device) -> Iterator[Tensor]:
        """Yield one training batch on `device` for each row of `batch_indices`."""

    def build_extractor(self, dtype: torch.dtype, reads_pixels: bool = False) -> FeatureExtractor:
        return FeatureExtractor(self.shape[1])


class FeatureLoader(BatchLoader):
    """Loader of the feature matrix `rows`, to which it applies the layers `scaling`."""

    def __init__(self, rows: Matrix | Tensor, scaling: Sequence[Layer] = ()):
        self.rows, self.scaling, self.shape = rows, scaling, tuple(rows.shape)

    def iter_blocks(self, device: torch.device) -> Iterator[Tensor]:
        size = _BLOCK_ROWS
        if not sparse.issparse(self.rows):
            size = min(size, max(_MIN_BLOCK_ROWS, _MAX_BLOCK_CELLS // max(1, self.shape[-1])))
        starts = range(0, len(self), size)
        return (self._load_rows(slice(start, start + size), device) for start in starts)

    def iter_batches(self, batch_indices: Tensor, device: torch.device) -> Iterator[Tensor]:
        if sparse.issparse(self.rows) and len(self) * self.shape[1] > MAX_DENSE_CELLS:
            return (self._load_rows(indices, device) for indices in batch_indices.numpy())
        if self.scaling or not isinstance(self.rows, Tensor):
            self.rows, self.scaling = apply_layers_in_blocks(self, [], device), ()
        rows = self.rows
        return (rows.index_select(0, indices) for indices in batch_indices.to(device))

    def _load_rows(self, indices: slice | np.ndarray, device: torch.device) -> Tensor:
        rows, layers = self.rows[indices], self.scaling
        if sparse.issparse(rows):
            rows, layers = project_sparse_rows(rows, layers)
        block = rows if isinstance(rows, Tensor) else torch.tensor(rows, device=device)
        return apply_layers(layers, block)


type Rows = Matrix | BatchLoader | Tensor


def apply_layers_in_blocks(rows: Rows, layers: Sequence[Layer], device: torch.device) -> Tensor:
    """Apply `layers` to `rows` on `device`, with only the result and one block in memory."""
    return apply_layers_to_domains([rows], layers, device)


@torch.no_grad()
@use_deterministic_cuda()
def apply_layers_to_domains(
    domains: Sequence[Rows], layers: Sequence[Layer], device: torch.device
) -> Tensor:
    """Apply `layers` to each of `domains` in blocks, and concatenate the results on `device`."""
    blocks = (block for rows in domains for block in _iter_outputs(rows, layers, device))
    first = next(blocks)
    result, start = first.new_empty((sum(X.shape[0] for X in domains), *first.shape[1:])), 0
    for block in chain([first], blocks):
        result[start : start + len(block)] = block
        start += len(block)
    return result


def _iter_outputs(rows: Rows, layers: Sequence[Layer], device: torch.device) -> Iterator[Tensor]:
    if isinstance(rows, BatchLoader):
        return (apply_layers(layers, block) for block in rows.iter_blocks(device))
    return FeatureLoader(rows, layers).iter_blocks(device)
