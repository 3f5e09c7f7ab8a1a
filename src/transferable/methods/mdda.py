"""An approximation of MDDA: covariance alignment and MMD on two layers."""

from torch.nn.functional import cross_entropy

from transferable.settings import Weight
from transferable.training.loop import CACHED_FEATURES_NOTE, Batch, Losses, TrainedMethod
from transferable.training.losses import (
    compute_covariance_loss,
    compute_entropy,
    compute_multi_kernel_mmd,
)

_DISCREPANCIES = {"covariance": compute_covariance_loss, "mmd": compute_multi_kernel_mmd}


class MDDA(TrainedMethod):
    """An approximation of minimum discrepancy deep adaptation.

    It minimises, with both discrepancies summed over h and z::

        cross-entropy + weight (Deep CORAL's loss + MMD) + entropy H(target p)

    The layers, the kernel and the weights are this project's choices.

    Parameters
    ----------
    weight : float, default=1.0
        Weight of both discrepancies.
    entropy : float, default=0.1
        Weight of the mean target entropy.

    References
    ----------
    Rahman, Fookes, Baktashmotlagh, Sridharan, "On minimum discrepancy estimation for deep domain
    adaptation", arXiv:1901.00282.
    """

    title = "MDDA (approximation)"
    note = f"our choice of layers and weights; {CACHED_FEATURES_NOTE}"

    weight: Weight = 1.0
    entropy: Weight = 0.1

    def losses(self, batch: Batch) -> Losses:
        hidden, logits = self.forward(batch.inputs)
        source, target = batch.split(logits)
        losses = {"source": cross_entropy(source, batch.labels)}
        for name, compute_loss in _DISCREPANCIES.items():
            losses[name] = self.weight * (compute_loss(hidden) + compute_loss(logits))
        return losses | {"entropy": self.entropy * compute_entropy(target).mean()}
