"""TADA: domain-adversarial training with local and global attention."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from transferable.model.estimator import Problem
from transferable.settings import Weight
from transferable.training.loop import Batch, Losses, TrainedMethod
from transferable.training.losses import compute_domain_loss, compute_entropy, reverse_gradient
from transferable.training.networks import build_mlp

_LOCAL_WIDTH = 64


class TADA(TrainedMethod):
    """Transferable attention for domain adaptation.

    With d the output of a discriminator, it minimises::

        cross-entropy + entropy mean((1 + H(d)) H(p)) + global domain loss + local domain loss

    The domain losses reach the encoder through gradient reversal. Local attention gives each region
    of the backbone's last feature map a discriminator, and scales the region by ``2 - H(d)``. It
    needs `Images`; on features only the global terms apply.

    Parameters
    ----------
    weight : float, default=1.0
        Final strength of the gradient reversal.
    entropy : float, default=0.1
        Weight of the attentive entropy.

    References
    ----------
    Wang, Li, Ye, Long, Wang, "Transferable attention for domain adaptation", AAAI 2019.
    """

    title = "TADA"
    note = "global only: local attention needs a backbone's maps, which cached features lack"

    weight: Weight = 1.0
    entropy: Weight = 0.1

    def build(self, problem: Problem) -> None:
        super().build(problem)
        self.discriminator = build_mlp(self.width, self.width, 1)
        if len(self.source.shape) > 2:
            self.extractor = LocalAttention(self.extractor)

    def losses(self, batch: Batch) -> Losses:
        strength, pooled, losses = self.weight * batch.ramp, batch.inputs, {}
        if isinstance(self.extractor, LocalAttention):
            pooled, local_logits = self.extractor.apply_attention(pooled, strength)
            losses["local domain"] = compute_domain_loss(local_logits)
        hidden = self.bottleneck(pooled)
        logits = self.classifier(hidden)
        domain_logits = self.discriminator(reverse_gradient(hidden, strength))
        return losses | {
            "source": batch.source_loss(logits),
            "domain": compute_domain_loss(domain_logits),
            "attentive entropy": self.entropy * compute_attentive_entropy(logits, domain_logits),
        }


def compute_domain_entropy(logits: Tensor) -> Tensor:
    """Compute the binary entropy of each of the domain `logits`, without gradients."""
    return compute_entropy(pad(logits.detach().reshape(-1, 1), (0, 1))).view(logits.shape)


def compute_attentive_entropy(logits: Tensor, domain_logits: Tensor) -> Tensor:
    """Compute the mean entropy of `logits`, weighted by 1 + the entropy of `domain_logits`."""
    return ((1 + compute_domain_entropy(domain_logits).flatten()) * compute_entropy(logits)).mean()


class LocalAttention(nn.Module):
    """A backbone whose spatial regions are weighted by their discriminators' confidence."""

    def __init__(self, backbone: Any):
        super().__init__()
        self.backbone, regions = backbone, backbone.region_count
        # Each group of the convolutions is the discriminator of one region.
        self.discriminators = nn.Sequential(
            nn.Conv1d(regions * backbone.channel_count, regions * _LOCAL_WIDTH, 1, groups=regions),
            nn.ReLU(),
            nn.Conv1d(regions * _LOCAL_WIDTH, regions, 1, groups=regions),
        )

    def forward(self, inputs: Tensor) -> Tensor:
        return self.apply_attention(inputs, 0.0)[0]

    def apply_attention(self, inputs: Tensor, strength: Tensor | float) -> tuple[Tensor, Tensor]:
        """Return the pooled features and the domain logit of each region of `inputs`.

        `strength` scales the reversed gradient.
        """
        axis = self.backbone.channel_axis
        regions = self.backbone.compute_feature_maps(inputs).movedim(axis, -1)
        flattened = reverse_gradient(regions, strength).reshape(len(inputs), -1, 1)
        logits = self.discriminators(flattened)
        attention = 2 - compute_domain_entropy(logits).view(*regions.shape[:-1], 1)
        return self.backbone.pool_features(torch.movedim(regions * attention, -1, axis)), logits
