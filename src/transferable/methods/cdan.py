"""CDAN: domain-adversarial training conditioned on the predictions."""

import torch
from torch import Tensor, nn

from transferable.model.estimator import Problem
from transferable.settings import Count, Weight
from transferable.training.loop import CACHED_FEATURES_NOTE, Batch, Losses, TrainedMethod
from transferable.training.losses import (
    compute_domain_loss,
    compute_entropy_weights,
    reverse_gradient,
)
from transferable.training.networks import MixedPrecisionLinear, OuterProductLinear
from transferable.training.reference import HIDDEN_WIDTH, ReferenceRecipe, build_reference_head

_PROJECTION_WIDTH = 1024


class CDAN(TrainedMethod):
    """Conditional domain-adversarial network.

    A discriminator on the outer product of p and h minimises the domain loss. Through gradient
    reversal, the encoder minimises::

        cross-entropy - weight ramp domain loss

    Parameters
    ----------
    weight : float, default=2.0
        Final strength of the gradient reversal.
    randomised : bool, default=False
        Whether to replace the outer product with ``(h Rh) * (p Rp) / sqrt(1024)``, for fixed random
        projections Rh and Rp.
    entropy_weighted : bool, default=False
        Whether to weight each row by ``1 + exp(-H(p))`` in the domain loss (CDAN+E).
    discriminator_width : int, default=64
        Number of units in the discriminator's hidden layer.

    References
    ----------
    Long, Cao, Wang, Jordan, "Conditional adversarial domain adaptation", NeurIPS 2018.
    """

    title = "CDAN"
    note = CACHED_FEATURES_NOTE
    reference_recipe = ReferenceRecipe()

    weight: Weight = 2.0
    randomised: bool = False
    entropy_weighted: bool = False
    discriminator_width: Count = 64

    def build(self, problem: Problem) -> None:
        super().build(problem)
        input_width = _PROJECTION_WIDTH if self.randomised else self.width * problem.classes
        width = HIDDEN_WIDTH if self.recipe else self.discriminator_width
        self.joint_layer = OuterProductLinear(input_width, width)
        if self.recipe:  # `joint_layer` replaces the head's first layer.
            self.discriminator = build_reference_head(1, 1)[1:]
        else:
            self.discriminator = nn.Sequential(nn.ReLU(), MixedPrecisionLinear(width, 1))
        self.hidden_projection = torch.randn(self.width, _PROJECTION_WIDTH).to(problem.device)
        self.class_projection = torch.randn(problem.classes, _PROJECTION_WIDTH).to(problem.device)

    def losses(self, batch: Batch) -> Losses:
        hidden, logits = self.forward(batch.inputs)
        hidden = reverse_gradient(hidden, self.weight * batch.ramp)
        domain_logits = self.compute_domain_logits(hidden, logits.detach().softmax(1))
        weights = None
        if self.entropy_weighted:
            weights = torch.cat(list(map(compute_entropy_weights, batch.split(logits))))[:, None]
        source_loss = batch.source_loss(logits)
        return {"source": source_loss, "domain": compute_domain_loss(domain_logits, weights)}

    def compute_domain_logits(self, hidden: Tensor, probabilities: Tensor) -> Tensor:
        """Apply the discriminator to `hidden`, conditioned on `probabilities`."""
        if self.randomised:
            projected = probabilities @ self.class_projection / _PROJECTION_WIDTH**0.5
            outputs = self.joint_layer((hidden @ self.hidden_projection) * projected)
        else:
            outputs = self.joint_layer.apply_to_factors(probabilities, hidden)
        return self.discriminator(outputs)
