"""The default method: an ensemble on per-domain normalised features, with label-shift estimation.

1. Estimate the target's class prior (solvers/class_prior.py).
2. Remove the drift by centring or ranking the columns per domain (solvers/feature_space.py).
3. Average the probabilities of several classifiers (ensemble_members.py).
4. Unless the input is a table of measurements, self-train on the target (refinement.py).
5. Calibrate the probabilities (calibration.py).

Without a detected shift, the labels are those of the source-only network.
See docs/auto.md.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from transferable.errors import InputError
from transferable.methods.auto import ensemble_members as members
from transferable.methods.auto.calibration import fit_calibration
from transferable.methods.auto.discriminant import compute_discriminant_weight, fit_discriminant
from transferable.methods.auto.refinement import fit_refinement
from transferable.methods.auto.unknown_classes import estimate_unknown_fraction
from transferable.methods.source_only import SourceOnly
from transferable.model.estimator import BaseAdaptationClassifier, Problem
from transferable.model.layers import Layer, Rescale, build_weighted_sum
from transferable.model.loaders import apply_layers_in_blocks
from transferable.model.predictor import Predictor
from transferable.model.scaling import Scaling, choose_scaling
from transferable.settings import BatchSize, Count, Precision
from transferable.solvers.class_prior import TargetPriorEstimate, estimate_target_prior
from transferable.solvers.feature_space import (
    FeatureSpace,
    fit_centring,
    fit_ranks,
    rescale_to_unit_interval,
)
from transferable.solvers.novelty import fit_novelty_detector

Component = Literal[
    "source only",
    "logistic",
    "linear",
    "alignment",
    "rank alignment",
    "trees",
    "class mix",
    "refinement",
    "novelty",
]
# The maximum weight of each unadapted member on a table. A change in a column's distribution is
# often real, and normalising each domain then removes information.
UNADAPTED_TABLE_WEIGHT = 0.5
# That weight falls to 0 over this range of the fraction of labels that centring the target changes,
# because a large drift makes an unadapted classifier confidently wrong.
CHANGED_FRACTION_RANGE = 0.35, 0.6
# On a table, the probabilities are divided by the source prior to this power, because the target's
# prior is uncertain and therefore less extreme on average.
PRIOR_SHRINKAGE = 0.25
# The unnormalised weight of each ensemble member, and the function that fits it.
type MemberFactories = dict[Component, tuple[float, Callable[[], list[Layer]]]]


class Auto(BaseAdaptationClassifier):
    """Ensemble that corrects both drift and label shift, with one configuration for all data.

    It estimates the target's class prior q, normalises each domain separately under q, and
    averages up to six classifiers p_m with weights w_m derived from the data::

        p(c | x) ~ min(1, q_c / s_c)^r * sum_m w_m p_m(c | x)

    s is the source's class prior, and r in [0, 1] is the estimated reliability of the unadapted
    classifier. Unless the input is a table, self-training then refines p. If no shift is
    detected, the labels equal those of `SourceOnly`. `predict_proba` is calibrated without labels.

    Parameters
    ----------
    steps : int, default=1000
        Training steps of the "source only" member.
    batch_size : int, default=64
        Batch size of the "source only" member.
    components : int, default=512
        Inputs with more columns are reduced to this dimension.
    scaling : {"auto", "rows", "columns", "counts", "none"}, default="auto"
        Input scaling. An input with "columns" scaling and no reduction is treated as a table,
        which adds the rank-based members and skips the refinement.
    precision : {"auto", "float32", "bfloat16"}, default="auto"
        The dtype of the large matrix products of the "source only" member.
    without : tuple of str, default=()
        Components to ablate: the members "source only", "logistic", "linear", "alignment",
        "rank alignment" and "trees", the prior estimation "class mix", "refinement", or
        "novelty", which lowers the confidence of rows that resemble no class.

    Attributes
    ----------
    members_ : dict of str to Predictor
        The fitted ensemble members. "source only" is included even if its weight is 0.
    weights_ : dict of str to float
        The weight of each member in the average, before the refinement. They sum to 1.
    calibrated_predictor_ : Predictor
        The layers of `predict_proba`. Those of `predictor_` give the same labels, uncalibrated.
    unknown_fraction_ : float
        The fraction of the target that resembles no source class, and gets a low confidence.
        It is 0 for a table, and if such rows are too few to detect.

    References
    ----------
    Zhang, Davison, "Modified distribution alignment for domain adaptation with pre-trained
    Inception ResNet", 2019.

    Geurts, Ernst, Wehenkel, "Extremely randomized trees", Machine Learning 2006.

    Zhou, Bousquet, Lal, Weston, Schoelkopf, "Learning with local and global consistency",
    NeurIPS 2003.

    Examples
    --------
    >>> import numpy as np
    >>> from transferable import Auto
    >>> y = np.arange(200) % 2
    >>> X = np.random.default_rng(0).normal(10 * y[:, None], size=(200, 4))
    >>> Auto(steps=100).fit(X, y, X_target=X + 20).score(X + 20, y)
    1.0
    """

    title = "Auto"

    steps: Count = 1000
    batch_size: BatchSize = 64
    components: Count = 512
    scaling: Scaling = "auto"
    precision: Precision = "auto"
    without: tuple[Component, ...] = ()

    def learn(self, problem: Problem) -> Predictor:
        """Fit the ensemble to `problem`, and set `members_` and `weights_`."""
        baseline, probabilities, centred_probabilities = self._fit_source_only(problem)
        self._baseline = baseline
        scaling = choose_scaling(problem) if self.scaling == "auto" else self.scaling
        is_reduced = problem.source.shape[1] > self.components
        self.components_ = self.components if is_reduced else None
        is_table = scaling == "columns" and not is_reduced
        space = FeatureSpace.from_reduction(problem, scaling, self.components)
        self._novelty = fit_novelty_detector(space)
        if not space.detect_shift() and "source only" not in self.without:
            self._fit_ensemble({"source only": (1, lambda: baseline)}, problem.device)
            self._calibrate_classifier(
                problem, space.project_to_sphere(), baseline, baseline, is_table
            )
            return self.members_["source only"]

        prior = estimate_target_prior(space, probabilities, centred_probabilities, is_reduced)
        if "class mix" in self.without:
            prior = TargetPriorEstimate(prior.source_prior, prior.source_prior)
        domains, reliability = problem.source_domains, prior.source_model_reliability
        pooled, space = space, space.normalise_per_domain(fit_centring, domains, prior.target_prior)
        space = space.project_to_sphere()
        agreement = space.estimate_neighbour_label_agreement()

        # The graph-based alignment needs neighbours of the same class, and the linear model does
        # not. The unadapted network gains weight with its estimated reliability.
        factories: MemberFactories = {
            "source only": ((1 + reliability) / 3, lambda: baseline),
            "linear": (1 - agreement, partial(members.fit_ridge, space, prior)),
            "alignment": (2 * agreement, partial(members.fit_alignment, space, prior)),
        }
        factors = prior_factors = prior.clipped_prior_ratio**reliability
        if is_table:
            ranks = FeatureSpace.from_problem(problem)
            ranks = ranks.normalise_per_domain(fit_ranks, domains, prior.target_prior)
            sphere = ranks.project_to_sphere()
            factories["linear"] = 1, partial(members.fit_ridge, sphere, prior)
            factories["rank alignment"] = agreement, partial(members.fit_alignment, sphere, prior)
            factories["trees"] = 1 / 2, partial(members.fit_trees, ranks, prior)
            changed = (probabilities.argmax(1) != centred_probabilities.argmax(1)).float().mean()
            drift = rescale_to_unit_interval(changed, *CHANGED_FRACTION_RANGE)
            weight = UNADAPTED_TABLE_WEIGHT * (1 - agreement) * (1 - drift)
            factories["source only"] = weight + 2 * reliability / 3, lambda: baseline
            factories["logistic"] = weight, partial(members.fit_logistic, pooled)
            factors = factors / prior.source_prior**PRIOR_SHRINKAGE
        ensemble = self._fit_ensemble(factories, problem.device)
        layers: list[Layer] = [ensemble, Rescale(factor=factors)]

        if not is_table and reliability < 1 and "refinement" not in self.without:
            probabilities = apply_layers_in_blocks(problem.target, layers, problem.device)
            if weight := compute_discriminant_weight(problem.classes) * (1 - reliability):
                discriminant = fit_discriminant(space, probabilities)
                probabilities = probabilities.lerp(
                    apply_layers_in_blocks(problem.target, discriminant, problem.device), weight
                )
                layers = [build_weighted_sum([(1 - weight, layers), (weight, discriminant)])]
            layers = fit_refinement(space, layers, probabilities, prior, agreement)
        votes: list[Layer] = [ensemble, Rescale(factor=prior_factors)]
        self._calibrate_classifier(problem, space, layers, votes, is_table)
        return Predictor([], layers, problem.device)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict calibrated class probabilities, whose largest is that of `predict`'s label.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_rows, n_features)
            Rows of the target domain. The columns of a DataFrame are matched by name.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The probabilities, in the order of `classes_`.
        """
        rows = self._validate_predict_input(X)
        self._guard.check_predict_proba(rows.shape[0])
        return self.calibrated_predictor_.predict_proba(rows)

    def score_samples(self, X: Any) -> np.ndarray:
        """Score how much each row resembles a source class. The lowest rows may be of none.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_rows, n_features)
            Rows of the target domain.

        Returns
        -------
        ndarray of shape (n_rows,)
            The largest cosine to a class prototype, smoothed over the target's neighbours.
        """
        rows = self._validate_predict_input(X)
        return Predictor(self._novelty.layers, [], self.predictor_.device).transform(rows)[:, 0]

    def _calibrate_classifier(
        self,
        problem: Problem,
        space: FeatureSpace,
        classifier: list[Layer],
        ensemble: list[Layer],
        is_table: bool,
    ) -> None:
        self.unknown_fraction_ = 0.0
        if not is_table and "novelty" not in self.without:
            self.unknown_fraction_ = estimate_unknown_fraction(
                problem, self._novelty, classifier, self._baseline
            )
        novelty = self._novelty if self.unknown_fraction_ else None
        layer = fit_calibration(problem, space, classifier, ensemble, novelty)
        self.calibrated_predictor_ = Predictor([], [layer], problem.device)

    def _fit_ensemble(self, factories: MemberFactories, device: torch.device) -> Layer:
        """Fit the members that `without` does not exclude, and return their weighted average."""
        weights = {name: factories[name][0] for name in factories if name not in self.without}
        if not (total := sum(weights.values())):
            raise InputError(
                f"without={list(self.without)} excludes every ensemble member that has a non-zero "
                "weight for this input. Remove at least one of "
                f"{[name for name in factories if factories[name][0]]} from `without`."
            )
        # Callers compare against "source only", so it is stored even with a weight of 0.
        names = [name for name, weight in weights.items() if weight or name == "source only"]
        self.weights_ = {name: weights[name] / total for name in names}
        self.members_ = {name: Predictor([], factories[name][1](), device) for name in names}
        terms = [(self.weights_[name], self.members_[name].head) for name in names if weights[name]]
        return build_weighted_sum(terms)

    def _fit_source_only(self, problem: Problem) -> tuple[list[Layer], Tensor, Tensor]:
        """Return the network's layers, and its target probabilities before and after centring."""
        params = self.get_params()
        del params["components"], params["without"]
        model = SourceOnly(**params).fit(problem.source, problem.labels.cpu().numpy())
        self.precision_ = model.precision_
        layers, device = model.predictor_.layers, problem.device
        network = layers[len(model.scale) :]
        source_mean = apply_layers_in_blocks(problem.source, model.scale, device).mean(0)
        target = apply_layers_in_blocks(problem.target, model.scale, device)
        centring = Rescale(target.mean(0) - source_mean)
        centred = apply_layers_in_blocks(target, [centring, *network], device)
        return layers, apply_layers_in_blocks(target, network, device), centred
