"""Low-rank factors of MMD matrices, and MEDA's estimate of the conditional MMD's weight, mu."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from transferable.runtime.compute.matmul import multiply_without_grad

# Maximum number of rows of each domain in one proxy A-distance.
_MAX_ROWS = 512


def compute_mmd_factor(
    labels: Tensor, pseudo_labels: Tensor, class_count: int, mu: float
) -> Tensor:
    """Return U such that U U' = (1 - mu) M0 + mu Mc. Its first column is the marginal term."""

    def build_block(domain_labels: Tensor) -> Tensor:
        mask = one_hot(domain_labels, class_count).float()
        marginal = mask.new_full((len(mask), 1), ((1 - mu) * class_count) ** 0.5 / len(mask))
        return torch.cat([marginal, mu**0.5 * mask / mask.sum(0).clamp(min=1)], 1)

    return torch.cat([build_block(labels), -build_block(pseudo_labels)])


def compute_gram_norm(factor: Tensor) -> Tensor:
    """Return the Frobenius norm of `factor @ factor.T` without forming that matrix."""
    return torch.linalg.matrix_norm(factor.T @ factor)


def create_mu_estimator(
    mu: float | None, rows: Tensor, labels: Tensor
) -> Callable[[Tensor], float]:
    """Return a function from pseudo-labels to mu. The source is `rows[: len(labels)]`.

    If `mu` is None, the function returns dc / (dc + dm), where dc is the mean proxy A-distance
    within a class and dm is that between the domains. Otherwise it returns `mu`.
    """
    if mu is not None:
        return lambda _: mu
    source, target = rows.tensor_split([len(labels)])
    marginal = _compute_proxy_a_distance(source, target)

    def estimate_mu(pseudo_labels: Tensor) -> float:
        classes = pseudo_labels.unique()
        pairs = ((source[labels == label], target[pseudo_labels == label]) for label in classes)
        conditional = sum(_compute_proxy_a_distance(*pair) for pair in pairs) / len(classes)
        return conditional / (conditional + marginal) if conditional + marginal else 0.5

    return estimate_mu


def _compute_proxy_a_distance(source: Tensor, target: Tensor) -> float:
    """Return 2 (1 - 2 error) for a ridge domain classifier. As in MEDA, the error is in-sample."""
    source, target = (rows[torch.randperm(len(rows))[:_MAX_ROWS]] for rows in (source, target))
    rows = torch.cat([source, target])
    rows -= rows.mean(0)
    signs = torch.cat([rows.new_ones(len(source)), -rows.new_ones(len(target))]).double()
    gram = multiply_without_grad(rows, rows.T).double()
    ridge = 0.01 * gram.diagonal().mean() + 1e-30
    gram.diagonal().add_(ridge)
    fitted = signs - ridge * torch.linalg.solve(gram, signs - signs.mean())
    return max(0.0, 2 - 4 * float((fitted * signs <= 0).double().mean()))
