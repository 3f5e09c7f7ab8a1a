"""BNM: batch nuclear-norm maximisation."""

from typing import ClassVar

import torch
from torch.nn.functional import cross_entropy

from transferable.settings import Weight
from transferable.training.loop import CACHED_FEATURES_NOTE, Batch, Losses, TrainedMethod


class BNM(TrainedMethod):
    """Batch nuclear-norm maximisation.

    The nuclear norm of a batch's predictions rises with both their confidence and their diversity.
    It minimises::

        cross-entropy - weight ||p on the target||_* / batch size

    Parameters
    ----------
    weight : float, default=1.0
        Weight of the nuclear norm.

    References
    ----------
    Cui, Wang, Zhuo, Li, Huang, Tian, "Towards discriminability and diversity", CVPR 2020.
    """

    title = "BNM"
    note = CACHED_FEATURES_NOTE
    replayable: ClassVar[bool] = False  # A singular value decomposition synchronises with the GPU.

    weight: Weight = 1.0

    def losses(self, batch: Batch) -> Losses:
        source, target = batch.split(self.forward(batch.inputs)[1])
        # The decomposition raises on NaN, which would hide the error that reports a divergence.
        norm = torch.linalg.matrix_norm(target.softmax(1).nan_to_num(), "nuc")
        return {
            "source": cross_entropy(source, batch.labels),
            "nuclear norm": -self.weight * norm / len(target),
        }
