"""Graph-regularised distribution alignment: the solver of ARTL, MEDA, MDA and ACDA.

Each round solves ((E + lambda M + rho L) K + eta I) A = E Y and relabels the target by K A.
Only M changes between rounds, and its rank is at most the class count plus one. The rest of the
system is therefore factorised once, and M is added by the Woodbury identity.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import embedding_bag, one_hot

from transferable.model.layers import GaussianKernel, Layer, Project, Rescale, Softmax
from transferable.model.loaders import apply_layers_in_blocks
from transferable.runtime.compute.matmul import multiply_without_grad
from transferable.solvers.class_prior import TargetPriorEstimate
from transferable.solvers.discrepancy import compute_gram_norm, compute_mmd_factor
from transferable.solvers.neighbours import build_laplacian, predict_nearest_labels

_BLOCK_ROWS = 4096
# Objective values within this relative difference are treated as equal.
_TIE_TOLERANCE = 0.01
_INVERSE_TEMPERATURE = 10.0
# The MMD weight of each annealed round, relative to lambda. Low initial weights let the graph term
# correct the first pseudo-labels, and the high last one raises the accuracy with many classes.
ANNEALING_FACTORS = tuple(2.0**power / 10 for power in range(-2, 6))


class AlignmentSystem:
    """The alignment's linear system, factorised without its MMD term.

    `rows` have unit norm, and the first `len(labels)` are the source's. `penalty` is rho L and
    `ridge` is eta. K has a Nystrom approximation of rank `rank`, or is exact if `rank` is None.
    """

    def __init__(
        self,
        rows: Tensor,
        labels: Tensor,
        class_count: int,
        penalty: sparse.csr_array,
        ridge: float,
        rank: int | None,
    ):
        self.labels, self.targets = labels, rows.new_zeros(len(rows), class_count)
        self.targets[: len(labels)] = one_hot(labels, class_count)
        weights = sparse.csr_array(sparse.diags_array(self.targets.sum(1).cpu().numpy()) + penalty)
        anchors = rows if rank is None else rows[torch.randperm(len(rows))[:rank]]
        self.kernel = GaussianKernel(anchors, 0.5)
        self.basis = None if rank is None else _compute_inverse_cholesky(self.kernel(anchors))
        if self.basis is None:
            self.design = self.kernel(rows)
            system = _multiply_sparse(weights, self.design)
        else:
            # With K = F F', the objective is a ridge regression on the design matrix F.
            layers: list[Layer] = [self.kernel, Project(self.basis)]
            self.design = apply_layers_in_blocks(rows, layers, rows.device)
            system = rows.new_zeros(self.basis.shape)
            for start in range(0, len(rows), _BLOCK_ROWS):
                block = slice(start, start + _BLOCK_ROWS)
                weighted = _multiply_sparse(weights[block], self.design)
                system += multiply_without_grad(self.design[block].T, weighted)
        system.diagonal().add_(ridge)
        self.lu_factors = torch.linalg.lu_factor(system)
        self.base_coefficients, self.base_scores = self._solve_columns(self.targets)

    def solve_with_mmd(
        self, pseudo_labels: Tensor, mu: float, weight: float, source_weights: Tensor | float = 1
    ) -> tuple[Tensor, Tensor]:
        """Return A and the scores K A of all rows, with the MMD term `weight` M / |M|.

        `source_weights` scale the source rows in the marginal MMD.
        """
        factor = compute_mmd_factor(self.labels, pseudo_labels, self.targets.shape[1], mu)
        factor[: len(self.labels), 0] *= source_weights
        factor *= (weight / compute_gram_norm(factor)).sqrt()
        coefficients, scores = self._solve_columns(factor)
        capacitance = torch.eye(factor.shape[1], device=factor.device) + factor.T @ scores
        update = torch.linalg.solve(capacitance, factor.T @ self.base_scores)
        return self.base_coefficients - coefficients @ update, self.base_scores - scores @ update

    def solve_balanced(
        self,
        pseudo_labels: Tensor,
        estimate_mu: Callable[[Tensor], float],
        weight: float,
        prior: TargetPriorEstimate,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Anneal the MMD `weight`, and move each round's class proportions towards `prior`.

        Return A, the scores of all rows, and the class offsets to subtract from a target score.
        """
        source_weights = prior.prior_ratio[self.labels]
        for factor in ANNEALING_FACTORS:
            coefficients, scores = self.solve_with_mmd(
                pseudo_labels, estimate_mu(pseudo_labels), factor * weight, source_weights
            )
            target = scores[len(self.labels) :]
            factors = prior.compute_sinkhorn_factors(Softmax(_INVERSE_TEMPERATURE)(target))
            offsets = -factors.log() / _INVERSE_TEMPERATURE
            pseudo_labels = (target - offsets).argmax(1)
        return coefficients, scores, offsets

    def build_scoring_layers(self, coefficients: Tensor) -> list[Layer]:
        """Return the layers that map a unit row to its class scores under `coefficients`."""
        weights = coefficients if self.basis is None else self.basis @ coefficients
        return [self.kernel, Project(weights.contiguous())]

    def _solve_columns(self, columns: Tensor) -> tuple[Tensor, Tensor]:
        """Return the coefficients and the scores of all rows for the right-hand side `columns`."""
        if self.basis is not None:
            columns = multiply_without_grad(columns.T, self.design).T
        coefficients = torch.linalg.lu_solve(*self.lu_factors, columns)
        return coefficients, multiply_without_grad(self.design, coefficients)


