"""AFN: adaptation by enlarging the norms of both domains' features."""

import torch
from torch import nn

from transferable.model.estimator import Problem
from transferable.settings import Dropout, Weight
from transferable.training.loop import CACHED_FEATURES_NOTE, Batch, Losses, TrainedMethod
from transferable.training.losses import compute_entropy
from transferable.training.networks import MixedPrecisionLinear, build_hidden_layers


class AFN(TrainedMethod):
    """Stepwise adaptive feature norm (SAFN), with entropy minimisation.

    Each step asks the norm of h to exceed its current value r by 1. It minimises::

        cross-entropy + weight sum over domains of mean (||h|| - r - 1)^2 + entropy mean H(p)

    Parameters
    ----------
    weight : float, default=0.05
        Weight of the norm loss.
    entropy : float, default=0.1
        Weight of the entropy of the target's predictions.
    dropout : float, default=0.5
        Dropout probability in the bottleneck.

    References
    ----------
    Xu, Li, Yang, Lin, "Larger norm more transferable", ICCV 2019.
    """

    title = "AFN"
    note = CACHED_FEATURES_NOTE

    weight: Weight = 0.05
    entropy: Weight = 0.1
    dropout: Dropout = 0.5

    def build(self, problem: Problem) -> None:
        # Without batch norm, the weights would satisfy the norm loss by growing without bound.
        layers = build_hidden_layers(self.extractor.width, self.width, dropout=self.dropout)
        self.bottleneck = layers.insert(1, nn.BatchNorm1d(self.width))
        self.classifier = MixedPrecisionLinear(self.width, problem.classes)

    def losses(self, batch: Batch) -> Losses:
        hidden, logits = self.forward(batch.inputs)
        # This factor makes dropout preserve the expected squared norm, and not the mean.
        norms = torch.linalg.vector_norm(hidden, dim=1) * (1 - self.dropout) ** 0.5
        return {
            "source": batch.source_loss(logits),
            "norm": self.weight * 2 * (norms - norms.detach() - 1).square().mean(),
            "entropy": self.entropy * compute_entropy(batch.split(logits).target).mean(),
        }
