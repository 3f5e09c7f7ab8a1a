"""SymNets: symmetric source and target classifiers with two-level domain confusion."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, nll_loss

from transferable.model.estimator import Problem
from transferable.settings import Weight
from transferable.training.loop import CACHED_FEATURES_NOTE, Batch, Losses, TrainedMethod
from transferable.training.losses import compute_domain_loss, compute_entropy
from transferable.training.networks import MixedPrecisionLinear


class SymNets(TrainedMethod):
    """Domain-symmetric networks.

    The logits of a source and a target classifier also form one softmax q over twice the classes.
    The losses are::

        classifiers: both cross-entropies + weight domain loss of the two halves of q
        encoder:     class-level confusion of q on the source
                     + weight ramp (domain confusion of q + H(sum of q's halves)) on the target

    Predictions use the target classifier.

    Parameters
    ----------
    weight : float, default=1.0
        Weight of the domain loss and of the target terms.

    References
    ----------
    Zhang, Tang, Jia, Tan, "Domain-symmetric networks for adversarial domain adaptation", CVPR 2019.
    """

    title = "SymNets"
    note = CACHED_FEATURES_NOTE

    weight: Weight = 1.0

    def build(self, problem: Problem) -> None:
        super().build(problem)
        self.source_classifier = MixedPrecisionLinear(self.width, problem.classes)

    def update(self, batch: Batch) -> Losses:
        hidden, logits = self.forward(batch.inputs)
        stacked = torch.stack([self.source_classifier(hidden), logits], 1)
        source, target = batch.split(stacked)
        losses = {"classifiers": compute_classifier_loss(stacked, batch.labels, self.weight)}
        encoder_losses = {"class confusion": compute_class_confusion(source, batch.labels)}
        encoder_losses["target"] = self.weight * batch.ramp * compute_target_loss(target)
        classifiers = [self.source_classifier, self.classifier]
        self.descend_apart((losses, classifiers), (encoder_losses, [self.encoder]))
        return losses | encoder_losses


# Below, `logits` has shape (rows, 2, classes): the source classifier's, then the target's.


def compute_classifier_loss(logits: Tensor, labels: Tensor, weight: float = 1.0) -> Tensor:
    first, second = logits[: len(labels)].unbind(1)
    source_mass, target_mass = logits.logsumexp(2).unbind(1)
    domain = 2 * compute_domain_loss(source_mass - target_mass)
    return cross_entropy(first, labels) + cross_entropy(second, labels) + weight * domain


def compute_class_confusion(logits: Tensor, labels: Tensor) -> Tensor:
    return nll_loss(logits.flatten(1).log_softmax(1).view(logits.shape).mean(1), labels)


def compute_target_loss(logits: Tensor) -> Tensor:
    return compute_entropy(logits.logsumexp(1)).mean() - logits.logsumexp(2).log_softmax(1).mean()
