"""RTN: a residual source classifier, entropy minimisation and tensor MMD."""

from torch import nn
from torch.nn.functional import cross_entropy

from transferable.model.estimator import Problem
from transferable.settings import Weight
from transferable.training.loop import CACHED_FEATURES_NOTE, Batch, Losses, TrainedMethod
from transferable.training.losses import compute_entropy, compute_mmd, compute_multi_kernel
from transferable.training.networks import build_mlp


class RTN(TrainedMethod):
    """Residual transfer network.

    It minimises::

        cross-entropy(z + residual(z)) + entropy ramp H(target p) + weight MMD(outer(h, z))

    Predictions use z, without the residual.

    Parameters
    ----------
    weight : float, default=1.0
        Weight of the MMD.
    entropy : float, default=0.1
        Final weight of the mean target entropy.

    References
    ----------
    Long, Zhu, Wang, Jordan, "Unsupervised domain adaptation with residual transfer networks", NIPS
    2016.
    """

    title = "RTN"
    note = CACHED_FEATURES_NOTE

    weight: Weight = 1.0
    entropy: Weight = 0.1

    def build(self, problem: Problem) -> None:
        super().build(problem)
        self.residual = build_mlp(problem.classes, problem.classes, problem.classes)
        for parameter in self.residual.parameters():
            nn.init.normal_(parameter, std=0.01)

    def losses(self, batch: Batch) -> Losses:
        hidden, logits = self.forward(batch.inputs)
        source, target = batch.split(logits)
        # The inner product of two outer products is the product of the inner products.
        gram = (hidden @ hidden.T) * (logits @ logits.T)
        return {
            "source": cross_entropy(source + self.residual(source), batch.labels),
            "entropy": self.entropy * batch.ramp * compute_entropy(target).mean(),
            "mmd": self.weight * compute_mmd(compute_multi_kernel(gram)),
        }
