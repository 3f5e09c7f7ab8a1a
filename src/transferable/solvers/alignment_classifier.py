"""The base estimator of ARTL, MEDA, MDA, GSM and SSD, which wraps the alignment solver."""

from dataclasses import fields

from transferable.model.estimator import Problem
from transferable.model.layers import Layer, UnitRows
from transferable.model.predictor import Predictor
from transferable.settings import Count, Fraction, Positive, Weight
from transferable.solvers.alignment import AlignmentSolver
from transferable.solvers.closed_form import ClosedForm, standardise_mixed_units
from transferable.solvers.discrepancy import create_mu_estimator


class AlignmentClassifier(ClosedForm):
    """Kernel ridge classifier with an MMD penalty and a graph penalty.

    Parameters
    ----------
    neighbours : int, default=10
        Number of neighbours of each row in the graph.
    mmd_weight : float, default=10.0
        Weight lambda of the MMD penalty.
    graph_weight : float, default=1.0
        Weight rho of the graph Laplacian penalty. At 0, no graph is built.
    ridge : float, default=0.1
        Weight eta of the ridge penalty.
    rounds : int, default=10
        Maximum number of pseudo-label updates.
    mu : float or None, default=None
        Weight of the conditional MMD, from 0 to 1. The marginal MMD has weight 1 - mu. If None,
        it is estimated in each round from proxy A-distances.
    exact_rows : int, default=10000
        Maximum number of rows, of both domains together, for which the kernel is exact.
    rank : int, default=2048
        Rank of the Nystrom approximation of the kernel above `exact_rows` rows.
    """

    neighbours: Count = AlignmentSolver.neighbours
    mmd_weight: Weight = AlignmentSolver.mmd_weight
    graph_weight: Weight = AlignmentSolver.graph_weight
    ridge: Positive = AlignmentSolver.ridge
    rounds: Count = AlignmentSolver.rounds
    mu: Fraction | None = None
    exact_rows: Count = AlignmentSolver.exact_rows
    rank: Count = AlignmentSolver.rank

    def fit_feature_map(self, problem: Problem) -> list[Layer]:
        """Return the layers that map both domains of `problem` before the alignment."""
        return []

    @standardise_mixed_units
    def learn(self, problem: Problem) -> Predictor:
        solver = AlignmentSolver(*(getattr(self, field.name) for field in fields(AlignmentSolver)))
        self.check_memory_limit(problem, 2, solver.estimate_float_count(problem.row_count))
        layers: list[Layer] = [*self.fit_feature_map(problem), UnitRows()]
        rows, labels = problem.concatenate_domains(layers), problem.labels
        estimate_mu = create_mu_estimator(self.mu, rows, labels)
        head = solver(rows, labels, problem.classes, None, estimate_mu)
        return Predictor(layers, head, problem.device)
