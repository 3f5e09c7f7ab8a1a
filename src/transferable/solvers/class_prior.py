"""Label-shift estimation: the target's class prior, without target labels.

Counting a classifier's predictions is not enough. Under a large drift it collapses to one class,
which gives the same counts as a target that lacks the other classes.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from transferable.solvers.clustering import sum_by_class
from transferable.solvers.feature_space import (
    FeatureSpace,
    compute_class_prior,
    compute_rms_deviation,
    rescale_to_unit_interval,
)

# Total variation distances that map to a reliability of 0 and 1. Classification errors alone
# produce up to the first.
LABEL_SHIFT_RANGE = 0.1, 0.25
# Concentration scores that map to a reliability of 0 and 1. Collapsed classifiers reach the first,
# and single-class targets exceed the second.
CONCENTRATION_RANGE = 0.2, 0.35
# Total variation distances of the source prior from uniform. Up to the first, the initial estimate
# is uniform. From the second, it is the source prior.
IMBALANCE_RANGE = 0.15, 0.3
# Standard deviation of the Gaussian prior on the change of a binary class proportion.
PRIOR_SHIFT_STD = 0.12
# Lower bound of the ratio of target prior to source prior, so that no class has probability 0.
MIN_PRIOR_RATIO = 0.01
# Exponent of the Sinkhorn class scaling. At 1 the mean prediction converges to the class prior.
# Below 1 the constraint is relaxed, so high-confidence rows keep their predicted class.
SINKHORN_EXPONENT = 0.8
_SINKHORN_ITERATIONS = 10


@dataclass(frozen=True)
class TargetPriorEstimate:
    """The class priors of both domains.

    `source_model_reliability`, from 0 to 1, is the weight of the unadapted classifier's predicted
    class proportions in `target_prior`.
    """

    target_prior: Tensor
    source_prior: Tensor
    source_model_reliability: float = 0.0

    @property
    def class_count(self) -> int:
        return len(self.target_prior)

    @property
    def prior_ratio(self) -> Tensor:
        return self.target_prior / self.source_prior

    @property
    def clipped_prior_ratio(self) -> Tensor:
        """`prior_ratio` clipped at 1, which only down-weights classes that became rarer."""
        return self.prior_ratio.clamp(max=1)

    def apply_sinkhorn_scaling(self, probabilities: Tensor) -> Tensor:
        """Scale each class of `probabilities` to move their mean towards `target_prior`."""
        factors = self.compute_sinkhorn_factors(probabilities)
        return normalize(probabilities.clamp(min=1e-12) * factors, p=1, eps=1e-30)

    def compute_sinkhorn_factors(self, probabilities: Tensor) -> Tensor:
        """Compute the factor of each class in `apply_sinkhorn_scaling`."""
        probabilities = probabilities.clamp(min=1e-12)
        factors = torch.ones_like(self.target_prior)
        for _ in range(_SINKHORN_ITERATIONS):
            totals = (probabilities / (probabilities @ factors)[:, None]).mean(0)
            factors = (self.target_prior / totals) ** SINKHORN_EXPONENT
        return factors


def estimate_target_prior(
    space: FeatureSpace, probabilities: Tensor, centred_probabilities: Tensor, is_reduced: bool
) -> TargetPriorEstimate:
    """Estimate the target prior from a source classifier's `probabilities` for the target.

    `centred_probabilities` are its output after the target is shifted to the source mean.
    `is_reduced` says that the columns of `space` are components instead of input columns.
    """
    class_count = probabilities.shape[1]
    labels, centred_labels = probabilities.argmax(1), centred_probabilities.argmax(1)
    source_prior = compute_class_prior(space.labels, class_count)
    predicted_prior = compute_class_prior(labels, class_count)
    shift = compute_total_variation(predicted_prior, source_prior)
    if class_count > 2:
        uniform = torch.full_like(source_prior, 1 / class_count)
        imbalance = compute_total_variation(uniform, source_prior)
        initial = uniform.lerp(source_prior, rescale_to_unit_interval(imbalance, *IMBALANCE_RANGE))
        # Centring reverses a collapse but restores no absent class. The shift that remains is label
        # shift, to the extent that it exceeds the fraction of labels that centring changed.
        centred_prior = compute_class_prior(centred_labels, class_count)
        changed_fraction = float((labels != centred_labels).float().mean())
        excess = compute_total_variation(centred_prior, source_prior) - changed_fraction
    elif not is_reduced:  # With two classes, centring removes any label shift.
        initial, excess = estimate_binary_prior(space), 0.0
    else:  # Only the shift that exceeds the classifier's expected error rate is label shift.
        excess = max(0.0, shift - float(1 - probabilities.amax(1).mean()))
        initial = source_prior.lerp(predicted_prior, excess / (shift or 1))
    concentration = compute_concentration_score(space, predicted_prior, shift)
    reliability = max(
        rescale_to_unit_interval(excess, *LABEL_SHIFT_RANGE),
        rescale_to_unit_interval(concentration, *CONCENTRATION_RANGE),
    )
    prior = initial.lerp(predicted_prior, reliability).maximum(MIN_PRIOR_RATIO * source_prior)
    return TargetPriorEstimate(normalize(prior, p=1, dim=0), source_prior, reliability)


def compute_total_variation(first: Tensor, second: Tensor) -> float:
    return float((first - second).abs().sum()) / 2


def compute_class_means(space: FeatureSpace, class_count: int) -> Tensor:
    return sum_by_class(space.source, space.labels, class_count) / space.labels.bincount()[:, None]


def compute_concentration_score(space: FeatureSpace, prior: Tensor, shift: float) -> float:
    """Score the evidence that the target has only one or two classes.

    The score is the minimum of two terms: `shift` times the fraction of the mean difference that
    the predicted `prior` explains, and the relative loss of variance in the between-class subspace.
    """
    means, target_mean = compute_class_means(space, len(prior)), space.target.mean(0)
    squared_distance = float((target_mean - space.source.mean(0)).square().sum())
    explained = 1 - float((target_mean - prior @ means).square().sum()) / (squared_distance or 1)
    basis = torch.linalg.qr((means[1:] - means[0]).T).Q
    source_fraction, target_fraction = (
        (compute_rms_deviation(rows @ basis) / (compute_rms_deviation(rows) or 1)) ** 2
        for rows in (space.source, space.target)
    )
    return min(shift * explained, 1 - target_fraction / (source_fraction or 1))


def estimate_binary_prior(space: FeatureSpace) -> Tensor:
    """Compute the posterior mean of a two-class target prior from the column means of `space`.

    Label shift moves each column mean in proportion to its between-class difference, whereas drift
    is sparse. The residual drift is therefore modelled as Laplace-distributed with unknown scale.
    """
    source, labels, target = space.source, space.labels, space.target
    source_variance, target_variance = source.var(0, correction=0), target.var(0, correction=0)
    has_variance = (source_variance > 0) & (target_variance > 0)
    scale = (source_variance + target_variance).sqrt()
    first, second = compute_class_means(space, 2)
    class_difference = ((second - first) / scale)[has_variance]
    mean_difference = ((target.mean(0) - source.mean(0)) / scale)[has_variance]
    sampling_error = (1 / len(source) + 1 / len(target)) ** 0.5 / 2

    grid = torch.linspace(0, 1, 101, device=source.device)
    changes = grid - labels.float().mean()
    drift = ((mean_difference - changes[:, None] * class_difference).abs() + sampling_error).sum(1)
    log_likelihood = -torch.xlogy(len(class_difference), drift)
    proportion = (log_likelihood - (changes / PRIOR_SHIFT_STD).square() / 2).softmax(0) @ grid
    return torch.stack([1 - proportion, proportion])
