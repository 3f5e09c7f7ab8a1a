"""TAT's networks, and its transferable examples (equations 6 and 7)."""

from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu_, pad

from transferable.methods.tat.displacement import create_displacement
from transferable.runtime.compute.kernels import compute_leaky_relu_gradient
from transferable.runtime.compute.matmul import multiply_without_grad
from transferable.training.networks import MixedPrecisionLinear

NEGATIVE_SLOPE = 0.2
_EPSILON = 1e-5  # Added to batch norm's variance.
StepRule = Literal["relative", "literal", "per_example", "released"]
Factor = Tensor | float  # One value for each row, or one for all rows.
ClassifierNorm = Literal["source", "both", "none"]


class DiscriminatorAndClassifier(nn.Module):
    """TAT's two networks. Each is a linear layer, batch norm, a leaky ReLU and a linear layer.

    Both have the same input, so `input_layer` concatenates their first layers, the discriminator's
    first. `classifier_norm` names the domains whose statistics the classifier's batch norm uses.
    """

    def __init__(
        self, feature_count: int, width: int, class_count: int, classifier_norm: ClassifierNorm
    ):
        super().__init__()
        self.width, self.classifier_norm = width, classifier_norm
        self.input_layer = MixedPrecisionLinear(feature_count, 2 * width)
        self.norm = nn.BatchNorm1d(width if classifier_norm == "none" else 2 * width)
        self.discriminator = MixedPrecisionLinear(width, 1)
        self.classifier = MixedPrecisionLinear(width, class_count)

    @torch.no_grad()
    def compute_normalisation(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """Compute batch norm's gain and offset from `hidden`, the source and then the target rows.

        Both domains share them, because separate statistics would hide a mean shift from the
        discriminator. Perturbed rows reuse them, so that each perturbation is independent of the
        others. With target rows in its statistics, the classifier can lower the source loss by
        reducing the target's variance.
        """
        gain, offset, *_ = _compute_normalisation(hidden, *self._get_norm_arguments())
        return gain, offset

    def compute_logits(self, hidden: Tensor, real_count: int) -> tuple[Tensor, Tensor]:
        """Return domain and class logits, normalising `hidden` by its first `real_count` rows."""
        activations = _NormalisedRectifier.apply(hidden, real_count, *self._get_norm_arguments())
        domain_hidden, class_hidden = activations.chunk(2, 1)
        return self.discriminator(domain_hidden), self.classifier(class_hidden)

    def _get_norm_arguments(self) -> tuple[Tensor, Tensor, bool]:
        return self.norm.weight, self.norm.bias, self.classifier_norm == "source"


class _NormalisedRectifier(torch.autograd.Function):
    """Batch norm and a leaky ReLU, with a third of autograd's passes over the activations."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        hidden, ctx.real_count, weight, bias, ctx.source_only = arguments
        real = hidden[: ctx.real_count]
        gain, offset, mean, factor = _compute_normalisation(real, weight, bias, ctx.source_only)
        activations = leaky_relu_(torch.addcmul(offset, hidden, gain), NEGATIVE_SLOPE)
        ctx.save_for_backward(hidden, activations, gain, mean, factor)
        return activations

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        hidden, activations, gain, mean, factor = ctx.saved_tensors
        grad, count = (
            compute_leaky_relu_gradient(gradients[0], activations, NEGATIVE_SLOPE),
            len(mean),
        )
        bias_grad = grad[:, :count].sum(0)
        weight_grad = (torch.linalg.vecdot(grad, hidden, dim=0)[:count] - mean * bias_grad) * factor
        grad *= gain
        # The gradient through the statistics is affine in each value that they were computed from.
        slope = weight_grad * gain[:count] * factor
        intercept = bias_grad * gain[:count] - slope * mean
        for rows, columns in _list_blocks(ctx.real_count, count, ctx.source_only):
            through = torch.addcmul(intercept[columns], hidden[rows, columns], slope[columns])
            grad[rows, columns].sub_(through, alpha=1 / len(through))
        return grad, None, weight_grad, bias_grad, None


@dataclass(frozen=True)
class Perturbation:
    """The parameters of the inner steps. `TAT` documents them."""

    rule: StepRule
    steps: int
    domain_step: float
    class_step: float
    pull: float

    @torch.no_grad()
    def generate_examples(
        self, networks: DiscriminatorAndClassifier, rows: Tensor, labels: Tensor, scale: Factor = 1
    ) -> tuple[Tensor, Tensor]:
        """Perturb `rows`, which are a source batch with these `labels` and then a target batch.

        All rows ascend the domain loss, with steps multiplied by `scale`. Source rows also
        ascend the cross-entropy. Return `rows` followed by their perturbed copies, and the output
        of `networks.input_layer` for all of those.
        """
        size, layer = len(labels), networks.input_layer
        discriminator, classifier = networks.discriminator, networks.classifier
        # With few features, bfloat16 gains no speed and rounds the inputs.
        dtype = layer.matmul_dtype if rows.shape[1] >= 32 else torch.float32
        hidden = multiply_without_grad(rows, layer.weight.T, dtype).add_(layer.bias)
        gain, offset = networks.compute_normalisation(hidden)
        domain_gain, class_gain = gain.chunk(2)
        domain_offset, class_offset = offset.chunk(2)
        displacement = create_displacement(layer.weight, dtype, hidden)
        step_norm = torch.linalg.vector_norm(rows, dim=1).mean() / self.steps
        is_source = (torch.arange(2 * size, device=rows.device) < size).float()[:, None]
        one_hot = rows.new_zeros(size, classifier.out_features).scatter_(1, labels[:, None], 1)
        head_weights = discriminator.weight * domain_gain, classifier.weight * class_gain
        domain_grad = (1 - 2 * is_source) * head_weights[0]
        # The released script perturbs source rows against the classifier only.
        domain_step = self.domain_step * (1 - is_source if self.rule == "released" else scale)

        def take_step(index: int, upstream: Tensor, activations: Tensor, step: Factor) -> None:
            """Ascend the loss of network `index`, whose gradient at `activations` is `upstream`."""
            gradient = compute_leaky_relu_gradient(upstream, activations, NEGATIVE_SLOPE)
            if self.rule == "relative":
                displacement.ascend(index, gradient, step * step_norm, normalise=True)
            else:
                rate = gradient.new_ones(1, 1) * step / (1 if self.rule == "per_example" else size)
                displacement.ascend(index, gradient, rate, normalise=False)

        for _ in range(self.steps):
            domain_hidden, class_hidden = displacement.compute_step_inputs()
            domain_hidden = torch.addcmul(domain_offset, domain_hidden, domain_gain)
            class_hidden = torch.addcmul(class_offset, class_hidden, class_gain)
            if self.pull:
                norms = displacement.compute_inverse_norms() if self.rule == "per_example" else 1
                displacement.scale(1 - self.pull * norms)
            if self.domain_step:
                if self.rule != "relative":  # "relative" normalises this factor away.
                    logits = discriminator(leaky_relu_(domain_hidden, NEGATIVE_SLOPE))
                    domain_grad = (logits.sigmoid() - is_source) * head_weights[0]
                take_step(0, domain_grad, domain_hidden, domain_step)
            if self.class_step:
                errors = classifier(leaky_relu_(class_hidden, NEGATIVE_SLOPE)).softmax(1) - one_hot
                take_step(1, errors @ head_weights[1], class_hidden, self.class_step)
        row_shift, perturbed_hidden = displacement.compute_result()
        return torch.cat([rows, rows + row_shift]), torch.cat([hidden, perturbed_hidden])


def _list_blocks(row_count: int, column_count: int, source_only: bool) -> list[tuple[slice, slice]]:
    """List the rows and columns from which batch norm computes its statistics."""
    if not source_only:
        return [(slice(row_count), slice(column_count))]
    width = column_count // 2
    return [(slice(row_count), slice(width)), (slice(row_count // 2), slice(width, column_count))]


def _compute_normalisation(
    hidden: Tensor, weight: Tensor, bias: Tensor, source_only: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return the gain and offset of all columns, and the mean and 1 / std of normalised ones."""
    blocks = [hidden[block] for block in _list_blocks(len(hidden), len(weight), source_only)]
    means = [block.mean(0) for block in blocks]
    variances = [(x - mean).square_().mean(0) for x, mean in zip(blocks, means, strict=True)]
    mean, factor = torch.cat(means), (torch.cat(variances) + _EPSILON).rsqrt()
    gain, padding = weight * factor, (0, hidden.shape[1] - len(weight))
    return pad(gain, padding, value=1), pad(bias - mean * gain, padding), mean, factor
