"""VADA: domain-adversarial training with virtual adversarial training (VAT)."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, kl_div, normalize

from transferable.model.estimator import Problem
from transferable.settings import Positive, Weight
from transferable.training.loop import CACHED_FEATURES_NOTE, Batch, Losses, TrainedMethod
from transferable.training.losses import compute_domain_loss, compute_entropy
from transferable.training.networks import build_mlp


class VADA(TrainedMethod):
    """Virtual adversarial domain adaptation, without the DIRT-T refinement.

    A discriminator minimises the domain loss. With confusion as that loss on inverted domain
    labels, the encoder and the classifier minimise::

        cross-entropy + weight confusion + source_weight VAT(source)
                      + target_weight (VAT(target) + H(target p))

    Parameters
    ----------
    weight : float, default=0.1
        Weight of the domain confusion.
    source_weight : float, default=1.0
        Weight of the VAT loss on the source.
    target_weight : float, default=0.1
        Weight of the VAT loss and the entropy on the target.
    radius : float, default=0.1
        Norm of the VAT perturbation, as a fraction of the batch's mean row norm.

    References
    ----------
    Shu, Bui, Narui, Ermon, "A DIRT-T approach to unsupervised domain adaptation", ICLR 2018.
    """

    title = "VADA"
    note = CACHED_FEATURES_NOTE
    reads_pixels = True

    weight: Weight = 0.1
    source_weight: Weight = 1.0
    target_weight: Weight = 0.1
    radius: Positive = 0.1

    def build(self, problem: Problem) -> None:
        super().build(problem)
        self.discriminator = build_mlp(self.width, self.width, 1)

    def update(self, batch: Batch) -> Losses:
        inputs = batch.inputs
        hidden, logits = self.forward(inputs)
        source, target = batch.split(logits)
        domain_logits = self.discriminator(hidden)
        with self.evaluation_mode():
            vat = batch.split(compute_vat_loss(lambda x: self.forward(x)[1], inputs, self.radius))
        domain = {"domain": compute_domain_loss(domain_logits)}
        losses = {
            "source": cross_entropy(source, batch.labels),
            "confusion": self.weight * compute_domain_loss(-domain_logits),
            "source vat": self.source_weight * vat.source.mean(),
        }
        target_loss = (vat.target + compute_entropy(target)).mean()
        losses["target vat and entropy"] = self.target_weight * target_loss
        networks = [self.encoder, self.classifier]
        self.descend_apart((domain, [self.discriminator]), (losses, networks))
        return losses | domain


def compute_vat_loss(network: Callable[[Tensor], Tensor], inputs: Tensor, radius: float) -> Tensor:
    """Compute KL(p(x) || p(x + r)) for each row x of `inputs` and its adversarial perturbation r.

    `network` returns logits. The norm of r is `radius` times the mean norm of `inputs`.
    """
    norm = radius * torch.linalg.vector_norm(inputs.flatten(1), dim=1).mean()
    with torch.no_grad():
        clean = network(inputs).log_softmax(1)

    def scale_direction(direction: Tensor) -> Tensor:
        return norm * normalize(direction.flatten(1), eps=1e-30).view(inputs.shape)

    def compute_divergence(perturbation: Tensor) -> Tensor:
        perturbed = network(inputs + perturbation).log_softmax(1)
        return kl_div(perturbed, clean, reduction="none", log_target=True).sum(1)

    # The paper's finite difference of 1e-6 is below the rounding error, so use the full norm.
    probe = scale_direction(torch.rand_like(inputs) - 0.5).requires_grad_()
    (direction,) = torch.autograd.grad(compute_divergence(probe).sum(), probe)
    return compute_divergence(scale_direction(direction))
