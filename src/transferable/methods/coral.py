"""CORAL: correlation alignment."""

import torch
from torch import Tensor

from transferable.model.estimator import Problem
from transferable.model.layers import Project, Rescale
from transferable.model.loaders import apply_layers_in_blocks
from transferable.model.predictor import Predictor
from transferable.runtime.compute.matmul import multiply_without_grad
from transferable.settings import Positive
from transferable.solvers.closed_form import ClosedForm
from transferable.solvers.linear_svm import fit_linear_svm
from transferable.solvers.subspaces import compute_scatter_matrix


class CORAL(ClosedForm):
    """Correlation alignment.

    Each domain is standardised separately. The source is whitened and given the target's
    covariance, and a linear SVM is fitted on the result::

        Xs (Cs + I)^(-1/2) (Ct + I)^(1/2)

    Cs and Ct are the covariance matrices of the standardised source and target.

    Parameters
    ----------
    cost : float or None, default=None
        Weight C of the SVM's loss. If None, it is selected by three-fold cross-validation on the
        source.

    References
    ----------
    Sun, Feng, Saenko, "Return of frustratingly easy domain adaptation", AAAI 2016.

    Examples
    --------
    >>> from transferable import CORAL
    >>> from sklearn.datasets import make_blobs
    >>> X, y = make_blobs(n_features=10, random_state=0)
    >>> CORAL().fit(X, y, X_target=X + 1).score(X + 1, y)
    1.0
    """

    title = "CORAL"

    cost: Positive | None = None

    def learn(self, problem: Problem) -> Predictor:
        self.check_memory_limit(problem, 2, 8 * problem.source.shape[1] ** 2)
        source, target = self.load_dense_domains(problem)
        standardise_in_place(source)
        target_scaling = standardise_in_place(target)
        roots = compute_covariance_power(source, -0.5), compute_covariance_power(target, 0.5)
        recolouring = Project(multiply_without_grad(*roots))
        source = apply_layers_in_blocks(source, [recolouring], problem.device)
        head = fit_linear_svm(source, problem.labels, problem.classes, self.cost)
        return Predictor([target_scaling], head, problem.device)


def standardise_in_place(rows: Tensor) -> Rescale:
    """Standardise the columns of `rows` in place, and return the equivalent layer."""
    std, mean = torch.std_mean(rows, 0, correction=0)
    factor = torch.where(std > 1e-6 * mean.abs(), 1 / std, 0)
    rows.sub_(mean).mul_(factor)
    return Rescale(mean, factor)


def compute_covariance_power(rows: Tensor, power: float) -> Tensor:
    """Return (C + I) ** `power`, where C is the covariance matrix of `rows`."""
    covariance = compute_scatter_matrix(rows).float() / max(1, len(rows) - 1)
    values, vectors = torch.linalg.eigh(covariance)
    return multiply_without_grad(vectors * (values + 1) ** power, vectors.T)
