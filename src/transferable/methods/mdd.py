"""MDD: adversarial training against an auxiliary classifier's margin disparity."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from transferable.model.estimator import Problem
from transferable.settings import Positive, Weight
from transferable.training.loop import CACHED_FEATURES_NOTE, Batch, Losses, TrainedMethod
from transferable.training.losses import reverse_gradient
from transferable.training.networks import build_mlp


class MDD(TrainedMethod):
    """Margin disparity discrepancy.

    An auxiliary classifier learns to agree with the main one on the source, and to disagree on the
    target. With q its probability of the main classifier's class, it minimises::

        disparity = -margin mean log q(source) - mean log(1 - q(target))

    Through gradient reversal, the encoder minimises ``cross-entropy - weight ramp disparity``.

    Parameters
    ----------
    weight : float, default=0.1
        Final strength of the gradient reversal.
    margin : float, default=4.0
        Weight of the source's term (gamma).

    References
    ----------
    Zhang, Liu, Long, Jordan, "Bridging theory and algorithm for domain adaptation", ICML 2019.
    """

    title = "MDD"
    note = CACHED_FEATURES_NOTE

    weight: Weight = 0.1
    margin: Positive = 4.0

    def build(self, problem: Problem) -> None:
        super().build(problem)
        self.adversary = build_mlp(self.width, self.width, problem.classes)

    def losses(self, batch: Batch) -> Losses:
        hidden, logits = self.forward(batch.inputs)
        auxiliary = self.adversary(reverse_gradient(hidden, self.weight * batch.ramp))
        disparity = compute_disparity(auxiliary, logits.argmax(1), self.margin)
        return {"source": batch.source_loss(logits), "disparity": disparity}


def compute_disparity(joined_logits: Tensor, joined_labels: Tensor, margin: float) -> Tensor:
    """Compute the auxiliary classifier's loss against the main one's `joined_labels`."""
    (source, target), labels = joined_logits.chunk(2), joined_labels.chunk(2)
    is_predicted = labels[1][:, None] == torch.arange(target.shape[1], device=target.device)
    log_complements = target.masked_fill(is_predicted, -1e9).logsumexp(1) - target.logsumexp(1)
    return margin * cross_entropy(source, labels[0]) - log_complements.mean()
