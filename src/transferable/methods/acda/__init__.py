"""ACDA: two rounds of adversarial training, followed by distribution alignment."""

import math
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch
from sklearn.base import clone
from torch import Tensor
from torch.nn.functional import pad

from transferable.domains import Matrix
from transferable.methods.acda.rounds import CachedRoundsMethod, RoundCache
from transferable.model.estimator import Problem
from transferable.model.layers import Layer, Project, Rescale, Softmax, UnitRows, apply_layers
from transferable.model.loaders import (
    MAX_DENSE_CELLS,
    FeatureLoader,
    apply_layers_in_blocks,
    apply_layers_to_domains,
)
from transferable.model.predictor import Predictor
from transferable.model.scaling import MIN_FEATURES_FOR_ROW_SCALING, choose_scaling, fit_scaling
from transferable.settings import BatchSize, Count, Dropout, Fraction, Positive, Weight
from transferable.solvers import neighbours
from transferable.solvers.alignment import AlignmentSolver, AlignmentSystem
from transferable.solvers.class_prior import TargetPriorEstimate, estimate_target_prior
from transferable.solvers.discrepancy import create_mu_estimator
from transferable.solvers.feature_space import INVERSE_TEMPERATURE, FeatureSpace
from transferable.solvers.selective_labelling import select_confident_rows
from transferable.training.features import MAX_AFFORDABLE_COLUMNS, InputFeatures, fit_input_features
from transferable.training.loop import Batch, Losses
from transferable.training.losses import compute_domain_loss, reverse_gradient
from transferable.training.networks import MixedPrecisionLinear, build_hidden_layers, build_mlp

_NETWORK_ATTRIBUTES = "first_round_", "precision_", "components_", "history_"


