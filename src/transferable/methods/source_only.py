"""The baseline without adaptation."""

from torch.nn.functional import cross_entropy

from transferable.training.loop import Batch, Losses, TrainedMethod
from transferable.training.reference import ReferenceRecipe


class SourceOnly(TrainedMethod):
    """A network trained on the source alone.

    It has the architecture and the step count of the other trained baselines, and `fit` does not
    need `X_target`. It minimises::

        cross-entropy on the source

    References
    ----------
    Kingma, Ba, "Adam: a method for stochastic optimization", ICLR 2015.
    """

    title = "Source only"
    uses_target = False
    reference_recipe = ReferenceRecipe(rate_decay=0.75, bottleneck="none")

    def losses(self, batch: Batch) -> Losses:
        _, logits = self.forward(batch.source)
        return {"source": cross_entropy(logits, batch.labels)}
