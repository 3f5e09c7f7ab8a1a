"""The reference recipe for training a whole backbone, which the deep baselines' papers share.

Its values are those of Jiang et al., "Transferability in deep learning: a survey", 2022. Schedules
are fractions of a phase, so that they also fit a shorter run.
"""

from dataclasses import dataclass
from typing import Literal

from torch import nn

from transferable.training.networks import MixedPrecisionLinear, UniformDropout

HIDDEN_WIDTH = 1024  # Of a discriminator, and of MCD's classifiers.
MOMENTUM = 0.9


@dataclass(frozen=True)
class ReferenceRecipe:
    """The part of the recipe that differs between methods and is not one of their settings."""

    rate_decay: float = 20.0  # The rate is multiplied by (1 + rate_decay progress) ** -0.75.
    ramp_speed: float = 10.0  # `Batch.ramp` is tanh(ramp_speed progress).
    bottleneck: Literal["batch_norm", "dropout", "none"] = "batch_norm"
    backbone_rate: float = 0.1  # Relative to that of the new layers.
    backbone_momentum: float = MOMENTUM

    def build_bottleneck(self, input_width: int, width: int) -> nn.Sequential:
        if self.bottleneck == "none":
            return nn.Sequential()
        linear = MixedPrecisionLinear(input_width, width)
        if self.bottleneck == "dropout":
            return nn.Sequential(linear, nn.ReLU(), UniformDropout(0.5))
        return nn.Sequential(linear, nn.BatchNorm1d(width), nn.ReLU())


def build_reference_head(input_width: int, output_width: int, dropout: float = 0) -> nn.Sequential:
    """Build two hidden layers of `HIDDEN_WIDTH` units with batch norm, and an output layer."""
    layers = nn.Sequential()
    for width in input_width, HIDDEN_WIDTH:
        if dropout:
            layers.append(UniformDropout(dropout))
        linear = MixedPrecisionLinear(width, HIDDEN_WIDTH)
        layers.extend([linear, nn.BatchNorm1d(HIDDEN_WIDTH), nn.ReLU()])
    return layers.append(MixedPrecisionLinear(HIDDEN_WIDTH, output_width))
