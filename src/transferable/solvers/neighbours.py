"""Nearest neighbour search in time and memory linear in the row count."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from transferable.model.layers import ClassDistances
from transferable.model.loaders import apply_layers_in_blocks
from transferable.runtime.compute.matmul import multiply_without_grad
from transferable.solvers.clustering import run_spherical_kmeans
from transferable.utils.progress import create_progress_bar

# Above this row count, a query is compared only with the rows of its nearest k-means cells.
MAX_EXACT_ROWS = 12_000
_ROWS_PER_CELL = 512
_PROBED_CELL_COUNT = 4
_BLOCK_ROWS = 1024
_MAX_SOURCE_ROWS = 10_000


def find_nearest_neighbours(rows: Tensor, neighbour_count: int) -> tuple[Tensor, Tensor]:
    """Return the cosines and indices of each row's `neighbour_count` nearest other `rows`.

    They are sorted with the nearest first.
    """
    count = max(1, min(neighbour_count, len(rows) - 1))
    norms = torch.linalg.vector_norm(rows, dim=1, keepdim=True).clamp(min=1e-30)
    cosines = rows.new_full((len(rows), count), -2)
    all_indices = torch.arange(len(rows), device=rows.device)
    indices = all_indices[:, None].repeat(1, count)
    is_exact = len(rows) <= MAX_EXACT_ROWS
    cells = [(all_indices, all_indices)] if is_exact else list(_iter_cells(rows, norms))
    for queries, candidates in create_progress_bar(cells, "Finding neighbours", leave=False):
        unit_candidates = (rows[candidates] / norms[candidates]).T
        for block in queries.split(_BLOCK_ROWS):
            block_cosines = multiply_without_grad(rows[block] / norms[block], unit_candidates)
            block_cosines.masked_fill_(block[:, None] == candidates, -3)
            top_cosines, columns = block_cosines.topk(min(count, len(candidates)))
            cosines[block], order = torch.cat([cosines[block], top_cosines], 1).topk(count)
            indices[block] = torch.cat([indices[block], candidates[columns]], 1).gather(1, order)
    return cosines.clamp_(min=-1), indices


def predict_nearest_labels(X: Tensor, labels: Tensor, target: Tensor, class_count: int) -> Tensor:
    """Label `target` by Euclidean 1-NN among at most `_MAX_SOURCE_ROWS` sampled rows of `X`."""
    indices = torch.randperm(len(X))[:_MAX_SOURCE_ROWS]
    distances = ClassDistances(X[indices], labels[indices], class_count)
    return apply_layers_in_blocks(target, [distances], target.device).argmin(1)


def compute_majority_vote(labels: Tensor, neighbour_indices: Tensor, class_count: int) -> Tensor:
    """Return the most frequent of `labels` in each row of `neighbour_indices`.

    Ties are broken in favour of the nearer neighbours.
    """
    count = neighbour_indices.shape[1]
    weights = 1 + torch.arange(count, 0, -1, device=neighbour_indices.device) / (count + 1) ** 2
    votes = weights.new_zeros(len(neighbour_indices), class_count)
    # One column per call, since CUDA's order of addition would break ties nondeterministically.
    for column, weight in zip(labels[neighbour_indices].split(1, dim=1), weights, strict=True):
        votes.scatter_add_(1, column, weight.expand_as(column))
    return votes.argmax(1)


def compute_neighbour_odds_ratio(rows: Tensor, labels: Tensor) -> float:
    """Return the odds that a row's nearest neighbour has its label, over those for a random row."""
    match_count = int((labels[find_nearest_neighbours(rows, 1)[1][:, 0]] == labels).sum())
    chance = float((labels.bincount() / len(labels)).square().sum())
    return match_count / max(1, len(labels) - match_count) * (1 - chance) / chance


def build_laplacian(rows: Tensor, neighbour_count: int) -> sparse.csr_array:
    """Return the normalised Laplacian of the symmetric k-NN graph of `rows`, with self-loops."""
    cosines, indices = (x.cpu().numpy() for x in find_nearest_neighbours(rows, neighbour_count))
    offsets = np.arange(len(rows) + 1) * indices.shape[1]
    identity = sparse.eye_array(len(rows), dtype=np.float32, format="csr")
    edges = sparse.csr_array((cosines.clip(0).ravel(), indices.ravel(), offsets), identity.shape)
    weights = edges.maximum(edges.T).maximum(identity)
    scale = sparse.diags_array(weights.sum(1) ** -0.5)
    return sparse.csr_array(identity - scale @ weights @ scale)


def _iter_cells(rows: Tensor, norms: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the query indices and the candidate indices of each cell of an inverted file index."""
    count = max(1, len(rows) // _ROWS_PER_CELL)
    indices = torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))[: 64 * count]
    sample = rows[indices] / norms[indices]
    centres = run_spherical_kmeans(sample, sample[:count], max_iterations=5)
    scores = (multiply_without_grad(block, centres.T) for block in rows.split(_BLOCK_ROWS))
    probes = torch.cat([block.topk(min(count, _PROBED_CELL_COUNT)).indices for block in scores])

    def group_by_cell(cells: Tensor) -> tuple[Tensor, ...]:
        sizes = cells.flatten().bincount(minlength=count).tolist()
        return (cells.flatten().argsort(stable=True) // cells.shape[1]).split(sizes)

    for queries, members in zip(group_by_cell(probes), group_by_cell(probes[:, :1]), strict=True):
        if len(members):  # Subsampling a large cell keeps the time linear for identical rows.
            yield queries, members[:: 1 + len(members) // (8 * _ROWS_PER_CELL)]
