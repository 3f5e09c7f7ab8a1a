"""Small seeded data sets, and estimators with few training steps."""

from typing import NamedTuple

import numpy as np

import transferable
from transferable.methods.registry import get_method_class
from transferable.training.loop import TrainedMethod

METHODS = transferable.method_names()
TRAINED = [name for name in METHODS if issubclass(get_method_class(name), TrainedMethod)]
BASELINES = [
    name for name in TRAINED if name not in ("source_only", "target_supervised", "tat", "acda")
]


class Shift(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    target: np.ndarray
    target_labels: np.ndarray

    def compute_accuracy(self, model):
        return 100 * model.fit(self.X, self.y, X_target=self.target).score(
            self.target, self.target_labels
        )


def make_shifted_blobs(rows=60, columns=40, classes=3, shift=1.0, noise=0.5, seed=0):
    """Generate Gaussian classes, with the target shifted towards class 0 by a noisy distance."""
    rng = np.random.default_rng(seed)
    centres = 3 * np.linalg.qr(rng.normal(size=(columns, classes)))[0].T
    y, target_labels = (rng.permutation(rows) % classes for _ in range(2))
    X, target = (centres[c] + noise * rng.normal(size=(rows, columns)) for c in (y, target_labels))
    distances = shift * (1 + 0.2 * rng.normal(size=(rows, 1)))
    target += distances * (centres[0] + 3 * rng.normal(size=columns) / columns**0.5)
    return Shift(X.astype(np.float32), y, target.astype(np.float32), target_labels)


def make_fast_estimator(name, steps=4, **settings):
    overrides = {"steps": steps} if "steps" in get_method_class(name).validate_params({}) else {}
    return transferable.create(name, **overrides | settings)
