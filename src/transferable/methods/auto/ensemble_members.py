"""The ensemble members of `auto`. Each returns layers from an input row to class probabilities."""

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from transferable.model.layers import Layer, Rescale, Softmax
from transferable.solvers.alignment import ANNEALING_FACTORS, AlignmentSolver, AlignmentSystem
from transferable.solvers.class_prior import TargetPriorEstimate
from transferable.solvers.feature_space import INVERSE_TEMPERATURE, RIDGE_PENALTY, FeatureSpace
from transferable.solvers.forest import fit_extra_trees
from transferable.solvers.logistic import fit_logistic_regression
from transferable.solvers.neighbours import build_laplacian, predict_nearest_labels
from transferable.solvers.ridge import Ridge

NEIGHBOUR_COUNT = 5  # Half of MDA's, so that the edges of a small class stay within the class.
# Rank of the Nystrom approximation per column, and its bounds. It is about as accurate as the
# exact kernel, in time linear in the row count.
RANK_PER_FEATURE, MIN_RANK, MAX_RANK = 4, 512, 2048
LOGISTIC_COST = 0.1  # C. A strong penalty limits extrapolation along correlated columns.
TREE_COUNT = 50  # More trees only reduce a variance that the ensemble average reduces too.


def fit_ridge(space: FeatureSpace, prior: TargetPriorEstimate) -> list[Layer]:
    """Fit ridge regression to the source of `space`, importance-weighted by `prior`."""
    space = space.standardise()
    ridge = Ridge(space.source, prior.prior_ratio[space.labels], RIDGE_PENALTY)
    regression = ridge.fit(one_hot(space.labels, prior.class_count).float())
    return [*space.layers, regression, Softmax(INVERSE_TEMPERATURE)]


def fit_logistic(space: FeatureSpace) -> list[Layer]:
    """Fit logistic regression to the source of `space`, whose columns are standardised."""
    return [*space.layers, *fit_logistic_regression(space.source, space.labels, LOGISTIC_COST)]


def fit_trees(space: FeatureSpace, prior: TargetPriorEstimate) -> list[Layer]:
    """Fit extremely randomised trees to the source of `space`, for the classes of `prior`."""
    seed = int(torch.randint(2**31, ()))
    trees = fit_extra_trees(space.source, space.labels, prior.class_count, TREE_COUNT, seed)
    return [*space.layers, *trees]


def fit_alignment(space: FeatureSpace, prior: TargetPriorEstimate) -> list[Layer]:
    """Fit MDA's graph-regularised alignment under `prior`. `space` has unit-norm rows.

    The solution depends on the initial pseudo-labels, so two runs are averaged: one initialised by
    the nearest source row, and one by label propagation.
    """
    labels, class_count = space.labels, prior.class_count
    graph = build_laplacian(space.rows, NEIGHBOUR_COUNT)
    space = space.standardise()
    rank = min(max(RANK_PER_FEATURE * space.rows.shape[1], MIN_RANK), MAX_RANK)
    system = AlignmentSystem(space.rows, labels, class_count, graph, AlignmentSolver.ridge, rank)
    source_weights = prior.prior_ratio[labels]
    # Half of the prior correction, because the ensemble average is corrected again.
    offset = -prior.clipped_prior_ratio.sqrt().log() / INVERSE_TEMPERATURE

    def run_rounds(pseudo_labels: Tensor) -> Tensor:
        for factor in ANNEALING_FACTORS:
            weight = factor * AlignmentSolver.mmd_weight
            coefficients, scores = system.solve_with_mmd(pseudo_labels, 0.5, weight, source_weights)
            pseudo_labels = (scores[len(labels) :] - offset).argmax(1)
        return coefficients

    nearest = predict_nearest_labels(space.source, labels, space.target, class_count)
    # With mu=0 only the marginal MMD counts, so these scores do not depend on `nearest`.
    weight = ANNEALING_FACTORS[-1] * AlignmentSolver.mmd_weight
    _, scores = system.solve_with_mmd(nearest, 0, weight, source_weights)
    scores = scores[len(labels) :] - offset
    # Far from the source the scores are nearly constant, so uncentred they predict one class.
    propagated = (scores - scores.mean(0) - offset).argmax(1)
    scoring = system.build_scoring_layers((run_rounds(nearest) + run_rounds(propagated)) / 2)
    return [*space.layers, *scoring, Rescale(offset), Softmax(INVERSE_TEMPERATURE)]
