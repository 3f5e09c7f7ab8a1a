"""TJM: transfer joint matching."""

import torch

from transferable.model.estimator import Problem
from transferable.model.layers import GaussianKernel, Layer, Project, UnitRows, apply_layers
from transferable.model.predictor import Predictor
from transferable.runtime.compute.matmul import multiply_without_grad
from transferable.settings import Count, Positive
from transferable.solvers.closed_form import (
    ClosedForm,
    build_nearest_neighbour_head,
    standardise_mixed_units,
)
from transferable.solvers.discrepancy import compute_gram_norm, compute_mmd_factor
from transferable.solvers.eigensolver import Eigensolver


class TJM(ClosedForm):
    """Transfer joint matching.

    With the Gaussian kernel K, the marginal MMD matrix M and the centring matrix H, the
    coefficients A solve::

        minimise tr(A' K M K A) + lambda (||A_source||_2,1 + ||A_target||^2)
        subject to A' K H K A = I

    The 2,1 norm is minimised by iteratively reweighting the rows of A with a diagonal matrix G. The
    classifier is 1-NN on K A.

    Parameters
    ----------
    dimensions : int, default=20
        Dimension of the embedding.
    ridge : float, default=1.0
        Weight lambda of the norm penalty.
    gamma : float, default=1.0
        Coefficient in the kernel exp(-gamma ||x - z||^2) on L2-normalised rows.
    rounds : int, default=10
        Number of updates of G.

    References
    ----------
    Long, Wang, Ding, Sun, Yu, "Transfer joint matching for unsupervised domain adaptation", CVPR
    2014.

    Examples
    --------
    >>> from transferable import TJM
    >>> from sklearn.datasets import make_blobs
    >>> X, y = make_blobs(n_features=10, random_state=0)
    >>> TJM().fit(X, y, X_target=X + 1).score(X + 1, y)
    1.0
    """

    title = "TJM"

    dimensions: Count = 20
    ridge: Positive = 1.0
    gamma: Positive = 1.0
    rounds: Count = 10

    @standardise_mixed_units
    def learn(self, problem: Problem) -> Predictor:
        labels, row_count = problem.labels, problem.row_count
        self.check_memory_limit(problem, 1, 4 * row_count**2)
        rows = problem.concatenate_domains([UnitRows()])
        kernel = GaussianKernel(rows, self.gamma)
        centred = kernel(rows)
        centred -= centred.mean(0)
        scatter = multiply_without_grad(centred.T, centred)
        placeholder_labels = labels.new_zeros(row_count - len(labels))  # No effect at mu=0.
        marginal = compute_mmd_factor(labels, placeholder_labels, problem.classes, mu=0)[:, :1]
        mean_difference = centred.T @ marginal / compute_gram_norm(marginal).sqrt()
        solver = Eigensolver(row_count, min(self.dimensions, row_count - 1), problem.device)
        scale = rows.new_full((row_count, 1), self.ridge**-0.5)  # (lambda G)^(-1/2)
        for _ in range(self.rounds):
            weights = scale * solver((scatter * scale).mul_(scale.T), mean_difference * scale)
            norms = torch.linalg.vector_norm(multiply_without_grad(centred, weights), dim=0)
            if not norms.any():  # All rows are identical.
                break
            weights /= norms.clamp(min=1e-3 * float(norms.max()))
            source_norms = torch.linalg.vector_norm(weights[: len(labels)], dim=1, keepdim=True)
            scale[: len(labels)] = (2 * source_norms / self.ridge).sqrt()
        encoder: list[Layer] = [UnitRows(), kernel, Project(weights), UnitRows()]
        head = build_nearest_neighbour_head(apply_layers(encoder, rows[: len(labels)]), problem)
        return Predictor(encoder, head, problem.device)
