"""Leave-one-out self-training on the target."""

from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize, one_hot

from transferable.model.layers import Layer, Logarithm, NeighbourMean, Softmax, build_weighted_sum
from transferable.solvers.class_prior import TargetPriorEstimate
from transferable.solvers.feature_space import RIDGE_PENALTY, FeatureSpace, compute_rms_deviation
from transferable.solvers.neighbours import find_nearest_neighbours
from transferable.solvers.propagation import propagate_labels
from transferable.solvers.ridge import Ridge

ROUND_COUNT = 8  # Few pseudo-labels change in later rounds.
SHARPENING_EXPONENT = 3  # Converts probabilities to nearly one-hot pseudo-labels.
SOURCE_WEIGHT = 0.2  # Regression weight of a source row. A target row has weight 1.
# Logit added to a class on which all other rows agree. It exceeds most margins of the ensemble.
REFINEMENT_LOGIT_SCALE = 7.0
MAX_GRAPH_FRACTION = 0.4  # The neighbours' part of that logit. The rest is the regression's.
NEIGHBOUR_COUNT = 7
PROPAGATION_ALPHA = 0.8  # A label propagates over about five edges.
_PROPAGATION_STEPS = 10  # The truncation error is PROPAGATION_ALPHA**10, about 0.1.
MAX_ANCHORS = 8192  # Target rows stored in the model, which bounds its size and prediction time.


def fit_refinement(
    space: FeatureSpace,
    ensemble: list[Layer],
    ensemble_probabilities: Tensor,
    prior: TargetPriorEstimate,
    label_agreement: float,
) -> list[Layer]:
    """Fit layers that correct `ensemble`, whose target output is `ensemble_probabilities`.

    Each round derives pseudo-labels, and adds two predictions from the other rows of `space` to
    each row's logits: a leave-one-out ridge regression, and a neighbour average weighted by
    `label_agreement`. Both decrease with `prior.source_model_reliability`, because under label
    shift they would suppress the rarest classes.
    """
    _, neighbours = find_nearest_neighbours(space.target, NEIGHBOUR_COUNT)
    average = partial(embedding_bag, neighbours, mode="mean")
    space, source_count = space.standardise(), len(space.labels)
    weights = torch.ones_like(space.rows[:, 0])
    weights[:source_count] = SOURCE_WEIGHT
    # Well-separated classes need less regularisation.
    ridge = Ridge(space.rows, weights, RIDGE_PENALTY / (1 + 2 * label_agreement))
    source_labels = one_hot(space.labels, prior.class_count).float()
    logit_scale = REFINEMENT_LOGIT_SCALE * (1 - prior.source_model_reliability)
    graph_weight = logit_scale * MAX_GRAPH_FRACTION * label_agreement

    probabilities = ensemble_probabilities
    for _ in range(ROUND_COUNT):
        balanced = prior.apply_sinkhorn_scaling(probabilities)
        pseudo_labels = normalize(balanced**SHARPENING_EXPONENT, p=1)
        all_labels = torch.cat([source_labels, pseudo_labels])
        regressed = ridge.predict_leave_one_out(all_labels)[source_count:]
        # Class overlap shrinks the regression, so rescale it to the deviation of the pseudo-labels.
        ridge_weight = (logit_scale - graph_weight) * compute_rms_deviation(pseudo_labels)
        ridge_weight /= compute_rms_deviation(regressed) or 1
        propagated = propagate_labels(pseudo_labels, average, PROPAGATION_ALPHA, _PROPAGATION_STEPS)
        logits = Logarithm()(ensemble_probabilities) + ridge_weight * regressed
        probabilities = (logits + graph_weight * average(propagated)).softmax(1)

    indices = torch.randperm(len(probabilities))[:MAX_ANCHORS]
    graph = NeighbourMean(space.target[indices], propagated[indices], neighbours.shape[1])
    update = build_weighted_sum([(ridge_weight, [ridge.fit(all_labels)]), (graph_weight, [graph])])
    total = build_weighted_sum([(1, [*ensemble, Logarithm()]), (1, [*space.layers, update])])
    return [total, Softmax()]
