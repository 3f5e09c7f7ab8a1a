"""ADDA: source training, then adversarial training of a target encoder."""

from copy import deepcopy
from functools import partial

import torch
from torch import nn
from torch.nn.functional import cross_entropy

from transferable.model.estimator import Problem
from transferable.settings import Weight
from transferable.training.loop import CACHED_FEATURES_NOTE, Batch, Losses, TrainedMethod
from transferable.training.losses import (
    compute_binary_cross_entropy,
    compute_domain_loss,
    reverse_gradient,
)
from transferable.training.reference import ReferenceRecipe


class ADDA(TrainedMethod):
    """Adversarial discriminative domain adaptation.

    Each of two phases has half of `steps`. In the second, a frozen copy of the encoder encodes the
    source. The losses are::

        phase 1, encoder and classifier: cross-entropy
        phase 2, discriminator D:        domain loss
        phase 2, encoder:                -log D(target h)

    Parameters
    ----------
    weight : float, default=0.03
        Learning rate of the second phase, as a multiple of `learning_rate`. That phase has no
        classification loss, so a high rate degrades the classifier.

    References
    ----------
    Tzeng, Hoffman, Saenko, Darrell, "Adversarial discriminative domain adaptation", CVPR 2017.
    """

    title = "ADDA"
    note = CACHED_FEATURES_NOTE
    reference_recipe = ReferenceRecipe(rate_decay=6)

    weight: Weight = 0.03

    def build(self, problem: Problem) -> None:
        super().build(problem)
        self.discriminator = self._build_discriminator()

    def run(self, problem: Problem) -> None:
        steps = max(1, self.steps // 2)
        first_steps = max(1, self.steps * 3 // 23) if self.recipe else steps
        steps = max(1, self.steps - first_steps) if self.recipe else steps
        self.train(self.update, first_steps, self.learning_rate)
        update = partial(self.update_target_encoder, deepcopy(self.encoder))
        self.train(update, steps, self.weight * self.learning_rate)

    def losses(self, batch: Batch) -> Losses:
        return {"source": cross_entropy(self.forward(batch.source)[1], batch.labels)}

    def update_target_encoder(self, source_encoder: nn.Module, batch: Batch) -> Losses:
        """Run one adversarial step on `batch`, whose source rows `source_encoder` encodes."""
        with torch.no_grad():
            source = source_encoder(batch.source)
        hidden = torch.cat([source, self.encoder(batch.target)])
        if self.recipe:  # It reverses the gradient, instead of inverting the labels.
            logits = self.discriminator(reverse_gradient(hidden, 2 * batch.ramp))
            return self.descend({"domain": compute_domain_loss(logits)})
        logits = self.discriminator(hidden)
        domain = {"domain": compute_domain_loss(logits)}
        confusion = {"confusion": compute_binary_cross_entropy(batch.split(logits).target, True)}
        self.descend_apart((domain, [self.discriminator]), (confusion, [self.encoder]))
        return domain | confusion
