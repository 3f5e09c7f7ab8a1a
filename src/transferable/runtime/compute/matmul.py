"""Matrix multiplication through the fastest available kernel."""

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from transferable.runtime.compute.kernels import apply_linear
from transferable.runtime.compute.precision import has_onednn

# Below this number of multiplications, the overhead of a faster kernel exceeds its gain.
MIN_FAST_KERNEL_MULTIPLICATIONS = 2**19
_GRAM_BLOCK_ROWS = 128
_IS_AVX2 = torch.backends.cpu.get_cpu_capability() == "AVX2"
# A right operand with this many elements exceeds the CPU cache, which changes the fastest kernel.
_MIN_UNCACHED_ELEMENTS = 2**24
# Up to this fraction of non-zero values in the left operand, a sparse product is the faster one.
_MAX_SPARSE_DENSITY = 0.04


def multiply_without_grad(a: Tensor, b: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """Return `a @ b` in float32, multiplied in `dtype` and detached from autograd."""
    a, b = a.detach().to(dtype), b.detach().to(dtype)
    if dtype == torch.float32 and a.is_cpu:
        is_uncached = b.numel() >= _MIN_UNCACHED_ELEMENTS and b.is_contiguous()
        if is_uncached and a.ndim == 2 and _is_sparse(a):
            return _multiply_sparse_rows(a, b)
        if is_onednn_faster(a, b.shape[1]):
            return apply_linear(b.T if b.T.is_contiguous() else b.contiguous().T, None, a)
    return (a @ b).float()


def is_onednn_faster(rows: Tensor, output_count: int) -> bool:
    """Return whether oneDNN multiplies float32 `rows` faster than MKL, which is torch's default.

    With AVX-512 on an AMD processor, MKL has down to half oneDNN's speed. With AVX2 it is faster,
    except from many rows to few outputs.
    """
    if _IS_AVX2:
        is_faster = output_count < 64 and rows.numel() >= 2**20 and rows.is_contiguous()
    else:
        is_faster = rows.numel() * output_count >= MIN_FAST_KERNEL_MULTIPLICATIONS
    return is_faster and has_onednn(rows.device)


def _is_sparse(rows: Tensor) -> bool:
    """Return whether `rows` has so few non-zero values that a sparse product is faster."""
    return int(rows.count_nonzero()) <= _MAX_SPARSE_DENSITY * rows.numel()


def _multiply_sparse_rows(rows: Tensor, matrix: Tensor) -> Tensor:
    row_indices, column_indices = rows.nonzero(as_tuple=True)
    offsets = torch.searchsorted(row_indices.contiguous(), torch.arange(len(rows)))
    values = rows[row_indices, column_indices]
    return embedding_bag(column_indices, matrix, offsets, mode="sum", per_sample_weights=values)


def compute_gram_matrix(rows: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """Return `rows @ rows.T`. Blocks above the diagonal are copied from those below it."""
    if rows.numel() >= _MIN_UNCACHED_ELEMENTS and dtype == torch.float32 and rows.is_cpu:
        array = rows.detach().float().numpy()
        return torch.from_numpy(array @ array.T)  # NumPy calls the symmetric BLAS routine.
    result = rows.new_empty(len(rows), len(rows), dtype=torch.float32)
    for start in range(0, len(rows), _GRAM_BLOCK_ROWS):
        end = start + _GRAM_BLOCK_ROWS
        block = multiply_without_grad(rows[start:], rows[start:end].T, dtype)
        result[start:, start:end] = block
        result[start:end, end:] = block[_GRAM_BLOCK_ROWS:].T
    return result


def compute_squared_distances(rows: Tensor, others: Tensor) -> Tensor:
    """Return the squared Euclidean distance from each of `rows` to each of `others`."""
    distances = multiply_without_grad(rows, others.T).mul_(-2)
    distances += rows.square().sum(1, keepdim=True)
    distances += torch.linalg.vector_norm(others, dim=1).square()
    return distances.clamp_(min=0)
