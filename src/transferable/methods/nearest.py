"""The nearest neighbour classifier on the source, without adaptation."""

from transferable.model.estimator import Problem
from transferable.model.predictor import Predictor
from transferable.solvers.closed_form import (
    ClosedForm,
    build_nearest_neighbour_head,
    standardise_mixed_units,
)


class Nearest(ClosedForm):
    """1-NN on the source, as a baseline without adaptation.

    A row receives the label of the nearest source row by Euclidean distance::

        y(x) = y[argmin over i of ||x - x_i||]

    The fitted model contains every source row.

    References
    ----------
    Cover, Hart, "Nearest neighbor pattern classification", IEEE Transactions on Information Theory,
    1967.

    Examples
    --------
    >>> from transferable import Nearest
    >>> from sklearn.datasets import make_blobs
    >>> X, y = make_blobs(n_features=10, random_state=0)
    >>> Nearest().fit(X, y).score(X + 1, y)
    1.0
    """

    title = "1-NN"
    uses_target = False

    @standardise_mixed_units
    def learn(self, problem: Problem) -> Predictor:
        head = build_nearest_neighbour_head(self.load_dense_source(problem), problem)
        return Predictor([], head, problem.device)
