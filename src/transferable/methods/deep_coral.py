"""Deep CORAL: covariance alignment of the logits."""

from transferable.settings import Weight
from transferable.training.loop import CACHED_FEATURES_NOTE, Batch, Losses, TrainedMethod
from transferable.training.losses import compute_covariance_loss


class DeepCORAL(TrainedMethod):
    """Deep correlation alignment.

    It minimises::

        cross-entropy + weight ||Cs - Ct||^2 / (4 n_classes^2)

    Here Cs and Ct are the covariance matrices of the source and target logits.

    Parameters
    ----------
    weight : float, default=1.0
        Weight of the covariance loss.

    References
    ----------
    Sun, Saenko, "Deep CORAL: correlation alignment for deep domain adaptation", ECCV workshops
    2016.
    """

    title = "Deep CORAL"
    note = CACHED_FEATURES_NOTE

    weight: Weight = 1.0

    def losses(self, batch: Batch) -> Losses:
        _, logits = self.forward(batch.inputs)
        source_loss = batch.source_loss(logits)
        return {"source": source_loss, "covariance": self.weight * compute_covariance_loss(logits)}
