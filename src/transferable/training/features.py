"""The input features of a trained network: scaled and, if they are wide, reduced."""

from typing import NamedTuple

from transferable.model.estimator import Problem
from transferable.model.layers import Layer
from transferable.model.loaders import FeatureLoader
from transferable.model.reduction import reduce_domains
from transferable.model.scaling import Scaling, fit_scaling

# Up to this multiple of `components` columns, a reduction costs about as much time as it saves.
MIN_REDUCTION_RATIO = 2
# Up to this width, all columns are used wherever a reduction would cost accuracy.
MAX_AFFORDABLE_COLUMNS = 4096


class InputFeatures(NamedTuple):
    """The input `layers`, and a loader of their output for each domain."""

    layers: list[Layer]
    loaders: list[FeatureLoader]
    l1_ratio: float = 1.0  # See `ReducedDomains`.


def fit_input_features(problem: Problem, scaling: Scaling, components: int | None) -> InputFeatures:
    """Fit `scaling` to `problem`, and the reduction to `components` columns if it is worthwhile."""
    column_count = problem.source.shape[1]
    if components and column_count > MIN_REDUCTION_RATIO * components:
        reduced = reduce_domains(problem, scaling, components)
        if not reduced.is_extended or column_count > MAX_AFFORDABLE_COLUMNS:
            loaders = [FeatureLoader(reduced.source), FeatureLoader(reduced.target)]
            return InputFeatures(reduced.layers, loaders, reduced.l1_ratio)
    layers = fit_scaling(scaling, problem)
    loaders = [FeatureLoader(X, layers) for X in (problem.source, problem.target)]
    return InputFeatures(layers, loaders)
