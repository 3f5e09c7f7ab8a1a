"""SHOT: source training, then information maximisation on the target alone."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize, one_hot, pad
from torch.nn.utils.parametrizations import weight_norm
from torch.nn.utils.parametrize import remove_parametrizations

from transferable.model.estimator import Problem
from transferable.settings import Weight
from transferable.training.loop import CACHED_FEATURES_NOTE, Batch, Losses, TrainedMethod
from transferable.training.losses import compute_information_loss
from transferable.training.networks import MixedPrecisionLinear


class SHOT(TrainedMethod):
    """Source hypothesis transfer.

    The first half of `steps` minimises the source cross-entropy with label smoothing. In the second
    half the classifier is frozen, and the encoder minimises on the target alone::

        mean H(p) - H(mean p) + pseudo_label_weight cross-entropy(p, nearest class centroid)

    Parameters
    ----------
    weight : float, default=1.0
        Learning rate of the second phase, as a multiple of `learning_rate`. 0 skips that phase.
    pseudo_label_weight : float, default=0.3
        Weight of the cross-entropy against the pseudo-labels.

    References
    ----------
    Liang, Hu, Feng, "Do we really need to access the source data?", ICML 2020.
    """

    title = "SHOT"
    note = CACHED_FEATURES_NOTE

    weight: Weight = 1.0
    pseudo_label_weight: Weight = 0.3

    def build(self, problem: Problem) -> None:
        linear = MixedPrecisionLinear(self.extractor.width, self.width)
        self.bottleneck = nn.Sequential(linear, nn.BatchNorm1d(self.width))
        self.classifier = weight_norm(MixedPrecisionLinear(self.width, problem.classes))
        self.pseudo_labels: Tensor | None = None

    def run(self, problem: Problem) -> None:
        steps = max(1, self.steps // 2)
        self.train(self.update, steps, self.learning_rate)
        remove_parametrizations(self.classifier, "weight")
        if self.weight:
            self.pseudo_labels = problem.labels.new_zeros(len(self.target))
            self.train(self.update_target_encoder, steps, self.weight * self.learning_rate)
        # weight_norm leaves a hook that cannot be pickled, so move the weights to a new layer.
        layer = nn.Linear(self.width, problem.classes)
        layer.load_state_dict(self.classifier.state_dict(), assign=True)
        self.classifier = layer

    def losses(self, batch: Batch) -> Losses:
        _, logits = self.forward(batch.source)
        return {"source": cross_entropy(logits, batch.labels, label_smoothing=0.1)}

    def draw(self, steps: int) -> tuple[Tensor, Tensor]:
        if self.pseudo_labels is not None:
            hidden = self.evaluate(self.target, self.encoder)
            probabilities = self.classifier(hidden).softmax(1)
            self.pseudo_labels.copy_(assign_centroid_labels(hidden, probabilities))
        return super().draw(steps)

    def update_target_encoder(self, batch: Batch) -> Losses:
        """Run one step of the second phase on the target rows of `batch`."""
        assert self.pseudo_labels is not None
        _, logits = self.forward(batch.target)
        pseudo_label_loss = cross_entropy(logits, self.pseudo_labels[batch.target_rows])
        losses = {"information": compute_information_loss(logits)}
        losses["pseudo-labels"] = self.pseudo_label_weight * pseudo_label_loss
        return self.descend(losses, self.encoder)


@torch.no_grad()
def assign_centroid_labels(hidden: Tensor, probabilities: Tensor) -> Tensor:
    """Assign each row of `hidden` to the nearest class centroid by cosine similarity.

    The centroids are weighted by `probabilities` in the first iteration, and by the resulting hard
    labels in the second.
    """
    rows, assignments = normalize(pad(hidden, (0, 1), value=1)), probabilities
    is_empty = probabilities.argmax(1).bincount(minlength=probabilities.shape[1]) == 0
    for _ in range(2):
        labels = (rows @ normalize(assignments.T @ rows).T).masked_fill(is_empty, -2).argmax(1)
        assignments = one_hot(labels, len(is_empty)).float()
    return labels
