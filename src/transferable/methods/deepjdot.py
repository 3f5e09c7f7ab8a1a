"""DeepJDOT: optimal transport between the joint distributions of features and labels."""

from typing import ClassVar

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from transferable.settings import Weight
from transferable.training.loop import CACHED_FEATURES_NOTE, Batch, Losses, TrainedMethod
from transferable.training.losses import compute_squared_distances


class DeepJDOT(TrainedMethod):
    """Deep joint distribution optimal transport.

    Each step matches the source rows i to the target rows j at the lowest mean cost, and then
    minimises::

        cross-entropy + weight ramp mean cost
        cost(i, j) = feature_weight ||h_i - h_j||^2 + cross-entropy(y_i, p_j)

    Parameters
    ----------
    weight : float, default=0.02
        Final weight of the transport cost.
    feature_weight : float, default=0.05
        Weight of the squared distance, relative to that of the label loss.

    References
    ----------
    Damodaran, Kellenberger, Flamary, Tuia, Courty, "DeepJDOT", ECCV 2018.
    """

    title = "DeepJDOT"
    note = CACHED_FEATURES_NOTE
    replayable: ClassVar[bool] = False  # The assignment is solved on the CPU.

    weight: Weight = 0.02
    feature_weight: Weight = 0.05

    def losses(self, batch: Batch) -> Losses:
        (hidden, logits), size = self.forward(batch.inputs), len(batch.labels)
        distances = compute_squared_distances(hidden @ hidden.T)[:size, size:]
        labels = torch.zeros_like(logits[:size]).scatter_(1, batch.labels[:, None], 1)
        costs = self.feature_weight * distances - labels @ logits[size:].log_softmax(1).T
        transport = self.weight * batch.ramp * compute_transport_cost(costs)
        return {"source": batch.source_loss(logits), "transport": transport}


def compute_transport_cost(costs: Tensor) -> Tensor:
    """Compute the optimal transport cost between uniform distributions, for square `costs`."""
    # The optimal plan is then a permutation. SciPy raises on NaN, which `fit` reports itself.
    _, columns = linear_sum_assignment(costs.detach().nan_to_num().cpu().numpy())
    plan = torch.eye(len(costs))[columns].to(costs)
    return (plan * costs).sum() / len(costs)
