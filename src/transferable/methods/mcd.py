"""MCD: a minimax game on the discrepancy between two classifiers."""

from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from transferable.model.estimator import Problem
from transferable.model.layers import Layer, Mean, Softmax
from transferable.settings import Count, Weight
from transferable.training.loop import CACHED_FEATURES_NOTE, Batch, Losses, TrainedMethod
from transferable.training.networks import MixedPrecisionLinear, export_layers
from transferable.training.reference import ReferenceRecipe, build_reference_head

DIVERSITY_WEIGHT = 0.01  # In the reference recipe.


class MCD(TrainedMethod):
    """Maximum classifier discrepancy.

    Two classifiers share the encoder, and d is the mean of ``|p1 - p2|`` on the target. Each batch
    has three updates::

        A: all networks minimise both cross-entropies
        B: the classifiers minimise both cross-entropies - weight d
        C: the encoder minimises weight d

    Predictions use the mean of the two classifiers' logits.

    Parameters
    ----------
    weight : float, default=10.0
        Weight of the discrepancy d. At 0, only update A runs.
    repeats : int, default=4
        Number of C updates per batch.

    References
    ----------
    Saito, Watanabe, Ushiku, Harada, "Maximum classifier discrepancy for unsupervised domain
    adaptation", CVPR 2018.
    """

    title = "MCD"
    note = CACHED_FEATURES_NOTE
    reference_recipe = ReferenceRecipe(
        rate_decay=0, bottleneck="none", backbone_rate=1, backbone_momentum=0
    )

    weight: Weight = 10.0
    repeats: Count = 4

    def build(self, problem: Problem) -> None:
        super().build(problem)
        self.second_classifier: nn.Module = MixedPrecisionLinear(self.width, problem.classes)
        if self.recipe:
            self.classifier, self.second_classifier = (
                build_reference_head(self.extractor.width, problem.classes, 0.5) for _ in range(2)
            )

    def update(self, batch: Batch) -> Losses:
        if self.recipe:
            return self._update_jointly(batch)
        losses = {"source": self._compute_source_loss(self.encoder(batch.source), batch)}
        self.descend(losses)
        if not self.weight:
            return losses
        source, target = batch.split(self.encoder(batch.inputs).detach())
        loss = self._compute_source_loss(source, batch) - self._compute_target_loss(target)
        self.descend({"classifiers": loss}, self.classifier, self.second_classifier)
        for _ in range(self.repeats):
            loss = self._compute_target_loss(self.encoder(batch.target))
            self.descend({"discrepancy": loss}, self.encoder)
        return losses | {"discrepancy": loss}

    def _update_jointly(self, batch: Batch) -> Losses:
        """Run the reference recipe's updates, which pass both domains through batch norm at once.

        Updates A and B also reward diverse target predictions.
        """
        heads = self.classifier, self.second_classifier

        def compute_losses(hidden: Tensor) -> tuple[Tensor, Tensor]:
            outputs = [batch.split(head(hidden)) for head in heads]
            terms = [
                cross_entropy(source, batch.labels)
                - DIVERSITY_WEIGHT * (target.softmax(1).mean(0) + 1e-6).log().mean()
                for source, target in outputs
            ]
            discrepancy = compute_discrepancy(outputs[0].target, outputs[1].target)
            return terms[0] + terms[1], self.weight * discrepancy

        losses = self.descend({"source": compute_losses(self.encoder(batch.inputs))[0]})
        loss, discrepancy = compute_losses(self.encoder(batch.inputs).detach())
        self.descend({"classifiers": loss - discrepancy}, *heads)
        for _ in range(self.repeats):
            _, discrepancy = compute_losses(self.encoder(batch.inputs))
            self.descend({"discrepancy": discrepancy}, self.encoder)
        return losses | {"discrepancy": discrepancy}

    def update_head(self, batch: Batch) -> Losses:
        return self.update(batch)

    def _compute_source_loss(self, hidden: Tensor, batch: Batch) -> Tensor:
        first, second = self.classifier(hidden), self.second_classifier(hidden)
        return cross_entropy(first, batch.labels) + cross_entropy(second, batch.labels)

    def _compute_target_loss(self, hidden: Tensor) -> Tensor:
        first, second = self.classifier(hidden), self.second_classifier(hidden)
        return self.weight * compute_discrepancy(first, second)

    def export(self) -> tuple[list[Layer], list[Layer]]:
        mean_logits = Mean([export_layers(self.classifier), export_layers(self.second_classifier)])
        return export_layers(self.encoder), [mean_logits, Softmax()]


def compute_discrepancy(logits: Tensor, other_logits: Tensor) -> Tensor:
    """Compute the mean absolute difference between the softmaxes of two sets of logits."""
    return (logits.softmax(1) - other_logits.softmax(1)).abs().mean()