class ACDA(CachedRoundsMethod):
    """Adversarial continuous learning in unsupervised domain adaptation.

    It works on features, in three stages. The numbers are those of the paper's equations::

        round 1: alpha cross-entropy (2) + (1 - alpha) correlation loss (5) + beta domain loss (3)
        round 2: the same, with confident target rows added to the source (6)
        then:    distribution alignment in closed form, initialised with pseudo-labels (9)

    docs/acda.md lists the choices that the paper leaves open.

    Parameters
    ----------
    transfer : bool, default=True
        Whether to run round 2 (the paper's T).
    correlation : bool, default=True
        Whether to use the correlation loss (C).
    alignment : bool, default=True
        Whether to run the distribution alignment (DA).
    steps : int, default=1000
        Number of training steps in each round.
    batch_size : int, default=32
        Number of rows from each domain in a step.
    learning_rate : float, default=2e-3
        Initial learning rate of each round.
    weight_decay : float, default=5e-4
        L2 penalty.
    width : int, default=512
        Width of the encoder's first layer. The next two have a quarter and an eighth of it.
    dropout : float, default=0.25
        Dropout probability in the encoder.
    alpha : float, default=0.5
        Weight of the cross-entropy. The correlation loss has ``1 - alpha``.
    beta : float, default=0.2
        Weight of the domain loss.
    neighbours : int, default=3
        Number of nearest neighbours that vote in the correlation loss (K).
    threshold : float, default=0.9999
        Minimum probability of a confident pseudo-label.
    class_fraction : float or None, default=0.5
        Round 2 selects the same fraction of each predicted class, by confidence: this one, or that
        of all rows above `threshold` if it is larger. None selects those rows, as in the paper,
        which can cover few classes and skew the class prior.
    centring : bool, default=True
        Whether the network's input is centred on each domain's own mean.
    start : {"best", "network"}, default="best"
        Initial target labels of the alignment. "network" uses the network's. "best" runs from the
        nearest source rows' labels with and without the confident pseudo-labels, and keeps the
        lower objective.
    balance : bool, default=True
        Whether the alignment anneals its MMD weight, and moves the proportions of its pseudo-labels
        towards an estimate of the target's class prior.
    mu : float or None, default=0.5
        Weight of the class-conditional MMD relative to the marginal MMD. None estimates it in each
        iteration.
    mmd_weight : float, default=10
        Weight of the MMD in the alignment (lambda).
    graph_weight : float, default=1
        Weight of the graph Laplacian in the alignment (rho).
    graph_neighbours : int, default=5
        Number of neighbours of each row in that graph.
    graph_odds : float, default=10.0
        The graph is used only if the odds that a source row's nearest neighbour has its class are
        at least this multiple of the odds for a random row.
    ridge : float, default=0.1
        Ridge penalty of the alignment (eta).

    Attributes
    ----------
    first_round_ : ndarray of shape (n_target_rows, n_classes)
        Target probabilities after round 1.

    References
    ----------
    Zhang, Davison, "Adversarial continuous learning in unsupervised domain adaptation", ICPR
    workshops 2020.
    """

    title = "ACDA"
    takes_images: ClassVar[bool] = False

    transfer: bool = True
    correlation: bool = True
    alignment: bool = True
    batch_size: BatchSize = 32
    learning_rate: Positive = 2e-3
    weight_decay: Weight = 5e-4
    width: Count = 512
    dropout: Dropout = 0.25
    alpha: Fraction = 0.5
    beta: Weight = 0.2
    neighbours: Count = 3
    threshold: Fraction = 0.9999
    class_fraction: Fraction | None = 0.5
    centring: bool = True
    start: Literal["best", "network"] = "best"
    balance: bool = True
    mu: Fraction | None = 0.5
    mmd_weight: Weight = AlignmentSolver.mmd_weight
    graph_weight: Weight = AlignmentSolver.graph_weight
    graph_neighbours: Count = 5
    graph_odds: Weight = 10.0
    ridge: Positive = AlignmentSolver.ridge

    def fit(self, X: Any, y: Any, *, rounds: RoundCache | None = None, **target: Any) -> Self:
        """Fit the network and the alignment.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            Source rows.
        y : array-like of shape (n_rows,)
            Source labels.
        rounds : dict, optional
            Cache of training rounds. Fits on the same data that share it train each round once.
        **target
            `X_target` or `sample_domain`, as for every method.

        Returns
        -------
        ACDA
            The fitted estimator.
        """
        self._set_round_cache({} if rounds is None else rounds)
        try:
            return super().fit(X, y, **target)
        finally:
            del self._rounds

    def build(self, problem: Problem) -> None:
        widths = self.width, max(2, self.width // 4), max(2, self.width // 8)
        self.bottleneck = build_hidden_layers(self.extractor.width, *widths, dropout=self.dropout)
        self.classifier = MixedPrecisionLinear(widths[-1], problem.classes)
        self.discriminator = build_mlp(widths[-1], widths[-1], 1)

    def learn(self, problem: Problem) -> Predictor:
        self.first_round_: np.ndarray
        key = self._make_round_key("alignment")
        if key not in self._rounds:
            network = self.train_network(problem)
            self._rounds[key] = network, {name: getattr(self, name) for name in _NETWORK_ATTRIBUTES}
        network, attributes = self._rounds[key]
        self.__dict__.update(attributes)
        return self.align_distributions(problem, network) if self.alignment else network

    def align_distributions(self, problem: Problem, network: Predictor) -> Predictor:
        """Solve equation 9, starting from the pseudo-labels of `network`."""
        torch.manual_seed(self.random_state or 0)
        mapping, rows, solver, system = self._compute_once("system", self._build_system, problem)
        logits = apply_layers_in_blocks(problem.target, network.layers[:-1], problem.device)
        confidence, initial = compute_probabilities(logits).max(1)
        labels = problem.labels
        if self.start == "best":
            # Confident pseudo-labels can be wrong too, so the objective selects between two starts.
            source, target = rows.tensor_split([len(labels)])
            nearest = neighbours.predict_nearest_labels(source, labels, target, problem.classes)
            initial = torch.stack([initial.where(confidence >= self.threshold, nearest), nearest])
        prior = estimate_prior(system, rows, bool(self.components_)) if self.balance else None
        estimate_mu = create_mu_estimator(self.mu, rows, labels)
        head = solver.iterate_labels(system, initial, estimate_mu, prior)
        return Predictor(mapping, head, problem.device)

    def _build_system(
        self, problem: Problem
    ) -> tuple[list[Layer], Tensor, AlignmentSolver, AlignmentSystem]:
        """Return the alignment's input layers, their output, its solver and its linear system."""
        mapping: list[Layer]
        is_wide = self.components_ and self.n_features_in_ > MAX_AFFORDABLE_COLUMNS
        if is_wide and problem.row_count * self.n_features_in_ > MAX_DENSE_CELLS:
            scale, loaders, _ = self._compute_once("features", self._load_features, problem)
            mapping = [*scale, UnitRows()]
            rows = apply_layers_to_domains(loaders, [UnitRows()], problem.device)
        else:
            scaling = choose_scaling(problem) if self.scaling == "auto" else self.scaling
            # Deep features align best unscaled, but counts and mixed units need scaling.
            mapping = [] if scaling == "rows" else fit_scaling(scaling, problem)
            mapping += [*build_constant_column(problem.source, mapping, problem.device), UnitRows()]
            rows = problem.concatenate_domains(mapping)
        labels = problem.labels
        # If neighbours often differ in class, as in text, graph smoothing merges the classes.
        odds_ratio = neighbours.compute_neighbour_odds_ratio(rows[: len(labels)], labels)
        graph_weight = self.graph_weight if odds_ratio >= self.graph_odds else 0
        solver = AlignmentSolver(self.graph_neighbours, self.mmd_weight, graph_weight, self.ridge)
        return mapping, rows, solver, solver.factorise_system(rows, labels, problem.classes)

    def train_network(self, problem: Problem) -> Predictor:
        """Train both rounds on `problem`."""
        features = self._compute_once("features", self._load_features, problem)
        scale, loaders, self._l1_ratio = features
        rows = apply_layers_to_domains(loaders, [], problem.device)
        source, target = rows.tensor_split([len(problem.labels)])
        if self.centring:
            scale = [*scale, Rescale(target.mean(0))]
            for domain in source, target:
                domain -= domain.mean(0)
        loader = FeatureLoader(rows)  # Shared indices let the source sampler draw target rows.
        network = super().learn(replace(problem, source=loader, target=loader))
        return Predictor(scale + network.representation, network.head, problem.device)

    def _load_features(self, problem: Problem) -> InputFeatures:
        return fit_input_features(problem, self.scaling, self.components)

    def run(self, problem: Problem) -> None:
        source_count, rows = len(problem.labels), problem.source.rows
        source_indices, target_indices = torch.arange(len(rows)).tensor_split([source_count])
        self._reset_samplers(source_indices, target_indices)
        self.labels = pad(problem.labels, (0, len(target_indices)))
        self.votes, self.neighbour_indices = torch.zeros_like(self.labels), []
        layers = build_constant_column(rows, [], self.device)
        for domain in rows.tensor_split([source_count]) if self.correlation else ():
            features = apply_layers(layers, domain)
            _, indices = neighbours.find_nearest_neighbours(features, self.neighbours)
            self.neighbour_indices.append(indices)

        key = self._make_round_key("alignment", "transfer", "threshold", "class_fraction")
        self._train_round(problem, key)
        probabilities = compute_probabilities(self.compute_logits()[source_count:])
        self.first_round_ = probabilities.cpu().numpy()
        if self.transfer:
            _, self.labels[source_count:] = probabilities.max(1)
            confident_indices = target_indices[self.select_target_rows(probabilities).cpu()]
            self._reset_samplers(torch.cat([source_indices, confident_indices]), target_indices)
            # Thresholds that select the same rows share the round.
            self._train_round(problem, (*key, ("confident", *confident_indices.tolist())))

    def select_target_rows(self, probabilities: Tensor) -> Tensor:
        """Return a mask of the rows whose `probabilities` give a confident pseudo-label."""
        confidence, pseudo_labels = probabilities.max(1)
        is_confident = confidence >= self.threshold
        if self.class_fraction is None:
            return is_confident
        fraction = max(self.class_fraction, float(is_confident.float().mean()))
        return select_confident_rows(confidence, pseudo_labels, fraction)

    def compute_logits(self) -> Tensor:
        """Compute the logits of all source rows followed by all target rows."""
        return self.evaluate(self.source, self.encoder, self.classifier)

    def draw(self, steps: int) -> tuple[Tensor, Tensor]:
        if self.neighbour_indices:
            predictions = self.compute_logits().argmax(1).split([*map(len, self.neighbour_indices)])
            pairs = zip(predictions, self.neighbour_indices, strict=True)
            votes = [neighbours.compute_majority_vote(*pair, self.classes) for pair in pairs]
            self.votes.copy_(torch.cat(votes))
        return super().draw(steps)

    def losses(self, batch: Batch) -> Losses:
        hidden, logits = self.forward(batch.inputs)
        domain_logits = self.discriminator(reverse_gradient(hidden, batch.ramp))
        losses = {
            "source": self.alpha * batch.source_loss(logits),
            "domain": self.beta * 2 * compute_domain_loss(domain_logits),
        }
        if self.correlation:
            votes = self.votes[torch.cat([batch.source_rows, batch.target_rows])]
            weight = (1 - self.alpha) * batch.ramp
            losses["correlation"] = weight * compute_correlation_loss(logits, votes)
        return losses


def fit_variants(
    base: ACDA, variants: list[dict[str, Any]], X: Any, y: Any, X_target: Any
) -> list[ACDA]:
    """Fit a clone of `base` with each parameter override in `variants`, sharing equal rounds."""
    rounds: RoundCache = {}
    models = [clone(base).set_params(**variant) for variant in variants]
    return [model.fit(X, y, X_target=X_target, rounds=rounds) for model in models]


def estimate_prior(system: AlignmentSystem, rows: Tensor, is_reduced: bool) -> TargetPriorEstimate:
    """Estimate the target's class prior from the solution of `system` without its MMD term."""
    source, target = system.base_scores.tensor_split([len(system.labels)])
    scores = target, target - target.mean(0) + source.mean(0)
    plain, centred = map(Softmax(INVERSE_TEMPERATURE), scores)
    return estimate_target_prior(FeatureSpace(rows, system.labels, []), plain, centred, is_reduced)


def compute_probabilities(logits: Tensor) -> Tensor:
    """Compute a float64 softmax that stays below 1. float32 rounds values above 0.99999997 to 1."""
    return logits.double().softmax(1).clamp_(max=math.nextafter(1, 0))


def build_constant_column(
    rows: Matrix | Tensor, scaling: list[Layer], device: torch.device
) -> list[Layer]:
    """Build a layer that appends the mean row norm, so that cosines depend on norms too.

    The norm is measured after `scaling`. Return no layer if `rows` has many features.
    """
    width = rows.shape[1]
    if width >= MIN_FEATURES_FOR_ROW_SCALING:
        return []
    mean_norm = apply_layers_in_blocks(rows, scaling, device).norm(dim=1).mean()
    return [Project(torch.eye(width, width + 1, device=device), pad(mean_norm[None], (width, 0)))]


def compute_correlation_loss(logits: Tensor, votes: Tensor) -> Tensor:
    """Compute the mean Euclidean distance from each prediction to its neighbours' one-hot vote."""
    one_hot = torch.zeros_like(logits).scatter_(1, votes[:, None], 1)
    return torch.linalg.vector_norm(logits.softmax(1) - one_hot, dim=1).mean()
