"""A linear support vector machine on the source, without adaptation."""

from transferable.model.estimator import Problem
from transferable.model.predictor import Predictor
from transferable.settings import Positive
from transferable.solvers.closed_form import ClosedForm
from transferable.solvers.linear_svm import fit_linear_svm


class SVM(ClosedForm):
    """Linear multi-class SVM fitted on the source, as a baseline without adaptation.

    The rows are centred and scaled to a mean squared norm of 1. With the class scores s = W x + b,
    the objective is Weston and Watkins's with the squared hinge loss::

        minimise ||W||^2 / 2 + C sum over rows and classes c != y of max(0, 1 + s_c - s_y)^2

    Parameters
    ----------
    cost : float or None, default=None
        Weight C of the SVM's loss. If None, it is selected by three-fold cross-validation on the
        source.

    References
    ----------
    Weston, Watkins, "Support vector machines for multi-class pattern recognition", ESANN 1999.

    Examples
    --------
    >>> from transferable import SVM
    >>> from sklearn.datasets import make_blobs
    >>> X, y = make_blobs(n_features=10, random_state=0)
    >>> SVM().fit(X, y).score(X + 1, y)
    1.0
    """

    title = "SVM"
    uses_target = False

    cost: Positive | None = None

    def learn(self, problem: Problem) -> Predictor:
        source = self.load_dense_source(problem)
        head = fit_linear_svm(source, problem.labels, problem.classes, self.cost)
        return Predictor([], head, problem.device)
