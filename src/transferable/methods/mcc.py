"""MCC: minimisation of class confusion on the target."""

from torch import Tensor
from torch.nn.functional import cross_entropy

from transferable.settings import Positive, Weight
from transferable.training.loop import CACHED_FEATURES_NOTE, Batch, Losses, TrainedMethod
from transferable.training.losses import compute_entropy_weights
from transferable.training.reference import ReferenceRecipe


class MCC(TrainedMethod):
    """Minimum class confusion.

    It minimises::

        cross-entropy + weight confusion

    Here confusion is the off-diagonal fraction of the entropy-weighted class correlation matrix of
    the target's predictions.

    Parameters
    ----------
    weight : float, default=1.0
        Weight of the class confusion.
    temperature : float, default=2.5
        Softmax temperature of the target logits in the class confusion.

    References
    ----------
    Jin, Wang, Long, Wang, "Minimum class confusion for versatile domain adaptation", ECCV 2020.
    """

    title = "MCC"
    note = CACHED_FEATURES_NOTE
    reference_recipe = ReferenceRecipe(rate_decay=10)

    weight: Weight = 1.0
    temperature: Positive = 2.5

    def losses(self, batch: Batch) -> Losses:
        source, target = batch.split(self.forward(batch.inputs)[1])
        return {
            "source": cross_entropy(source, batch.labels),
            "confusion": self.weight * compute_class_confusion(target / self.temperature),
        }


def compute_class_confusion(logits: Tensor) -> Tensor:
    """Compute the mean off-diagonal mass of the row-normalised class correlation of `logits`."""
    probabilities = logits.softmax(1)
    confusion = (probabilities.T * compute_entropy_weights(logits)) @ probabilities
    return 1 - (confusion.diagonal() / (confusion.sum(1) + 1e-12)).mean()