@dataclass(frozen=True)
class AlignmentSolver:
    """The iteration over pseudo-labels. `AlignmentClassifier` documents the hyperparameters."""

    neighbours: int = 10
    mmd_weight: float = 10.0  # lambda
    graph_weight: float = 1.0  # rho
    ridge: float = 0.1  # eta
    rounds: int = 10
    exact_rows: int = 10_000
    rank: int = 2048

    def __call__(
        self,
        rows: Tensor,
        labels: Tensor,
        class_count: int,
        initial_labels: Tensor | None,
        estimate_mu: Callable[[Tensor], float],
    ) -> list[Layer]:
        """Return layers from a unit row to probabilities. The source is `rows[: len(labels)]`.

        `initial_labels` are the target's first pseudo-labels, or None for those of 1-NN. If it has
        several rows, the solver starts from each and keeps the solution with the lowest objective.
        `estimate_mu` maps the current pseudo-labels to mu.
        """
        source, target = rows.tensor_split([len(labels)])
        if initial_labels is None:
            initial_labels = predict_nearest_labels(source, labels, target, class_count)
        system = self.factorise_system(rows, labels, class_count)
        return self.iterate_labels(system, initial_labels, estimate_mu)

    def factorise_system(self, rows: Tensor, labels: Tensor, class_count: int) -> AlignmentSystem:
        """Build the part of the problem that does not depend on the pseudo-labels."""
        penalty = sparse.csr_array((len(rows), len(rows)), dtype=np.float32)
        if self.graph_weight:
            penalty = self.graph_weight * build_laplacian(rows, self.neighbours)
        rank = None if len(rows) <= self.exact_rows else self.rank
        return AlignmentSystem(rows, labels, class_count, penalty, self.ridge, rank)

    def iterate_labels(
        self,
        system: AlignmentSystem,
        initial_labels: Tensor,
        estimate_mu: Callable[[Tensor], float],
        prior: TargetPriorEstimate | None = None,
    ) -> list[Layer]:
        """Solve `system` from each row of `initial_labels`, and return the best one's layers.

        With a `prior`, the rounds are those of `AlignmentSystem.solve_balanced`.
        """
        solutions = []
        layers: list[Layer]
        for labels in torch.atleast_2d(initial_labels):
            if prior:
                coefficients, scores, offsets = system.solve_balanced(
                    labels, estimate_mu, self.mmd_weight, prior
                )
                layers = [*system.build_scoring_layers(coefficients), Rescale(offsets)]
            else:
                coefficients, scores = self._solve_until_stable(system, labels, estimate_mu)
                layers = system.build_scoring_layers(coefficients)
            solutions.append((len(system.labels) - float((system.targets * scores).sum()), layers))
        threshold = (1 + _TIE_TOLERANCE) * min(objective for objective, _ in solutions)
        # `max` returns the first solution whose objective is within the threshold.
        _, layers = max(solutions, key=lambda solution: solution[0] <= threshold)
        return [*layers, Softmax(_INVERSE_TEMPERATURE)]

    def _solve_until_stable(
        self, system: AlignmentSystem, pseudo_labels: Tensor, estimate_mu: Callable[[Tensor], float]
    ) -> tuple[Tensor, Tensor]:
        for _ in range(self.rounds):
            mu = estimate_mu(pseudo_labels)
            coefficients, scores = system.solve_with_mmd(pseudo_labels, mu, self.mmd_weight)
            previous, pseudo_labels = pseudo_labels, scores[len(system.labels) :].argmax(1)
            if pseudo_labels.equal(previous):
                break
        return coefficients, scores

    def estimate_float_count(self, row_count: int) -> int:
        """Return the peak number of floats that the solver allocates for `row_count` rows."""
        is_exact = row_count <= self.exact_rows
        return 3 * row_count**2 if is_exact else (row_count + 8 * self.rank) * self.rank


def _multiply_sparse(matrix: sparse.csr_array, rows: Tensor) -> Tensor:
    arrays = matrix.indices.astype(np.int64), matrix.indptr[:-1].astype(np.int64), matrix.data
    indices, offsets, values = (torch.from_numpy(array).to(rows.device) for array in arrays)
    return embedding_bag(indices, rows, offsets, mode="sum", per_sample_weights=values.float())


def _compute_inverse_cholesky(kernel: Tensor) -> Tensor:
    identity = torch.eye(len(kernel), dtype=torch.float64, device=kernel.device)
    root = torch.linalg.cholesky(kernel + 1e-3 * identity, upper=True)
    return torch.linalg.solve_triangular(root, identity, upper=True).float().contiguous()
