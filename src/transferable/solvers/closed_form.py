"""The base class of methods that have no training loop."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import wraps
from typing import ClassVar

from torch import Tensor

from transferable.errors import TooLargeError
from transferable.model.estimator import BaseAdaptationClassifier, Problem
from transferable.model.layers import ClassDistances, Layer, Softmax
from transferable.model.loaders import apply_layers_in_blocks
from transferable.model.predictor import Predictor
from transferable.model.scaling import fit_mixed_unit_scaling
from transferable.settings import Positive

_FLOATS_PER_GIB = 2**28


class ClosedForm(BaseAdaptationClassifier):
    """Base class of methods that solve for their model without a training loop.

    A subclass declares its hyperparameters as annotated attributes and implements `learn`, which
    calls `check_memory_limit` before it allocates. The pipeline fits it for one seed only, unless
    it sets `stochastic`.

    Parameters
    ----------
    memory_gib : float, default=8.0
        Memory limit in GiB. `fit` raises `TooLargeError` if its estimated peak is higher. The limit
        does not depend on the machine, so every machine skips the same tasks.

    Examples
    --------
    >>> from transferable.model.predictor import Predictor
    >>> from transferable.solvers.closed_form import ClosedForm, build_nearest_neighbour_head
    >>> class MeanShift(ClosedForm):
    ...     def learn(self, problem):
    ...         source, target = self.load_dense_domains(problem)
    ...         source = source - source.mean(0) + target.mean(0)
    ...         head = build_nearest_neighbour_head(source, problem)
    ...         return Predictor([], head, problem.device)
    >>> MeanShift().fit([[0.0], [1.0]], [0, 1], X_target=[[5.0], [6.0]]).predict([[5.1]])
    array([0])
    """

    stochastic: ClassVar[bool] = False

    memory_gib: Positive = 8.0

    def check_memory_limit(self, problem: Problem, copy_count: int, float_count: int = 0) -> None:
        """Raise TooLargeError if a fit would exceed `memory_gib`.

        The estimate is `copy_count` dense copies of the rows of `problem`, plus `float_count`
        other float32 values.
        """
        row_count, column_count = problem.row_count, problem.source.shape[1]
        gib = (copy_count * row_count * column_count + float_count) / _FLOATS_PER_GIB
        if gib > self.memory_gib:
            raise TooLargeError(
                f"{self.title} would need about {gib:,.1f} GiB for {row_count:,} rows of "
                f"{column_count:,} columns. Raise its memory_gib ({self.memory_gib:g}), or choose "
                "another method."
            )

    def load_dense_source(self, problem: Problem) -> Tensor:
        """Check the memory limit, and return the source rows of `problem` as a dense tensor."""
        self.check_memory_limit(problem, 1)
        return apply_layers_in_blocks(problem.source, [], problem.device)

    def load_dense_domains(self, problem: Problem, layers: Sequence[Layer] = ()) -> list[Tensor]:
        """Return the source and target rows of `problem` as dense tensors, after `layers`.

        The memory check includes the workspace of a PCA of the rows.
        """
        max_rank = min(problem.row_count, problem.source.shape[1])
        self.check_memory_limit(problem, 2, 8 * max_rank**2)
        return list(problem.concatenate_domains(layers).tensor_split([len(problem.labels)]))


def standardise_mixed_units[T: ClosedForm](
    learn: Callable[[T, Problem], Predictor],
) -> Callable[[T, Problem], Predictor]:
    """Decorate `learn` to standardise the columns first, if they have different units.

    Distances and angles would otherwise depend only on the columns with the largest values.
    """

    @wraps(learn)
    def learn_standardised(self: T, problem: Problem) -> Predictor:
        self.check_memory_limit(problem, 1)
        if not (layers := fit_mixed_unit_scaling(problem)):
            return learn(self, problem)
        rows = problem.concatenate_domains(layers).cpu().numpy()
        source, target = rows[: len(problem.labels)], rows[len(problem.labels) :]
        predictor = learn(self, replace(problem, source=source, target=target))
        return replace(predictor, representation=layers + predictor.representation)

    return learn_standardised


def build_nearest_neighbour_head(source: Tensor, problem: Problem) -> list[Layer]:
    """Return the 1-NN classifier on the rows `source`, which have the labels of `problem`.

    A class's probability decreases with the distance to its nearest row.
    """
    std = float(source.var(0).sum().sqrt())
    distances = ClassDistances(source.clone(), problem.labels, problem.classes)
    return [distances, Softmax(-20 / (std or 1))]
