"""JAN: MMD between the joint distributions of features and predictions."""

import torch
from torch import Tensor

from transferable.settings import Weight
from transferable.training.loop import CACHED_FEATURES_NOTE, Batch, Losses, TrainedMethod
from transferable.training.losses import (
    compute_mmd,
    compute_multi_kernel,
    compute_squared_distances,
)
from transferable.training.reference import ReferenceRecipe


class JAN(TrainedMethod):
    """Joint adaptation network.

    It minimises::

        cross-entropy + weight ramp MMD

    The MMD is taken under the product of a kernel on h and a kernel on p.

    Parameters
    ----------
    weight : float, default=1.0
        Final weight of the joint MMD.

    References
    ----------
    Long, Zhu, Wang, Jordan, "Deep transfer learning with joint adaptation networks", ICML 2017.
    """

    title = "JAN"
    note = CACHED_FEATURES_NOTE
    reference_recipe = ReferenceRecipe(rate_decay=3, ramp_speed=5, bottleneck="dropout")

    weight: Weight = 1.0

    def losses(self, batch: Batch) -> Losses:
        hidden, logits = self.forward(batch.inputs)
        source_loss, mmd = batch.source_loss(logits), compute_joint_mmd(hidden, logits.softmax(1))
        return {"source": source_loss, "joint mmd": self.weight * batch.ramp * mmd}


def compute_joint_mmd(hidden: Tensor, probabilities: Tensor) -> Tensor:
    """Compute the MMD under the product of kernels on `hidden` and on `probabilities`."""
    prediction_kernel = torch.exp(
        compute_squared_distances(probabilities @ probabilities.T) / -1.68
    )
    return compute_mmd(compute_multi_kernel(hidden @ hidden.T) * prediction_kernel)
