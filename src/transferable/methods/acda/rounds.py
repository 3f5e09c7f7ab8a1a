"""Sharing of training rounds between fits that differ only in later stages, as ablations do."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from transferable.model.estimator import Problem
from transferable.runtime.compute.device import seed_rng
from transferable.runtime.stage_cache import Arrays, get_or_compute
from transferable.training.loop import TrainedMethod

RoundCache = dict[tuple, Any]  # Results of training rounds, by the parameters they depend on.
# The hyperparameters that affect neither the input features nor the alignment's linear system.
_SWITCHES = (
    *("transfer", "correlation", "alignment", "centring"),
    *("beta", "threshold", "class_fraction"),
)


class CachedRoundsMethod(TrainedMethod):
    """Base class of `ACDA`, which stores its intermediate results in a `RoundCache`."""

    def _set_round_cache(self, rounds: RoundCache) -> None:
        self._rounds = rounds

    def _train_round(self, problem: Problem, key: tuple) -> None:
        """Train one round, or restore it from the round cache or the stage cache under `key`."""
        trainer, networks = self._trainer, self._trainer.networks

        def train_round() -> Arrays:
            self.train(self.update, self.steps, self.learning_rate)
            records = [(step, names, x.tolist()) for step, names, x in trainer.loss_records]
            summary = json.dumps([int(torch.randint(2**31, ())), records]).encode()
            weights = {name: x.cpu().numpy().copy() for name, x in networks.state_dict().items()}
            return weights | {"summary": np.frombuffer(summary, np.uint8)}

        if key not in self._rounds:
            tensors = problem.source.rows, problem.labels, torch.get_rng_state()
            inputs = [
                type(self).__name__,
                key,
                self._l1_ratio,
                self.n_features_in_,
                [x.cpu().numpy() for x in tensors],
            ]
            modules = [__name__, type(self).__module__]
            self._rounds[key] = get_or_compute(modules, inputs, train_round)
        weights = dict(self._rounds[key])
        seed, records = json.loads(weights.pop("summary").tobytes())
        networks.load_state_dict({name: torch.from_numpy(x) for name, x in weights.items()})
        trainer.loss_records = [(step, names, torch.tensor(x)) for step, names, x in records]
        trainer.step_count = records[-1][0]
        torch.manual_seed(seed)

    def _compute_once[T](self, name: str, compute: Callable[[Problem], T], problem: Problem) -> T:
        """Return `compute(problem)`, shared by the fits that differ only in `_SWITCHES`.

        `compute` has its own random stream, so that later draws do not depend on a cache hit.
        """
        if (key := (name, *self._make_round_key(*_SWITCHES))) not in self._rounds:
            with seed_rng(self.random_state, problem.device):
                self._rounds[key] = compute(problem)
        return self._rounds[key]

    def _make_round_key(self, *ignored: str) -> tuple:
        """Return the hyperparameters other than `ignored`, as a key of the round cache."""
        return tuple(item for item in self.get_params().items() if item[0] not in ignored)
