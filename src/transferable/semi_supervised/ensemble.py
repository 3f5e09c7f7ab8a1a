"""Learning from a few labelled target rows, on top of any fitted method.

1. Weight the fitted classifiers by their errors on those rows. Their average is the prior.
2. Fit several inexpensive learners to the labels (learners.py).
3. Average the classifiers and the learners, weighting each learner by its leave-one-out error.

See docs/labels.md.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from transferable.domains import Matrix
from transferable.model.layers import Joined, LastColumns, Layer, build_weighted_sum
from transferable.model.loaders import apply_layers_in_blocks
from transferable.model.predictor import Predictor
from transferable.runtime.compute.determinism import use_deterministic_cuda
from transferable.semi_supervised import learners
from transferable.semi_supervised.sampling import DomainSample

CREATED_METHODS = ("source_only", "forest")  # utils/code_hash.py adds these to the cache key.
BASELINE_METHODS = CREATED_METHODS  # Unadapted candidates, which the labels may favour.
# The sum of squared errors that divides a member's weight by e: two errors at confidence 1.
TEMPERATURE = 4.0
# The method has prior weight 1. That of every other member rises linearly to 1 at this label count,
# so that a few labels change the predictions little.
FULL_WEIGHT_LABEL_COUNT = 50
MIN_WEIGHT = 0.01  # Members below this fraction of the largest weight are dropped.
MAX_LABELS = 1024  # Further labels are used only by the ridge regressions, whose cost is linear.


@dataclass(frozen=True)
class SupervisedEnsemble:
    """The ensemble's `predictor`, and the `weights` of its members, which sum to 1.

    `held_out_probabilities` are its leave-one-out predictions for the labelled rows `inputs`, whose
    class indices are `labels`.
    """

    predictor: Predictor
    weights: dict[str, float]
    inputs: Matrix
    labels: np.ndarray
    held_out_probabilities: np.ndarray


def get_candidate_predictors(name: str, model: Any) -> dict[str, Predictor]:
    """Return the predictor of the fitted `model` as `name`, followed by those of its members."""
    members = getattr(model, "members_", {})
    return {name: model.predictor_} | {f"{name}: {key}": members[key] for key in members}


@use_deterministic_cuda()
def fit_with_target_labels(
    sample: DomainSample, candidates: Mapping[str, Predictor], rows: np.ndarray, labels: np.ndarray
) -> SupervisedEnsemble:
    """Combine `candidates` with learners fitted to the class indices `labels`.

    `rows` are the indices of the labelled rows in `sample.target`. The first candidate has the
    largest prior weight.
    """
    # Sort before shuffling, so that the result does not depend on the order of `rows`.
    order = np.argsort(rows)[np.random.default_rng(0).permutation(len(rows))]
    device, all_inputs = sample.device, sample.target[rows[order]]
    label_tensor = torch.as_tensor(labels[order], device=device).long()
    all_targets = one_hot(label_tensor, sample.class_count).float()
    inputs, targets = all_inputs[:MAX_LABELS], all_targets[:MAX_LABELS]
    log_prior_weight = np.log(min(1.0, len(rows) / FULL_WEIGHT_LABEL_COUNT))

    def compute_log_weight(probabilities: Tensor) -> float:
        squared_error = float((probabilities - targets).square().sum())
        return float(log_prior_weight - squared_error / TEMPERATURE)

    outputs = {n: apply_layers_in_blocks(inputs, p.layers, device) for n, p in candidates.items()}
    log_weights = {name: compute_log_weight(output) for name, output in outputs.items()}
    log_weights[next(iter(candidates))] -= log_prior_weight
    weights = _normalise_log_weights(log_weights)
    prior = build_weighted_sum([(weights[name], candidates[name].layers) for name in weights])
    # The prior dominates the prediction time, so the "kernel" learner reuses its output.
    with_prior = Joined([sample.matched.layers, [prior]])
    fitted = {
        "regression": learners.fit_ridge(sample.pooled, all_inputs, all_targets),
        "matched regression": learners.fit_ridge(sample.matched, all_inputs, all_targets),
        "neighbours": learners.fit_label_propagation(sample, prior, inputs, targets),
        "kernel": learners.fit_gaussian_process(sample, with_prior, inputs, targets),
    }
    for name, learner in fitted.items():
        outputs[name] = learner.leave_one_out_probabilities[:MAX_LABELS]
        log_weights[name] = compute_log_weight(outputs[name])
    weights = _normalise_log_weights(log_weights)
    prior_weight = sum(weights.get(name, 0) for name in candidates)
    kernel_term = weights.get("kernel", 0), fitted.pop("kernel").layers
    head = build_weighted_sum([(prior_weight, [LastColumns(sample.class_count)]), kernel_term])
    terms = [(weights[name], fitted[name].layers) for name in fitted if name in weights]
    layers: list[Layer] = [build_weighted_sum([(1, [with_prior, head]), *terms])]
    held_out = torch.stack([weights[name] * outputs[name] for name in weights]).sum(0).cpu().numpy()
    predictor = Predictor([], layers, device)
    return SupervisedEnsemble(predictor, weights, inputs, labels[order][:MAX_LABELS], held_out)


def _normalise_log_weights(log_weights: dict[str, float]) -> dict[str, float]:
    """Apply a softmax to `log_weights`, dropping members below `MIN_WEIGHT` of the largest."""
    maximum = max(log_weights.values())
    weights = {name: float(np.exp(value - maximum)) for name, value in log_weights.items()}
    weights = {name: weight for name, weight in weights.items() if weight >= MIN_WEIGHT}
    return {name: weight / sum(weights.values()) for name, weight in weights.items()}
