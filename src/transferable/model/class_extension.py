"""Extension of a classifier to classes that its source lacks."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from transferable.model.layers import Layer, Project, apply_layers
from transferable.model.predictor import Predictor


@dataclass
class GatedMixture:
    """A layer that adds the probabilities of `gate` to those of `classifier`, scaled to the rest.

    Unless `is_calibrated`, the whole rest is compared with the gate's probabilities, so that the
    gate selects the same rows however confident `classifier` is.
    """

    classifier: list[Layer]
    gate: list[Layer]
    is_calibrated: bool

    def __call__(self, rows: Tensor) -> Tensor:
        gated = apply_layers(self.gate, rows)
        rest = (1 - gated.sum(1, keepdim=True)).clamp(min=0)
        norm = 1 if self.is_calibrated else torch.inf
        return normalize(gated + rest * normalize(apply_layers(self.classifier, rows), norm), p=1)


def map_classes(predictor: Predictor, names: Sequence[str | None], classes: list[str]) -> Predictor:
    """Move the output columns of `predictor`, called `names`, to their indices in `classes`.

    A column named None is dropped, and a class outside `names` has probability 0.
    """
    if list(names) == classes:
        return predictor
    indices = torch.tensor([len(classes) if n is None else classes.index(n) for n in names])
    matrix = one_hot(indices, len(classes) + 1)[:, :-1].float().to(predictor.device)
    return Predictor([], [*predictor.layers, Project(matrix)], predictor.device)


def add_gates(predictor: Predictor, gates: Sequence[Predictor], is_calibrated: bool) -> Predictor:
    """Mix `predictor` with `gates`, which have the same columns. The first gate has priority."""
    for gate in reversed(gates):
        layer = GatedMixture(predictor.layers, gate.layers, is_calibrated)
        predictor = Predictor([], [layer], predictor.device)
    return predictor
