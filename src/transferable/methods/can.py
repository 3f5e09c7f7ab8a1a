"""CAN: class-aware MMD, with pseudo-labels from clustering."""

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from transferable.model.estimator import Problem
from transferable.model.layers import UnitRows
from transferable.settings import Fraction, Weight
from transferable.solvers.clustering import compute_class_directions, run_spherical_kmeans
from transferable.training.loop import CACHED_FEATURES_NOTE, Batch, Losses, TrainedMethod
from transferable.training.losses import compute_multi_kernel
from transferable.training.sampling import sample_indices_by_class

_ROWS_PER_CLASS = 3


class CAN(TrainedMethod):
    """Contrastive adaptation network.

    It minimises, with the MMD taken across domains on both h and p::

        cross-entropy + weight ramp (intra-class MMD - inter-class MMD)

    Pseudo-labels come from spherical k-means, initialised at the source's class centroids and
    repeated every 50 steps. About half of each batch consists of three rows per domain from each of
    several sampled classes.

    Parameters
    ----------
    weight : float, default=0.1
        Weight of the contrastive discrepancy.
    radius : float, default=1.0
        A target row gets no pseudo-label if ``(1 - cosine) / 2`` to its centroid exceeds this.

    References
    ----------
    Kang, Jiang, Yang, Hauptmann, "Contrastive adaptation network for unsupervised domain
    adaptation", CVPR 2019.
    """

    title = "CAN"
    note = CACHED_FEATURES_NOTE

    weight: Weight = 0.1
    radius: Fraction = 1.0

    def run(self, problem: Problem) -> None:
        self.rows_per_class = min(_ROWS_PER_CLASS, self.batch_size)
        self.classes_per_batch = max(1, self.batch_size // (2 * self.rows_per_class))
        self.has_classes = torch.zeros((), device=self.device)
        self.train(self.update, self.steps, self.learning_rate)

    def draw(self, steps: int) -> tuple[Tensor, Tensor]:
        indices, pseudo_labels = super().draw(steps), self.cluster_target()
        counts = pseudo_labels.bincount(minlength=self.classes)[: self.classes]
        eligible = counts >= self.rows_per_class
        self.has_classes.fill_(float(eligible.any()))
        if eligible.any():
            replacement = int(eligible.sum()) < self.classes_per_batch
            weights = eligible.float().expand(steps, -1)
            classes = torch.multinomial(weights, self.classes_per_batch, replacement)
            classes = classes.repeat_interleave(self.rows_per_class, 1)
            for batches, labels in zip(indices, (self.labels.cpu(), pseudo_labels), strict=True):
                batches[:, -classes.shape[1] :] = sample_indices_by_class(labels, classes)
        return indices

    def cluster_target(self) -> Tensor:
        """Return the pseudo-label of each target row, or `classes` for a row beyond `radius`."""
        source = self.evaluate(self.source, self.encoder, UnitRows())
        target = self.evaluate(self.target, self.encoder, UnitRows())
        means = compute_class_directions(source, self.labels, self.classes)
        centres = run_spherical_kmeans(target, means, max_iterations=20)
        _, matched = linear_sum_assignment((means @ centres.T).cpu(), maximize=True)
        cosines, labels = (target @ centres[matched].T).max(1)
        return labels.where((1 - cosines) / 2 <= self.radius, self.classes).cpu()

    def losses(self, batch: Batch) -> Losses:
        hidden, logits = self.forward(batch.inputs)
        count = self.classes_per_batch * self.rows_per_class
        classes = batch.labels[-count :: self.rows_per_class]
        tails = (x.unflatten(0, (2, -1))[:, -count:] for x in (hidden, logits.softmax(1)))
        first, second = (compute_contrastive_discrepancy(x.flatten(0, 1), classes) for x in tails)
        source_loss, weight = batch.source_loss(logits), self.weight * self.has_classes * batch.ramp
        return {"source": source_loss, "contrastive": weight * (first + second)}


def compute_contrastive_discrepancy(joined: Tensor, classes: Tensor) -> Tensor:
    """Compute the mean intra-class MMD minus the mean inter-class MMD across the domains.

    Each half of `joined` consists of equally sized groups, one for each element of `classes`.
    """
    group_count, kernel = len(classes), compute_multi_kernel(joined @ joined.T)
    group_size = len(joined) // (2 * group_count)
    means = kernel.view(2 * group_count, group_size, 2 * group_count, group_size).mean((1, 3))
    source, target = means.diagonal().chunk(2)
    discrepancies = source[:, None] + target - 2 * means[:group_count, group_count:]
    same = (classes[:, None] == classes).float()
    return (discrepancies * (same / same.sum() - (1 - same) / (1 - same).sum().clamp(min=1))).sum()
