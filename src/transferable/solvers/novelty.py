"""Detection of target rows that belong to no source class. See docs/open-set.md.

A row's score is its largest cosine to a class prototype, after whitening and smoothing over the
target's nearest-neighbour graph. Unknown classes form a second, lower mode of those scores.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from transferable.domains import Matrix
from transferable.model.estimator import Problem
from transferable.model.layers import (
    Layer,
    NeighbourMean,
    Project,
    Rescale,
    UnitRows,
    apply_layers,
    build_weighted_sum,
)
from transferable.model.outliers import clip_outliers
from transferable.model.predictor import Predictor
from transferable.model.scaling import choose_scaling
from transferable.runtime.compute.determinism import use_deterministic_cuda
from transferable.runtime.compute.device import choose_float64_device, seed_rng
from transferable.solvers.clustering import sum_by_class
from transferable.solvers.feature_space import FeatureSpace
from transferable.solvers.neighbours import find_nearest_neighbours
from transferable.solvers.propagation import propagate_labels

MAX_ROWS = 8192  # Per domain. It bounds the fitting time and the detector's size.
NEIGHBOUR_COUNT = 8
PROPAGATION_ALPHA, _PROPAGATION_STEPS = 0.85, 6
# The whitened covariance is the source's within-class one, plus these multiples of the target's
# covariance between neighbours and of the mean eigenvalue.
LOCAL_COVARIANCE_WEIGHT, SHRINKAGE = 3.0, 0.5
ROUND_COUNT = 3
TARGET_PROTOTYPE_WEIGHT = 0.6
# The median score of unknown rows on the development tasks, relative to the mean of known rows.
UNKNOWN_SCORE_RATIO = 0.4
# The unknown fraction, as estimated from that median, from which a target has unknown classes.
MIN_UNKNOWN_FRACTION = 0.25
OUTLIER_SCORE_RATIO = 0.25  # In any other target, only rows below this relative score are rejected.
# Unknown classes form clusters. Rejected rows that have known neighbours more often than this,
# relative to chance, lie between overlapping classes instead.
MAX_MIXING = 0.3
MAX_FEW_CLASSES = 20  # Up to this count, the test on second scores misses many unknown classes.
MIN_TARGET_ROWS = 30  # Fewer scores have no distinct modes.
MAX_COMPONENTS = 512
# The log-odds of an unknown class at the mean score of the rejected rows.
UNKNOWN_LOGIT = 4.0
GATE_THRESHOLD = 0.5  # A gate claims a row whose outputs have a larger sum.


@dataclass
class _RowMaximum:
    def __call__(self, rows: Tensor) -> Tensor:
        return rows.amax(1, keepdim=True)


@dataclass(frozen=True)
class NoveltyDetector:
    """A score of how much a target row resembles a source class, with its threshold.

    Attributes
    ----------
    embedding : list of Layer
        The layers from an input row to a whitened and smoothed unit row.
    prototypes : Tensor of shape (n_classes, n_components)
        The direction of each class in that space.
    threshold : float
        Otsu's threshold, below which rows are unknown if the target has unknown classes.
    logit_scale : float
        The log-odds of an unknown class for each unit of score below `threshold`.
    gate_threshold : float
        That of `--open-set`: `threshold` if the scores have a low mode, and otherwise lower, so
        that only outliers are rejected.
    rejects_clusters : bool
        Whether the rows below `threshold` are mostly each other's neighbours.
    """

    embedding: list[Layer]
    prototypes: Tensor
    threshold: float
    logit_scale: float
    gate_threshold: float
    rejects_clusters: bool

    @property
    def layers(self) -> list[Layer]:
        """The layers from an input row to one column of scores."""
        return [*self.embedding, Project(self.prototypes.T), _RowMaximum()]

    def __call__(self, rows: Tensor) -> Tensor:
        """Return a column with the probability that each of `rows` is of no source class."""
        return (self.logit_scale * (self.threshold - apply_layers(self.layers, rows))).sigmoid()


@use_deterministic_cuda()
def fit_unknown_gate(source: Matrix, labels: np.ndarray, target: Matrix) -> Predictor:
    """Fit a predictor whose `transform` is a column of probabilities of an unknown class."""
    device = choose_float64_device()
    classes, y = np.unique(labels, return_inverse=True)
    source, target = (clip_outliers(X.astype(np.float32, copy=False)) for X in (source, target))
    problem = Problem(source, torch.as_tensor(y, device=device), target, len(classes), device)
    with seed_rng(0, device):
        space = FeatureSpace.from_reduction(problem, choose_scaling(problem), MAX_COMPONENTS)
    detector = fit_novelty_detector(space)
    return Predictor([replace(detector, threshold=detector.gate_threshold)], [], device)


def select_ungated_rows(gate: Predictor, target: Matrix) -> Matrix:
    """Return the rows of `target` that `gate` does not claim, or all if fewer than two remain."""
    is_ungated = Predictor(gate.layers, [], gate.device).transform(target).sum(1) <= GATE_THRESHOLD
    return target[is_ungated] if is_ungated.sum() > 1 else target


def fit_novelty_detector(space: FeatureSpace) -> NoveltyDetector:
    """Fit a detector to `space`, whose domains are scaled together. It uses no global RNG."""
    generator = torch.Generator().manual_seed(0)
    source_indices, target_indices = (
        torch.randperm(len(rows), generator=generator)[:MAX_ROWS]
        for rows in (space.source, space.target)
    )
    source, target = space.source[source_indices], space.target[target_indices]
    classes, labels = space.labels[source_indices].unique(return_inverse=True)
    means = sum_by_class(source, labels, len(classes)) / labels.bincount()[:, None]
    centring = Rescale(target.mean(0))
    target = centring(target)
    whitening = _fit_whitening(source - means[labels], target - _build_graph(target)(target))
    target, means = whitening(target), whitening(means - source.mean(0))
    average = _build_graph(target)
    smoothed = propagate_labels(target, average, PROPAGATION_ALPHA, _PROPAGATION_STEPS)

    # Unknown rows bias the target's mean, so the domain shift is estimated from the known rows.
    prototypes, shift = means, torch.zeros_like(means[0])
    for _ in range(ROUND_COUNT):
        scores, predicted = (normalize(smoothed - shift) @ normalize(prototypes).T).max(1)
        is_known = scores >= _compute_otsu_threshold(scores)
        rows, predicted = target[is_known], predicted[is_known]
        shift = (rows - means[predicted]).mean(0)
        counts = predicted.bincount(minlength=len(classes))[:, None]
        target_means = (sum_by_class(rows - shift, predicted, len(classes)) + means) / (counts + 1)
        prototypes = means.lerp(target_means, TARGET_PROTOTYPE_WEIGHT)

    neighbours = NeighbourMean(normalize(target), smoothed, min(NEIGHBOUR_COUNT, len(target)))
    terms: list[tuple[float, list[Layer]]] = [(PROPAGATION_ALPHA, [UnitRows(), neighbours])]
    smoothing = build_weighted_sum([(1 - PROPAGATION_ALPHA, []), *terms])
    smoothed = smoothing(target) - shift
    scores = (normalize(smoothed) @ normalize(prototypes).T).amax(1)
    threshold = _compute_otsu_threshold(scores)
    is_known = scores >= threshold
    known_score = float(scores[is_known].mean())
    logit_scale = UNKNOWN_LOGIT / (float((threshold - scores[~is_known]).mean().nan_to_num()) or 1)
    # Otsu's threshold splits any scores, so test whether the lower ones are those of unknown rows.
    # Half of those are below a fraction of the known score, and below a known row's second score.
    cosines = normalize(smoothed + shift) @ normalize(prototypes + shift).T
    first, second = cosines.topk(min(2, len(classes))).values.T[[0, -1]]
    has_low_mode, has_ambiguous_rows = (
        len(mask) >= MIN_TARGET_ROWS and 2 * float(mask.float().mean()) >= MIN_UNKNOWN_FRACTION
        for mask in (
            scores < UNKNOWN_SCORE_RATIO * known_score,
            first < second[is_known].quantile(0.5),
        )
    )
    has_unknown_rows = has_low_mode and (has_ambiguous_rows or len(classes) <= MAX_FEW_CLASSES)
    limit = threshold if has_unknown_rows else min(threshold, OUTLIER_SCORE_RATIO * known_score)
    mixing = average(is_known[:, None].float())[~is_known].mean() / is_known.float().mean()
    layers: list[Layer] = [
        *space.layers,
        centring,
        whitening,
        smoothing,
        Rescale(shift),
        UnitRows(),
    ]
    return NoveltyDetector(
        layers, normalize(prototypes), threshold, logit_scale, limit, bool(mixing < MAX_MIXING)
    )


def _build_graph(rows: Tensor) -> Layer:
    """Return the function that averages values over each row's nearest other `rows`."""
    return partial(embedding_bag, find_nearest_neighbours(rows, NEIGHBOUR_COUNT)[1], mode="mean")


def _fit_whitening(class_residuals: Tensor, local_residuals: Tensor) -> Layer:
    within, local = ((X.T @ X).double() / len(X) for X in (class_residuals, local_residuals))
    covariance = within + LOCAL_COVARIANCE_WEIGHT * local
    covariance.diagonal().add_(SHRINKAGE * float(covariance.diagonal().mean()) or 1)
    return Project(torch.linalg.inv(torch.linalg.cholesky(covariance)).T.float().contiguous())


def _compute_otsu_threshold(scores: Tensor) -> float:
    """Return the midpoint of the group means, in the split of largest between-group variance."""
    values = scores.cpu().double().sort().values
    if len(values) < 2:
        return float(values[0])
    counts = torch.arange(1, len(values))
    variances = (values - values.mean()).cumsum(0)[:-1].square() / (counts * (len(values) - counts))
    lower, upper = values.tensor_split([int(variances.argmax()) + 1])
    return float(torch.minimum((lower.mean() + upper.mean()) / 2, upper[0]))
