"""Loss functions that several methods share.

A parameter named `joined` holds a source batch followed by a target batch of the same size.
"""

import torch
from torch import Tensor
from torch.nn import functional as F


def compute_entropy(logits: Tensor) -> Tensor:
    """Compute the entropy of the softmax of each row of `logits`."""
    log_probabilities = logits.log_softmax(1)
    return -(log_probabilities.exp() * log_probabilities).sum(1)


def compute_entropy_weights(logits: Tensor) -> Tensor:
    """Compute CDAN's and MCC's row weights, 1 + exp(-entropy), normalised to a mean of 1."""
    weights = 1 + torch.exp(-compute_entropy(logits.detach()))
    return weights / weights.mean()


def compute_information_loss(logits: Tensor) -> Tensor:
    """Compute the negative mutual information of inputs and predictions, mean H(p) - H(mean p)."""
    marginal = logits.softmax(1).mean(0)
    return compute_entropy(logits).mean() + (marginal * (marginal + 1e-8).log()).sum()


def reverse_gradient(rows: Tensor, strength: Tensor | float) -> Tensor:
    """Return `rows` unchanged, and multiply their gradient by `-strength`."""
    return torch.lerp(rows.detach(), rows, -strength)


def compute_binary_cross_entropy(logits: Tensor, label: bool) -> Tensor:
    """Compute the mean binary cross-entropy of `logits` against one constant `label`."""
    return F.softplus(-logits if label else logits).mean()


def compute_domain_loss(joined_logits: Tensor, weights: Tensor | None = None) -> Tensor:
    """Compute a discriminator's mean binary cross-entropy, with source = 1 and target = 0."""
    is_source = torch.zeros_like(joined_logits)
    is_source[: len(is_source) // 2].fill_(1)
    return F.binary_cross_entropy_with_logits(joined_logits, is_source, weights)


def compute_covariance_loss(joined: Tensor) -> Tensor:
    """Compute Deep CORAL's ||Cs - Ct||^2 / (4 d^2) for the covariances of d features."""
    domains = joined.unflatten(0, (2, -1))
    centred = domains - domains.mean(1, keepdim=True)
    source, target = centred.mT @ centred / (domains.shape[1] - 1)
    return (source - target).square().mean() / 4


def compute_squared_distances(gram: Tensor) -> Tensor:
    """Compute pairwise squared Euclidean distances from the Gram matrix `gram`."""
    squared_norms = gram.diagonal()
    return (squared_norms[:, None] + squared_norms - 2 * gram).clamp(min=0)


def compute_multi_kernel(gram: Tensor) -> Tensor:
    """Sum five Gaussian kernels with bandwidths of 1/4 to 4 times the mean squared distance."""
    distances = compute_squared_distances(gram)
    bandwidth = distances.detach().sum() / (len(gram) * (len(gram) - 1)) + 1e-12
    total = kernel = torch.exp(distances / (-4 * bandwidth))
    for _ in range(4):
        kernel = kernel * kernel  # Squaring a Gaussian halves its bandwidth.
        total = total + kernel
    return total


def compute_mmd(kernel: Tensor) -> Tensor:
    """Compute the unbiased squared maximum mean discrepancy from the `kernel` of joined rows."""
    batch_size = len(kernel) // 2
    weights = kernel.new_full(kernel.shape, -1 / batch_size**2)
    weights[:batch_size, :batch_size].fill_(1 / (batch_size * (batch_size - 1)))
    weights[batch_size:, batch_size:].fill_(1 / (batch_size * (batch_size - 1)))
    weights.diagonal().zero_()
    return (kernel * weights).sum()


def compute_multi_kernel_mmd(joined: Tensor) -> Tensor:
    """Compute the squared maximum mean discrepancy of `joined` under `compute_multi_kernel`."""
    return compute_mmd(compute_multi_kernel(joined @ joined.T))
