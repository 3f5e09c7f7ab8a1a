"""TAT: adversarial training on transferable examples in a fixed feature space."""

from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import cross_entropy

from transferable.methods.tat import examples
from transferable.model.estimator import Problem
from transferable.model.layers import Layer, Project, Rectify, Softmax, apply_layers
from transferable.model.loaders import apply_layers_in_blocks
from transferable.model.scaling import invert_scaling
from transferable.runtime.compute.determinism import use_deterministic_cuda
from transferable.settings import Fraction, Weight
from transferable.training.loop import Batch, Losses, TrainedMethod
from transferable.training.losses import (
    compute_domain_loss,
    compute_entropy,
    compute_information_loss,
)
from transferable.training.networks import export_layers

_STATISTICS_ROWS = 4096  # Rows per domain from which the final batch norm statistics are computed.
# Step t has weight t ** _AVERAGING_POWER in the final average, so the last third has 96% of it.
_AVERAGING_POWER = 7


class TAT(TrainedMethod):
    """Transferable adversarial training.

    The features are fixed. Each step perturbs a batch adversarially against a domain discriminator
    D and the classifier C (equations 6 and 7 of the paper), and then minimises (10)::

        D: domain loss on real rows (4) and on perturbed rows (9)
        C: cross-entropy on real (5) and perturbed source rows
           + consistency |C(perturbed) - C(real)| on the target (8)
           + entropy (mean H(p) - H(mean p)) on the target

    The defaults are this project's recipe. docs/tat.md lists its differences from the paper.

    Parameters
    ----------
    inner_steps : int, default=3
        Number of gradient ascent steps that generate an example (K). 0 disables the examples.
    step_rule : {"relative", "literal", "per_example", "released"}, default="relative"
        "relative" normalises each row's gradient. "literal" and "per_example" follow the paper,
        with the gradient of the batch's mean loss or of each row's loss. "released" follows the
        authors' script. Only "relative" randomises the distance, ramps `consistency`, subtracts
        ``H(mean p)`` and averages the weights.
    domain_step : float, default=1.0
        Step size against the discriminator. For "relative" it is the total distance in mean row
        norms, and otherwise a multiple of the gradient.
    class_step : float, default=0.05
        Step size of source rows against the classifier, in the same unit.
    pull : float, default=0.0
        Fraction of the accumulated perturbation that each inner step removes. For "per_example" it
        is a distance.
    consistency : float, default=4.0
        Weight of the consistency loss on the target.
    entropy : float, default=0.3
        Weight of the entropy term.
    classifier_norm : {"source", "both", "none"}, default="source"
        The domains whose statistics the classifier's batch norm uses.

    References
    ----------
    Liu, Long, Wang, Jordan, "Transferable adversarial training", ICML 2019.
    """

    title = "TAT"
    takes_images: ClassVar[bool] = False

    inner_steps: Annotated[int, Field(ge=0)] = 3
    step_rule: examples.StepRule = "relative"
    domain_step: Weight = 1.0
    class_step: Weight = 0.05
    pull: Fraction = 0.0
    consistency: Weight = 4.0
    entropy: Weight = 0.3
    classifier_norm: examples.ClassifierNorm = "source"

    def build(self, problem: Problem) -> None:
        self.networks = examples.DiscriminatorAndClassifier(
            self.extractor.width, self.width, problem.classes, self.classifier_norm
        )
        self.bottleneck, self.classifier = self.networks.input_layer, self.networks.classifier

    def run(self, problem: Problem) -> None:
        """Train. step_rule="relative" averages the weights, because the last iterate is noisy."""
        if self.step_rule != "relative":
            return super().run(problem)
        weights = [parameter.detach() for parameter in self.networks.parameters()]
        means = [weight.clone() for weight in weights]

        def update(batch: Batch) -> Losses:
            losses = self.update(batch)
            rate = (_AVERAGING_POWER + 1) / (_AVERAGING_POWER + 1 + batch.progress * self.steps)
            for mean, weight in zip(means, weights, strict=True):
                mean.lerp_(weight, rate)
            return losses

        self.train(update, self.steps, self.learning_rate)
        for mean, weight in zip(means, weights, strict=True):
            weight.copy_(mean)

    def losses(self, batch: Batch) -> Losses:
        batch_size, rows, hidden, networks = len(batch.labels), batch.inputs, None, self.networks
        is_relative = self.step_rule == "relative"  # The other rules use their authors' losses.
        if self.inner_steps:
            # Random distances place examples along the whole path between the domains.
            scale = 2 * torch.rand_like(rows[:, :1]) if is_relative else 1
            rows, hidden = self.perturbation.generate_examples(networks, rows, batch.labels, scale)
        hidden = networks.input_layer(rows, hidden)
        domain_logits, logits = networks.compute_logits(hidden, real_count=2 * batch_size)
        source, target, *perturbed = logits.split(batch_size)
        # Entropy minimisation alone allows class collapse, so step_rule="relative" also maximises
        # the entropy of the batch's mean prediction.
        loss = compute_information_loss(target) if is_relative else compute_entropy(target).mean()
        losses = {"source": cross_entropy(source, batch.labels), "entropy": self.entropy * loss}
        if not perturbed:
            return losses
        domain_logits, perturbed_domain_logits = domain_logits.chunk(2)
        difference = perturbed[1].softmax(1) - target.softmax(1)
        losses["domain"] = 2 * compute_domain_loss(domain_logits)
        losses["moved source"] = cross_entropy(perturbed[0], batch.labels)
        if self.step_rule == "released":  # The script sums squares, and does not train equation 9.
            return losses | {"consistency": self.consistency * difference.square().sum()}
        # The ramp avoids reinforcing unreliable early predictions on the target.
        weight = self.consistency * (batch.ramp if is_relative else 1)
        losses["consistency"] = weight * difference.abs().sum(1).mean()
        return losses | {"moved domain": 2 * compute_domain_loss(perturbed_domain_logits)}

    @property
    def perturbation(self) -> examples.Perturbation:
        """The rule and the step sizes that generate the transferable examples."""
        return examples.Perturbation(
            self.step_rule, self.inner_steps, self.domain_step, self.class_step, self.pull
        )

    @torch.no_grad()
    def export(self) -> tuple[list[Layer], list[Layer]]:
        """Export the classifier, folding in batch norm with the statistics of a large sample."""
        layer, columns = self.networks.input_layer, slice(self.width, None)
        batch_indices = self.draw(-(-_STATISTICS_ROWS // self.batch_size))
        hidden: list[Tensor] = []
        for loader, indices in zip((self.source, self.target), batch_indices, strict=True):
            hidden += map(layer, loader.iter_batches(indices, self.device))
        gain, offset = self.networks.compute_normalisation(torch.cat(hidden))
        weight, bias = layer.weight.T * gain, layer.bias * gain + offset
        folded = Project(weight[:, columns].contiguous(), bias[columns].clone())
        head: list[Layer] = [*export_layers(self.classifier), Softmax()]
        return [folded, Rectify(examples.NEGATIVE_SLOPE)], head

    @torch.no_grad()
    @use_deterministic_cuda()
    def transferable_examples(self, X: Any, y: Any, X_target: Any) -> tuple[np.ndarray, np.ndarray]:
        """Generate transferable examples with the fitted networks.

        Parameters
        ----------
        X : array-like of shape (n_source_rows, n_features)
            Source rows.
        y : array-like of shape (n_source_rows,)
            Source labels.
        X_target : array-like of shape (n_target_rows, n_features)
            Target rows.

        Returns
        -------
        source_examples, target_examples : ndarray
            The perturbed rows of `X` and `X_target`, in the units of the input.
        """
        inputs = self._validate_features(X, "X"), self._validate_features(X_target, "X_target")
        domains = [apply_layers_in_blocks(rows, [], self.device) for rows in inputs]
        labels = torch.as_tensor(np.searchsorted(self.classes_, np.asarray(y)), device=self.device)
        outputs = [rows.clone() for rows in domains]
        generator = torch.Generator().manual_seed(0)
        orders = [torch.randperm(len(rows), generator=generator) for rows in domains]
        for start in range(0, max(map(len, domains)) if self.inner_steps else 0, self.batch_size):
            positions = start + torch.arange(self.batch_size)
            source, target = (order[positions % len(order)] for order in orders)
            rows = torch.cat([domains[0][source], domains[1][target]])
            scaled = apply_layers(self.scale, rows)
            joined, _ = self.perturbation.generate_examples(self.networks, scaled, labels[source])
            perturbed = invert_scaling(self.scale, rows, joined[len(rows) :])
            outputs[0][source], outputs[1][target] = perturbed.chunk(2)
        return outputs[0].cpu().numpy(), outputs[1].cpu().numpy()
