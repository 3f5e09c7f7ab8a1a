"""Source and target rows in a common feature space, with per-domain normalisation."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from transferable.model.estimator import Problem
from transferable.model.layers import Append, Layer, Ranks, Rescale, UnitRows
from transferable.model.loaders import Rows, apply_layers_in_blocks
from transferable.model.reduction import reduce_domains
from transferable.model.scaling import Scaling, fit_scaling
from transferable.solvers.neighbours import find_nearest_neighbours

# Default ridge penalty. A direction with less than this fraction of the total variance is shrunk by
# more than half: none of a table's few columns, but most of the directions in word counts.
RIDGE_PENALTY = 0.003
# Softmax factor for least-squares scores, at which a margin of 1 gives odds of about 150 to 1.
INVERSE_TEMPERATURE = 5.0
# Resolution of the rank transform. More quantiles only enlarge the saved model.
QUANTILE_COUNT = 256
# Neighbour kappas that map to a label agreement of 0 and 1. Reviews are below the first, because
# neighbours have the same topic rather than class. Images and sensors are near the second.
CLASS_KAPPA_RANGE = 0.6, 0.9
# Minimum kappa of a domain shift. Two samples of one domain seldom reach it; real shifts reach 0.4.
DOMAIN_KAPPA_THRESHOLD = 0.1
MAX_KAPPA_ROWS = 4000  # Several rows per class, even with 1,000 classes.

# Fits a normalisation layer to a domain's rows and to row weights that sum to 1.
type Normaliser = Callable[[Tensor, Tensor], Layer]


@dataclass(frozen=True)
class FeatureSpace:
    """Transformed rows of both domains, with the layers that transform new target rows.

    Attributes
    ----------
    rows : Tensor
        The source rows followed by the target rows.
    labels : Tensor
        The class index of each source row.
    layers : list of Layer
        The layers that map an input row of the target domain to this space.
    """

    rows: Tensor
    labels: Tensor
    layers: list[Layer]

    @classmethod
    def from_problem(cls, problem: Problem, *layers: Layer) -> FeatureSpace:
        return cls(problem.concatenate_domains(layers), problem.labels, [*layers])

    @classmethod
    def from_reduction(cls, problem: Problem, scaling: Scaling, count: int) -> FeatureSpace:
        """Scale the rows of `problem`, and reduce them if they have more than `count` columns."""
        if problem.source.shape[1] <= count:
            return cls.from_problem(problem, *fit_scaling(scaling, problem))
        layers, source, target, *_ = reduce_domains(problem, scaling, count)
        return cls(torch.cat([source, target]), problem.labels, layers)

    @property
    def source(self) -> Tensor:
        return self.rows[: len(self.labels)]

    @property
    def target(self) -> Tensor:
        return self.rows[len(self.labels) :]

    def transform(self, inputs: Rows) -> Tensor:
        """Map `inputs`, which are untransformed target rows, to this space."""
        return apply_layers_in_blocks(inputs, self.layers, self.rows.device)

    def apply_layers(self, *layers: Layer) -> FeatureSpace:
        """Return the space that results from applying `layers` to this one."""
        rows = apply_layers_in_blocks(self.rows, layers, self.rows.device)
        return FeatureSpace(rows, self.labels, [*self.layers, *layers])

    def normalise_per_domain(
        self, normaliser: Normaliser, source_domains: Tensor | None, class_prior: Tensor
    ) -> FeatureSpace:
        """Fit and apply `normaliser` separately to the target and to each of `source_domains`.

        Source rows are reweighted to `class_prior`, so that label shift is not removed as drift.
        """
        domains = torch.zeros_like(self.labels) if source_domains is None else source_domains
        rows = torch.empty_like(self.rows)
        for domain in domains.unique():
            indices = (domains == domain).nonzero().flatten()
            source, labels = self.source[indices], self.labels[indices]
            weights = normalize(class_prior[labels] / labels.bincount()[labels], p=1, dim=0)
            layer = normaliser(source, weights)
            rows[indices] = apply_layers_in_blocks(source, [layer], rows.device)
        layer = normaliser(self.target, torch.full_like(self.target[:, 0], 1 / len(self.target)))
        rows[len(self.labels) :] = apply_layers_in_blocks(self.target, [layer], rows.device)
        return FeatureSpace(rows, self.labels, [*self.layers, layer])

    def standardise(self) -> FeatureSpace:
        """Centre the rows, and scale them to a mean squared norm of 1."""
        factor = 1 / (compute_rms_deviation(self.rows) or 1)
        return self.apply_layers(Rescale(self.rows.mean(0), factor))

    def project_to_sphere(self) -> FeatureSpace:
        """L2-normalise the rows after appending a constant, so that cosines depend on norms too."""
        return self.standardise().apply_layers(Append(1.0), UnitRows())

    def estimate_neighbour_label_agreement(self) -> float:
        """Estimate, from 0 to 1, how reliably nearest neighbours in the source have one class."""
        indices = torch.randperm(len(self.labels))[:MAX_KAPPA_ROWS]
        kappa = compute_neighbour_kappa(self.source[indices], self.labels[indices])
        return rescale_to_unit_interval(kappa, *CLASS_KAPPA_RANGE)

    def detect_shift(self) -> bool:
        """Test whether nearest neighbours are in the same domain more often than by chance."""
        count = min(len(self.source), len(self.target), MAX_KAPPA_ROWS // 2)
        samples = [rows[torch.randperm(len(rows))[:count]] for rows in (self.source, self.target)]
        domains = torch.arange(2, device=self.rows.device).repeat_interleave(count)
        rows = FeatureSpace(torch.cat(samples), domains, []).project_to_sphere().rows
        margin = 2 * count**-0.5  # Two standard errors.
        return compute_neighbour_kappa(rows, domains) - margin > DOMAIN_KAPPA_THRESHOLD


def compute_class_prior(labels: Tensor, class_count: int) -> Tensor:
    """Compute the fraction of `labels` in each of `class_count` classes."""
    return labels.bincount(minlength=class_count) / len(labels)


def compute_neighbour_kappa(rows: Tensor, labels: Tensor) -> float:
    """Compute Cohen's kappa between `labels` and the label of each row's nearest neighbour."""
    _, nearest = find_nearest_neighbours(rows, 1)
    agreement = float((labels[nearest[:, 0]] == labels).float().mean())
    chance = float((labels.bincount() / len(labels)).square().sum())
    return (agreement - chance) / ((1 - chance) or 1)


def rescale_to_unit_interval(value: Tensor | float, start: float, end: float) -> float:
    """Map `value` linearly from [`start`, `end`] to [0, 1], and clip the result."""
    return min(1.0, max(0.0, (float(value) - start) / (end - start)))


def compute_rms_deviation(rows: Tensor) -> float:
    """Compute the root mean squared distance of `rows` from their mean."""
    return float(rows.var(0, correction=0).sum().sqrt())


def fit_centring(rows: Tensor, weights: Tensor) -> Layer:
    """Fit a layer that subtracts the mean of `rows`, weighted by `weights`."""
    return Rescale(weights @ rows)


def fit_ranks(rows: Tensor, weights: Tensor) -> Layer:
    """Fit a layer that applies the empirical CDF of each column, weighted by `weights`."""
    levels = (torch.arange(QUANTILE_COUNT, device=rows.device) + 0.5) / QUANTILE_COUNT
    quantiles = []
    for column in rows.T:
        values, order = column.sort(stable=True)
        cdf = weights[order].cpu().cumsum(0).to(levels)  # cumsum is nondeterministic on a GPU.
        quantiles.append(values[torch.searchsorted(cdf, levels).clamp(max=len(rows) - 1)])
    return Ranks(torch.stack(quantiles))
