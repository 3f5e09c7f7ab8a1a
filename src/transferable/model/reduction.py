"""Projection of wide rows onto their principal subspace, which makes each training step cheaper."""

from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import one_hot

from transferable.domains import stack_rows
from transferable.model.estimator import Problem
from transferable.model.layers import Layer, Project
from transferable.model.loaders import apply_layers_to_domains
from transferable.model.scaling import Scaling, fit_scaling
from transferable.model.sparse_layers import ShiftedRows, apply_sparse_layers
from transferable.runtime.compute.matmul import multiply_without_grad
from transferable.runtime.stage_cache import get_or_compute

MAX_BASIS_ROWS = 8192  # Rows of each domain from which a basis is computed.
# A subspace with less than this fraction of the between-class scatter is extended.
MIN_CLASS_SCATTER = 0.75


class ReducedDomains(NamedTuple):
    """The `layers` from an input row to the subspace, and their output for each domain.

    `is_extended` is whether the principal directions missed the classes, whose means were added.
    `l1_ratio` is the mean L1 norm of the scaled rows, relative to that of the reduced rows.
    """

    layers: list[Layer]
    source: Tensor
    target: Tensor
    is_extended: bool
    l1_ratio: float


def reduce_domains(problem: Problem, scaling: Scaling, count: int) -> ReducedDomains:
    """Scale the rows of `problem`, and project them onto `count` principal directions.

    The result does not depend on the seed, so the stages of a pipeline compute it once.
    """
    domains = [problem.source] + [problem.target] * (problem.target is not problem.source)
    layers, device, labels = fit_scaling(scaling, problem), problem.device, problem.labels.cpu()

    def compute_arrays() -> dict[str, np.ndarray]:
        rng = np.random.default_rng(0)
        indices = [np.sort(rng.permutation(X.shape[0])[:MAX_BASIS_ROWS]) for X in domains]
        is_whole = all(X.shape[0] <= MAX_BASIS_ROWS for X in domains)
        sample = domains if is_whole else [X[i] for X, i in zip(domains, indices, strict=True)]
        rows: Tensor | ShiftedRows
        if all(map(sparse.issparse, sample)):
            rows, _ = apply_sparse_layers(stack_rows(sample), layers)
        else:
            rows = apply_layers_to_domains(sample, layers, device)
        basis = _fit_basis(rows, labels[indices[0]], problem.classes, count, device)
        reduced = _multiply_rows(rows, basis)
        l1_ratio = _compute_l1_norm(rows) / (_compute_l1_norm(reduced) or 1)
        if not is_whole:
            reduced = apply_layers_to_domains(domains, [*layers, Project(basis)], device)
        arrays = {"basis": basis.cpu().numpy(), "rows": reduced.cpu().numpy()}
        return arrays | {"l1_ratio": np.array([l1_ratio])}

    inputs = domains, labels.numpy(), scaling, count
    arrays = get_or_compute([__name__], inputs, compute_arrays)
    basis, rows = (torch.tensor(arrays[name], device=device) for name in ("basis", "rows"))
    source, target = rows[: len(labels)], rows[len(labels) :]
    target = target if len(target) else source
    is_extended, l1_ratio = basis.shape[1] > count, float(arrays["l1_ratio"][0])
    return ReducedDomains([*layers, Project(basis)], source, target, is_extended, l1_ratio)


def find_randomised_range(rows: Tensor | ShiftedRows, sketch: Tensor) -> Tensor:
    """Approximate the span of the leading right singular vectors of `rows`, as orthonormal columns.

    This is a randomised range finder with one power iteration. `sketch` is Gaussian, with a row
    for each of `rows` and a column for each vector.
    """
    sketch = torch.linalg.qr(_multiply_rows(rows, _multiply_transposed(rows, sketch))).Q
    return torch.linalg.qr(_multiply_transposed(rows, sketch)).Q.contiguous()


def _fit_basis(
    rows: Tensor | ShiftedRows, labels: Tensor, class_count: int, count: int, device: torch.device
) -> Tensor:
    """Return an orthonormal basis for `rows`, of which the first have these `labels`."""
    generator, row_count = torch.Generator().manual_seed(0), rows.shape[0]
    sketch = torch.randn(row_count, min(count, row_count), generator=generator)
    basis = find_randomised_range(rows, sketch.to(device))
    # The variance of many independent columns, such as rare words or categories, says nothing
    # about the classes. Two halves of the source estimate the between-class scatter without bias.
    weights = torch.zeros(row_count, 2, class_count)
    order = labels.argsort(stable=True)
    for index, half in enumerate([order[::2], order[1::2]]):
        indicators = one_hot(labels[half], class_count).float()
        weights[half, index] = indicators - indicators.mean(0)
    sums = _multiply_transposed(rows, weights.flatten(1).to(device))
    total, retained = (torch.mul(*part.chunk(2, 1)).sum() for part in (sums, basis.T @ sums))
    if retained < MIN_CLASS_SCATTER * total:
        directions = torch.add(*sums.chunk(2, 1))[:, 1:]  # The others determine the first.
        basis = torch.linalg.qr(torch.cat([basis, directions], 1)).Q
    # Adam steps each coordinate equally, so it would overfit the weakest of ordered directions.
    # A random rotation gives all coordinates a similar variance, as the input columns have.
    rotation = torch.linalg.qr(torch.randn(basis.shape[1], basis.shape[1], generator=generator)).Q
    return multiply_without_grad(basis, rotation.to(device))


def _compute_l1_norm(rows: Tensor | ShiftedRows) -> float:
    if isinstance(rows, Tensor):
        return float(torch.linalg.vector_norm(rows, 1, dim=1).sum())
    return rows.compute_l1_norm()


def _multiply_rows(rows: Tensor | ShiftedRows, other: Tensor) -> Tensor:
    if isinstance(rows, Tensor):
        return multiply_without_grad(rows, other)
    return torch.tensor(rows.multiply(other.cpu().numpy()), device=other.device)


def _multiply_transposed(rows: Tensor | ShiftedRows, other: Tensor) -> Tensor:
    if isinstance(rows, Tensor):
        return multiply_without_grad(other.T, rows).T
    return torch.tensor(rows.multiply_transposed(other.cpu().numpy()), device=other.device)
