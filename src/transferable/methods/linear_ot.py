"""Linear optimal transport between Gaussian approximations of the domains."""

import torch
from torch import Tensor

from transferable.model.estimator import Problem
from transferable.model.layers import Project
from transferable.model.loaders import apply_layers_in_blocks
from transferable.model.predictor import Predictor
from transferable.model.scaling import Scaling, fit_scaling
from transferable.settings import Count, Positive
from transferable.solvers.closed_form import ClosedForm
from transferable.solvers.logistic import fit_logistic_regression
from transferable.solvers.subspaces import compute_principal_directions, compute_scatter_matrix

# On scaled rows, L-BFGS converges well before this limit.


class LinearOT(ClosedForm):
    """Linear optimal transport, followed by logistic regression.

    The Monge map gives the source the target's mean and covariance with the minimum squared
    displacement, and logistic regression is fitted on the result::

        (x - mean_s) Cs^(-1/2) (Cs^(1/2) Ct Cs^(1/2))^(1/2) Cs^(-1/2) + mean_t

    Cs and Ct are the covariance matrices of the source and the target.

    Parameters
    ----------
    scaling : {"auto", "rows", "columns", "counts", "none"}, default="auto"
        Input scaling, as in `TrainedMethod`.
    components : int, default=256
        Maximum feature count. Rows with more features are first reduced by PCA.
    ridge : float, default=1.0
        Added to the diagonal of Cs and Ct, like `reg` in skada. Scaled features have a variance of
        about 1.
    cost : float, default=1.0
        Inverse regularisation strength C of the logistic regression.

    References
    ----------
    Flamary, Lounici, Ferrari, "Concentration bounds for linear Monge mapping estimation and optimal
    transport domain adaptation", 2019.

    Examples
    --------
    >>> from transferable import LinearOT
    >>> from sklearn.datasets import make_blobs
    >>> X, y = make_blobs(n_features=10, random_state=0)
    >>> LinearOT().fit(X, y, X_target=X + 1).score(X + 1, y)
    1.0
    """

    title = "Linear OT"

    scaling: Scaling = "auto"
    components: Count = 256
    ridge: Positive = 1.0
    cost: Positive = 1.0

    def learn(self, problem: Problem) -> Predictor:
        max_rank = min(problem.row_count, problem.source.shape[1])
        self.check_memory_limit(problem, 2, 8 * max_rank**2)
        layers = fit_scaling(self.scaling, problem)
        rows = problem.concatenate_domains(layers)
        if rows.shape[1] > self.components:
            layers.append(Project(compute_principal_directions(rows, self.components)))
            rows = apply_layers_in_blocks(rows, layers[-1:], problem.device)
        source, target = rows.tensor_split([len(problem.labels)])
        transported = fit_monge_map(source, target, self.ridge)(source)
        head = fit_logistic_regression(transported, problem.labels, self.cost)
        return Predictor(layers, head, problem.device)


def fit_monge_map(source: Tensor, target: Tensor, ridge: float) -> Project:
    """Return the transport map between Gaussians fitted to `source` and `target`."""
    covariances = torch.stack([compute_scatter_matrix(X) / len(X) for X in (source, target)])
    covariances.diagonal(dim1=1, dim2=2).add_(ridge)
    root, inverse_root = (_compute_matrix_power(covariances[0], p, ridge) for p in (0.5, -0.5))
    middle = _compute_matrix_power(root @ covariances[1] @ root, 0.5, ridge**2)
    matrix = (inverse_root @ middle @ inverse_root).float()
    return Project(matrix, target.mean(0) - source.mean(0) @ matrix)


def _compute_matrix_power(matrix: Tensor, power: float, min_eigenvalue: float) -> Tensor:
    """Raise the symmetric `matrix` to `power`, clipping rounding errors at `min_eigenvalue`."""
    values, vectors = torch.linalg.eigh(matrix)
    return vectors * values.clamp(min=min_eigenvalue) ** power @ vectors.T
