"""DDC: linear MMD on the bottleneck."""

from torch import Tensor

from transferable.settings import Weight
from transferable.training.loop import CACHED_FEATURES_NOTE, Batch, Losses, TrainedMethod


class DDC(TrainedMethod):
    """Deep domain confusion.

    It minimises::

        cross-entropy + weight ||mean source h - mean target h||^2

    Parameters
    ----------
    weight : float, default=0.02
        Weight of the squared distance between the domain means.

    References
    ----------
    Tzeng, Hoffman, Zhang, Saenko, Darrell, "Deep domain confusion", arXiv:1412.3474.
    """

    title = "DDC"
    note = CACHED_FEATURES_NOTE

    weight: Weight = 0.02

    def losses(self, batch: Batch) -> Losses:
        hidden, logits = self.forward(batch.inputs)
        source_loss = batch.source_loss(logits)
        return {"source": source_loss, "mmd": self.weight * compute_linear_mmd(hidden)}


def compute_linear_mmd(joined: Tensor) -> Tensor:
    """Compute the squared distance between the means of the two halves of `joined`."""
    source, target = joined.chunk(2)
    return (source.mean(0) - target.mean(0)).square().sum()
