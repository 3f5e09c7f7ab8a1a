"""DAN: multi-kernel MMD on the bottleneck."""

import torch

from transferable.settings import Weight
from transferable.training.loop import CACHED_FEATURES_NOTE, Batch, Losses, TrainedMethod
from transferable.training.losses import compute_multi_kernel_mmd
from transferable.training.reference import ReferenceRecipe


class DAN(TrainedMethod):
    """Deep adaptation network.

    It minimises::

        cross-entropy + weight MMD(h)

    The MMD is taken under a sum of five Gaussian kernels.

    Parameters
    ----------
    weight : float, default=1.0
        Weight of the maximum mean discrepancy (MMD).

    References
    ----------
    Long, Cao, Wang, Jordan, "Learning transferable features with deep adaptation networks", ICML
    2015.
    """

    title = "DAN"
    note = CACHED_FEATURES_NOTE
    reference_recipe = ReferenceRecipe(rate_decay=3, bottleneck="dropout")

    weight: Weight = 1.0

    def losses(self, batch: Batch) -> Losses:
        if self.recipe:  # Each domain has its own batch norm statistics.
            outputs = zip(self.forward(batch.source), self.forward(batch.target), strict=True)
            hidden, logits = map(torch.cat, outputs)
        else:
            hidden, logits = self.forward(batch.inputs)
        source_loss = batch.source_loss(logits)
        return {"source": source_loss, "mmd": self.weight * compute_multi_kernel_mmd(hidden)}
