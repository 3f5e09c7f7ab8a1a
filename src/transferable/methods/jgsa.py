"""JGSA: joint geometrical and statistical alignment."""

import torch
from torch import Tensor

from transferable.model.estimator import Problem
from transferable.model.layers import Project, UnitRows
from transferable.model.predictor import Predictor
from transferable.runtime.compute.matmul import multiply_without_grad
from transferable.settings import Count, Positive
from transferable.solvers.closed_form import (
    ClosedForm,
    build_nearest_neighbour_head,
    standardise_mixed_units,
)
from transferable.solvers.clustering import sum_by_class
from transferable.solvers.discrepancy import compute_gram_norm, compute_mmd_factor
from transferable.solvers.eigensolver import Eigensolver
from transferable.solvers.neighbours import predict_nearest_labels
from transferable.solvers.subspaces import compute_scatter_matrix


class JGSA(ClosedForm):
    """Joint geometrical and statistical alignment.

    The source projection As and the target projection At maximise::

        (mu target scatter + beta between-class scatter) /
        (MMD + lambda ||As - At||^2 + beta within-class scatter + mu ||At||^2)

    In each round, 1-NN between the projected domains updates the pseudo-labels of the MMD.

    Parameters
    ----------
    dimensions : int, default=30
        Dimension of the projections.
    coupling : float, default=1.0
        Weight lambda of the distance between the two projections.
    mu : float, default=1.0
        Weight of the target's scatter.
    beta : float, default=0.1
        Weight of the source's between-class and within-class scatter.
    rounds : int, default=10
        Number of pseudo-label updates.

    References
    ----------
    Zhang, Li, Ogunbona, "Joint geometrical and statistical alignment for visual domain adaptation",
    CVPR 2017.

    Examples
    --------
    >>> from transferable import JGSA
    >>> from sklearn.datasets import make_blobs
    >>> X, y = make_blobs(n_features=10, random_state=0)
    >>> JGSA().fit(X, y, X_target=X + 1).score(X + 1, y)
    1.0
    """

    title = "JGSA"

    dimensions: Count = 30
    coupling: Positive = 1.0
    mu: Positive = 1.0
    beta: Positive = 0.1
    rounds: Count = 10

    @standardise_mixed_units
    def learn(self, problem: Problem) -> Predictor:
        labels, class_count = problem.labels, problem.classes
        rank = min(problem.row_count, problem.source.shape[1])
        self.check_memory_limit(problem, 3, 24 * rank**2)
        rows = problem.concatenate_domains([UnitRows()])
        # With more columns than rows, a basis of the row span gives a smaller eigenproblem.
        basis = torch.linalg.qr(rows.T).Q if rank < rows.shape[1] else None
        rows = rows if basis is None else multiply_without_grad(rows, basis)
        source, target = rows.tensor_split([len(labels)])
        numerator, whitening = self.compute_whitened_scatter(source, labels, target, class_count)
        solver = Eigensolver(len(numerator), min(self.dimensions, rank), problem.device)
        pseudo_labels = predict_nearest_labels(source, labels, target, class_count)
        for _ in range(self.rounds):
            factor = compute_mmd_factor(labels, pseudo_labels, class_count, mu=0.5)
            factor /= compute_gram_norm(factor[:, :1]).sqrt()
            means = torch.cat([source.T @ factor[: len(source)], target.T @ factor[len(source) :]])
            source_map, target_map = (whitening.T @ solver(numerator, whitening @ means)).chunk(2)
            source_codes = multiply_without_grad(source, source_map)
            target_codes = multiply_without_grad(target, target_map)
            pseudo_labels = predict_nearest_labels(source_codes, labels, target_codes, class_count)
        projection = Project(target_map if basis is None else basis @ target_map)
        head = build_nearest_neighbour_head(source_codes, problem)
        return Predictor([UnitRows(), projection], head, problem.device)

    def compute_whitened_scatter(
        self, source: Tensor, labels: Tensor, target: Tensor, class_count: int
    ) -> tuple[Tensor, Tensor]:
        """Return W N W' and W: N is the numerator, and W whitens the denominator without MMD."""
        counts = labels.bincount(minlength=class_count)[:, None]
        offsets = sum_by_class(source, labels, class_count) / counts - source.mean(0)
        between = (offsets * counts).T @ offsets
        rank = source.shape[1]
        blocks = [[self.coupling, -self.coupling], [-self.coupling, self.coupling + self.mu]]
        denominator = torch.kron(source.new_tensor(blocks), torch.eye(rank, device=source.device))
        denominator[:rank, :rank] += self.beta * (compute_scatter_matrix(source).float() - between)
        root, identity = torch.linalg.cholesky(denominator), torch.eye(2 * rank).to(source)
        whitening = torch.linalg.solve_triangular(root, identity, upper=False)
        left = multiply_without_grad(whitening[:, :rank], self.beta * between)
        right = multiply_without_grad(whitening[:, rank:], self.mu * compute_scatter_matrix(target))
        return multiply_without_grad(torch.cat([left, right], 1), whitening.T), whitening
