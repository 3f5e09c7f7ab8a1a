"""DANN: domain-adversarial training with gradient reversal."""

from torch import Tensor

from transferable.model.estimator import Problem
from transferable.settings import Count, Weight
from transferable.training.loop import CACHED_FEATURES_NOTE, Batch, Losses, TrainedMethod
from transferable.training.losses import compute_domain_loss, reverse_gradient
from transferable.training.reference import ReferenceRecipe


class DANN(TrainedMethod):
    """Domain-adversarial neural network.

    A discriminator on h minimises the domain loss. Through gradient reversal, the encoder
    minimises::

        cross-entropy - weight ramp domain loss

    Parameters
    ----------
    weight : float, default=0.2
        Final strength of the gradient reversal.
    discriminator_steps : int, default=1
        Number of discriminator updates per batch. An undertrained discriminator lets the encoder
        raise the domain loss without aligning the domains.

    References
    ----------
    Ganin et al., "Domain-adversarial training of neural networks", JMLR 2016.
    """

    title = "DANN"
    note = CACHED_FEATURES_NOTE
    reference_recipe = ReferenceRecipe()

    weight: Weight = 0.2
    discriminator_steps: Count = 1

    def build(self, problem: Problem) -> None:
        super().build(problem)
        self.discriminator = self._build_discriminator()

    def losses(self, batch: Batch) -> Losses:
        return self.compute_adversarial_losses(batch, *self.forward(batch.inputs))

    def compute_adversarial_losses(self, batch: Batch, hidden: Tensor, logits: Tensor) -> Losses:
        """Compute the loss terms from the networks' outputs for ``batch.inputs``."""
        for _ in range(self.discriminator_steps - 1):
            domain_loss = compute_domain_loss(self.discriminator(hidden.detach()))
            self.descend({"domain": domain_loss}, self.discriminator)
        domain_logits = self.discriminator(reverse_gradient(hidden, self.weight * batch.ramp))
        return {"source": batch.source_loss(logits), "domain": compute_domain_loss(domain_logits)}

    def update_head(self, batch: Batch) -> Losses:
        return self.update(batch)
