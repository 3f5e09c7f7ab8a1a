"""Input scaling, selected from column statistics and never from labels."""

from typing import TYPE_CHECKING, Literal

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from transferable.domains import Matrix, stack_rows
from transferable.model.layers import Layer, LogCounts, Project, Rescale, UnitRows
from transferable.model.loaders import FeatureLoader
from transferable.model.sparse_layers import apply_sparse_layers

if TYPE_CHECKING:
    from transferable.model.estimator import Problem

Scaling = Literal["auto", "rows", "columns", "counts", "none"]

# With fewer columns, L2 normalisation discards too much of a row's information.
MIN_FEATURES_FOR_ROW_SCALING = 32
ROW_NORM = 16.0
# Ratio of column standard deviations from which distance-based methods standardise a table. Below
# it the columns probably have one unit, and their distances are meaningful.
MIXED_UNIT_RATIO = 10
# A matrix of counts may have this fraction of rows with a negative or fractional value.
MAX_NON_COUNT_FRACTION = 0.01


class _ColumnStatistics:
    """Statistics of each column over both domains of `problem`, after applying `layers`."""

    def __init__(self, problem: Problem, layers: list[Layer]):
        is_shared = problem.target is problem.source
        domains = [problem.source] if is_shared else [problem.source, problem.target]
        if all(map(sparse.issparse, domains)):
            rows = apply_sparse_layers(stack_rows(domains), layers)[0].matrix.astype(np.float64)
            first = torch.zeros(rows.shape[1], device=problem.device)
            sums = torch.tensor(np.stack([X.sum(0) for X in (rows, rows * rows, rows != 0)]))
        else:
            loaders = [FeatureLoader(rows, layers) for rows in domains]
            first = next(loaders[0].iter_blocks(problem.device))[0]
            sums = torch.zeros(3, len(first), dtype=torch.float64)
            for block in (block for X in loaders for block in X.iter_blocks(problem.device)):
                # Subtracting the first row avoids cancellation in columns with a large mean.
                offsets = block - first
                terms = offsets, offsets.square(), block.sign().abs_()
                sums += torch.stack([term.sum(0) for term in terms]).cpu()
        offset, square, density = sums / sum(X.shape[0] for X in domains)
        self.mean: Tensor = first + offset.to(first)
        self.variance: Tensor = (square - offset.square()).clamp(min=0).to(first)
        self.idf: Tensor = 1 - (density.to(first) + 1 / problem.row_count).log()


def infer_scaling(*domains: Matrix) -> Scaling:
    """Return "counts" for sparse counts, "columns" for few columns or mixed units, else "rows"."""
    row_count, feature_count = sum(X.shape[0] for X in domains), domains[0].shape[1]
    if feature_count < MIN_FEATURES_FOR_ROW_SCALING:
        return "columns"
    if sum((X != 0).sum() for X in domains) < 0.1 * row_count * feature_count:
        non_count_row_count = 0
        for cells in map(sparse.coo_array, domains):
            is_non_count = (cells.data < 0) | (cells.data != cells.data.round())
            non_count_row_count += len(np.unique(cells.row[is_non_count]))
        if non_count_row_count <= max(1, MAX_NON_COUNT_FRACTION * row_count):
            return "counts"
    energy = np.sort(sum(_sum_column_squares(X) for X in domains))[::-1]
    return "columns" if energy[: 1 + feature_count // 10].sum() > 0.9 * energy.sum() else "rows"


def choose_scaling(problem: Problem) -> Scaling:
    """Apply `infer_scaling` to both domains of `problem`."""
    domains = problem.source, problem.target
    return infer_scaling(
        *(X.detach().float().cpu().numpy() if torch.is_tensor(X) else X for X in domains)
    )


def _sum_column_squares(X: Matrix) -> np.ndarray:
    return np.einsum("ij,ij->j", X, X) if isinstance(X, np.ndarray) else X.multiply(X).sum(0)


def fit_scaling(kind: Scaling, problem: Problem) -> list[Layer]:
    """Fit layers that centre the rows of `problem` and scale their norm to about `ROW_NORM`."""
    if kind == "auto":
        kind = choose_scaling(problem)
    if kind == "none":
        return []
    if kind == "columns":
        columns = _ColumnStatistics(problem, [])
        std = columns.variance.sqrt()
        if std.max() < 4 * std.min():  # Probably one unit: a common factor preserves distances.
            std = columns.variance.mean().sqrt().expand_as(std)
        output_std = min(1, ROW_NORM / len(std) ** 0.5)
        return [Rescale(columns.mean, torch.where(std > 0, output_std / std, 0))]
    layers: list[Layer] = [UnitRows()]
    if kind == "counts":
        layers = [LogCounts(), Rescale(factor=_ColumnStatistics(problem, []).idf), *layers]
    columns = _ColumnStatistics(problem, layers)
    rms_deviation = columns.variance.sum().sqrt().clamp(min=1e-6)
    return [*layers, Rescale(columns.mean, ROW_NORM / rms_deviation)]


def fit_mixed_unit_scaling(problem: Problem) -> list[Layer]:
    """Fit "columns" scaling if the columns of `problem` have different units, else return []."""
    if choose_scaling(problem) != "columns":
        return []
    std = _ColumnStatistics(problem, []).variance.sqrt()
    is_mixed = ((std > 0) & (MIXED_UNIT_RATIO * std <= std.max())).any()
    return fit_scaling("columns", problem) if is_mixed else []


def invert_scaling(layers: list[Layer], rows: Tensor, perturbed: Tensor) -> Tensor:
    """Convert `perturbed`, a perturbation of `rows` after `layers`, to the units of `rows`."""
    if not layers:
        return perturbed
    layer, scaled = layers[0], layers[0](rows)
    perturbed = invert_scaling(layers[1:], scaled, perturbed)
    if isinstance(layer, Rescale):
        return rows + ((perturbed - scaled) / layer.factor).nan_to_num(0, 0, 0)
    if isinstance(layer, Project):  # Its columns are orthonormal.
        return rows + (perturbed - scaled) @ layer.matrix.T
    if isinstance(layer, UnitRows):
        return perturbed * torch.linalg.vector_norm(rows, dim=1, keepdim=True)
    return perturbed.expm1()
