"""Extremely randomised trees on the source, without adaptation."""

from transferable.model.estimator import Problem
from transferable.model.predictor import Predictor
from transferable.settings import Count
from transferable.solvers.closed_form import ClosedForm
from transferable.solvers.forest import fit_extra_trees


class Forest(ClosedForm):
    """Extremely randomised trees fitted on the source, as a baseline without adaptation.

    The probabilities equal those of scikit-learn's `ExtraTreesClassifier`::

        p(c | x) = mean over trees of the fraction of class c in the leaf of x

    Above 20,000 source rows, each tree is fitted on its own sample of 20,000.

    Parameters
    ----------
    trees : int, default=100
        Number of trees.

    References
    ----------
    Geurts, Ernst, Wehenkel, "Extremely randomized trees", Machine Learning 2006.

    Examples
    --------
    >>> from transferable import Forest
    >>> from sklearn.datasets import make_blobs
    >>> X, y = make_blobs(n_features=10, random_state=0)
    >>> Forest().fit(X, y).score(X + 1, y)
    1.0
    """

    title = "Extra trees"
    stochastic = True
    uses_target = False

    trees: Count = 100

    def learn(self, problem: Problem) -> Predictor:
        source, labels = self.load_dense_source(problem), problem.labels
        head = fit_extra_trees(source, labels, problem.classes, self.trees, self.random_state)
        return Predictor([], head, problem.device)
