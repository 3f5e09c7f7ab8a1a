"""The rule that turns probabilities into a label, and accepts or rejects it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from transferable.errors import InputError
from transferable.inputs.matching import match_names
from transferable.utils.formatting import format_list


@dataclass(frozen=True)
class DecisionRule:
    """The options that act after training. The field names are keys of model.json.

    Attributes
    ----------
    class_weights : dict of str to float
        The cost of missing a row of each class, if it is not 1.
    min_accuracy : float or None
        The requested accuracy of the accepted rows. If None, rows are not accepted or rejected.
    threshold : float or None
        The lowest accepted confidence. None if the check labels could not show `min_accuracy`.
    """

    class_weights: dict[str, float] = field(default_factory=dict)
    min_accuracy: float | None = None
    threshold: float | None = None

    @property
    def min_confidence(self) -> float:
        return math.inf if self.threshold is None else self.threshold

    def get_weights(self, classes: list[str]) -> np.ndarray:
        return np.array([self.class_weights.get(name, 1.0) for name in classes])

    def with_options(
        self, class_weight: Mapping[Any, Any] | None, min_accuracy: float | None, classes: list[str]
    ) -> DecisionRule:
        """Return a rule without a threshold, in which the options that are set replace these."""
        return DecisionRule(
            _parse_class_weights(class_weight or self.class_weights, classes),
            float(min_accuracy) if min_accuracy else self.min_accuracy,
        )


def check_min_accuracy(min_accuracy: Any) -> None:
    if min_accuracy is not None and not (
        isinstance(min_accuracy, Real) and 0 < float(min_accuracy) < 1
    ):
        raise InputError(
            f"--min-accuracy is {min_accuracy!r}. Pass a fraction between 0 and 1, such as 0.95."
        )


def _parse_class_weights(class_weight: Mapping[Any, Any], classes: list[str]) -> dict[str, float]:
    """Match the keys of `class_weight` to `classes`, and validate its values."""
    if not isinstance(class_weight, Mapping):
        raise InputError(f"class_weight is {class_weight!r}. Pass a mapping such as {{'yes': 10}}.")
    weights: dict[str, float] = {}
    for key, value in class_weight.items():
        if (name := match_names([str(key)], classes).get(str(key))) is None:
            raise InputError(f"--class-weight names {key!r}, not one of {format_list(classes)}.")
        if name in weights:
            raise InputError(f"--class-weight names the class {name!r} twice. Remove one.")
        try:
            weights[name] = float(value)
        except TypeError, ValueError:
            weights[name] = math.nan
        if not 0 < weights[name] < 1e30:
            raise InputError(f"--class-weight {key}={value} needs a positive number, such as 10.")
    return weights
