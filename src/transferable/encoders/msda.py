"""Marginalised stacked denoising autoencoders (Chen, Xu, Weinberger, Sha, ICML 2012)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from scipy import linalg
from torch import Tensor

from transferable.domains import Matrix
from transferable.model.layers import Layer, Project, Rescale, Tanh, TanhStack
from transferable.model.loaders import apply_layers_in_blocks
from transferable.runtime.compute.matmul import compute_gram_matrix
from transferable.runtime.stage_cache import Arrays, call_cached, hash_content

_PARAMETERS = "matrix", "offset"  # The fields of `Project`.


def fit_denoisers(
    tables: Sequence[Matrix],
    depth: int,
    noise: float,
    device: torch.device,
    mmd_weight: float = 0,
    dtype: str = "float32",
) -> tuple[list[Layer], list[np.ndarray]]:
    """Fit layers that map a row to its concatenation with `depth` hidden representations.

    `noise` is the dropout probability of a feature. `mmd_weight` penalises the squared distance
    between the mean representations of two `tables`. Return the layers, and their output for each
    of `tables` in `dtype`.
    """
    gain = _compute_input_gain(tables)
    # The solution is symmetric in the tables, so a task and its reverse share one cache entry.
    order = np.argsort([hash_content(table) for table in tables])
    settings = gain, depth, noise, mmd_weight, dtype, device.type
    arrays = call_cached(_fit_stack, [tables[index] for index in order.tolist()], *settings)
    stack: list[Layer] = [
        Project(*(torch.from_numpy(arrays[f"{name}/{level}"]).to(device) for name in _PARAMETERS))
        for level in range(depth)
    ]
    codes = [arrays[f"codes/{position}"] for position in np.argsort(order)]
    return [*_build_input_layers(gain), TanhStack(stack)], codes


def _fit_stack(
    tables: list[Matrix],
    gain: float,
    depth: int,
    noise: float,
    mmd_weight: float,
    dtype: str,
    device_type: str,
) -> Arrays:
    """Return "matrix/<level>" and "offset/<level>" by layer, and "codes/<index>" by table."""
    device, feature_count = torch.device(device_type), tables[0].shape[1]
    codes = [np.empty((X.shape[0], depth + 1, feature_count), dtype) for X in tables]
    arrays = {f"codes/{index}": rows.reshape(len(rows), -1) for index, rows in enumerate(codes)}
    domains: list[Any] = tables
    layers = _build_input_layers(gain)
    for level in range(depth + 1):
        domains = [apply_layers_in_blocks(rows, layers, device) for rows in domains]
        for output, rows in zip(codes, domains, strict=True):
            torch.from_numpy(output)[:, level] = rows.cpu()
        if level < depth:
            denoiser = fit_denoiser(domains, noise, mmd_weight)
            for name in _PARAMETERS:
                arrays[f"{name}/{level}"] = getattr(denoiser, name).cpu().numpy()
            layers = [denoiser, Tanh()]
    return arrays


def _build_input_layers(gain: float) -> list[Layer]:
    """Return layers that saturate counts to 0 or 1, and scale other values to the range of tanh."""
    return [Rescale(factor=gain), Tanh()]


def fit_denoiser(domains: Sequence[Tensor], noise: float, mmd_weight: float = 0) -> Project:
    """Return the affine map with the least expected reconstruction error under dropout `noise`."""
    feature_count, row_count = domains[0].shape[1], sum(map(len, domains))
    sums = [torch.cat([rows.sum(0), rows.new_tensor([len(rows)])]) for rows in domains]
    scatter = domains[0].new_empty(feature_count + 1, feature_count + 1)
    scatter[:-1, :-1] = compute_gram_matrix(torch.cat(list(domains)).T)
    scatter[-1] = scatter[:, -1] = torch.stack(sums).sum(0)
    keep_probability = scatter.new_full((feature_count + 1,), 1 - noise)
    keep_probability[-1] = 1  # The bias is neither dropped nor penalised.
    # With keep probability q and the diagonal N, the scatter of corrupted rows is Q = q S q + N.
    # The solution Q^-1 q S therefore equals (I - Q^-1 N) / q.
    diagonal = scatter.diagonal() * (keep_probability * (1 - keep_probability) + 1e-5) + 1e-5
    diagonal[-1] = 0
    corrupted = scatter.mul_(keep_probability).mul_(keep_probability[:, None])
    corrupted.diagonal().add_(diagonal)
    mean_difference = sums[0] / len(domains[0]) - sums[-1] / len(domains[-1])
    penalty = keep_probability * mean_difference * (mmd_weight * row_count) ** 0.5
    inverse = _invert_positive_definite(corrupted.addr_(penalty, penalty))
    solved_penalty = inverse @ penalty
    weights = inverse.mul_(-diagonal).addr_(solved_penalty, penalty, alpha=-1)
    weights.diagonal().add_(1)
    weights /= keep_probability
    return Project(weights[:-1, :-1].contiguous(), weights[-1, :-1].clone())


def _invert_positive_definite(matrix: Tensor) -> Tensor:
    """Return the inverse of the symmetric `matrix`, which may be overwritten."""
    if not matrix.is_cpu:
        return torch.cholesky_inverse(torch.linalg.cholesky(matrix))
    # In place, LAPACK takes half the time of torch. The transposes are in Fortran order.
    factor, _ = linalg.cho_factor(matrix.numpy().T, overwrite_a=True, check_finite=False)
    triangle, _ = linalg.get_lapack_funcs("potri", [factor])(factor, overwrite_c=True)
    lower = torch.from_numpy(triangle.T).tril_()
    return lower.add_(lower.tril(-1).T)


def _compute_input_gain(tables: Sequence[Matrix]) -> float:
    values = tables[0] if isinstance(tables[0], np.ndarray) else tables[0].data
    magnitudes = abs(values[values != 0])
    if not magnitudes.size:
        return 1.0
    return 10.0 if (magnitudes == magnitudes.round()).all() else 1 / float(magnitudes.mean())
