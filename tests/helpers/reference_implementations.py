"""Unoptimised implementations of TAT's step and of the alignment, as their equations read.

Tests compare the optimised implementations with these, and perf/ times both.
"""

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F


class ReferenceNetwork(nn.Module):
    def __init__(self, feature_count, width, logit_count, norm="both"):
        super().__init__()
        self.norm = norm
        self.first, self.last = nn.Linear(feature_count, width), nn.Linear(width, logit_count)
        self.scale, self.shift = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))

    def apply_to_real_rows(self, rows):
        """Return the logits of `rows`, and the batch statistics that perturbed rows reuse."""
        hidden = self.first(rows)
        statistics_rows = hidden[: len(rows) // 2] if self.norm == "source" else hidden
        statistics = statistics_rows.mean(0), statistics_rows.var(0, correction=0)
        return self.apply_head(hidden, *statistics), statistics

    def forward(self, rows, statistics):
        return self.apply_head(self.first(rows), *statistics)

    def apply_head(self, hidden, mean, variance):
        if self.norm != "none":
            hidden = (hidden - mean) / (variance + 1e-5).sqrt() * self.scale + self.shift
        return self.last(F.leaky_relu(hidden, 0.2))


def compute_reference_tat_loss(
    discriminator, classifier, source, labels, target, params, domain_scale=1, ramp=1
):
    """Return the loss of equation 10, and the transferable examples."""
    source_count, real = len(source), torch.cat([source, target])

    def compute_domain_loss(domain_logits):
        return (
            -F.logsigmoid(domain_logits[:source_count]).mean()
            - F.logsigmoid(-domain_logits[source_count:]).mean()
        )

    def compute_step(loss, rows, step_size):
        (gradient,) = torch.autograd.grad(loss, rows)
        if params.step_rule == "per_example":  # The gradient of the summed losses.
            return step_size * source_count * gradient
        if params.step_rule != "relative":
            return step_size * gradient
        return (
            F.normalize(gradient, eps=1e-30)
            * step_size
            * real.norm(dim=1).mean()
            / params.inner_steps
        )

    domain_logits, discriminator_statistics = discriminator.apply_to_real_rows(real)
    logits, classifier_statistics = classifier.apply_to_real_rows(real)
    perturbed = real
    for _ in range(params.inner_steps):
        rows, sources = (
            perturbed.detach().requires_grad_(),
            perturbed[:source_count].detach().requires_grad_(),
        )
        delta = compute_step(
            compute_domain_loss(discriminator(rows, discriminator_statistics)),
            rows,
            params.domain_step * domain_scale,
        )
        if params.step_rule == "released":
            delta[:source_count] = 0
        class_loss = F.cross_entropy(classifier(sources, classifier_statistics), labels)
        delta[:source_count] += compute_step(class_loss, sources, params.class_step)
        pull_direction = (
            F.normalize(perturbed - real) if params.step_rule == "per_example" else perturbed - real
        )
        perturbed = (perturbed + delta - params.pull * pull_direction).detach()

    perturbed_logits = classifier(perturbed, classifier_statistics)
    before, after = logits[source_count:].softmax(1), perturbed_logits[source_count:].softmax(1)
    loss = compute_domain_loss(domain_logits) + F.cross_entropy(logits[:source_count], labels)
    loss = loss + F.cross_entropy(perturbed_logits[:source_count], labels)
    loss = loss - params.entropy * (before * logits[source_count:].log_softmax(1)).sum(1).mean()
    if params.step_rule == "relative":
        marginal = before.mean(0)
        loss = loss + params.entropy * (marginal * marginal.log()).sum()
    if params.step_rule == "released":
        return loss + params.consistency * ((after - before) ** 2).sum(), perturbed
    loss = loss + ramp * params.consistency * (after - before).abs().sum(1).mean()
    return loss + compute_domain_loss(discriminator(perturbed, discriminator_statistics)), perturbed


def predict_reference_alignment(
    source, labels, target, mu=0.5, neighbours=10, weight=10, rho=1, eta=0.1
):
    """Predict the labels of `target` with ten dense float64 solves."""
    rows = F.normalize(torch.tensor(np.vstack([source, target]), dtype=torch.float64))
    labels, source_count, row_count, classes = (
        torch.as_tensor(labels),
        len(source),
        len(rows),
        max(labels) + 1,
    )
    cosines = rows @ rows.T
    kernel = torch.exp(cosines - 1)
    values, index = cosines.topk(neighbours + 1)
    adjacency = torch.zeros_like(cosines).scatter(1, index, values.clamp(min=0))
    adjacency = torch.maximum(adjacency, adjacency.T)
    identity, degrees = torch.eye(row_count, dtype=torch.float64), adjacency.sum(1).rsqrt()
    laplacian = identity - degrees[:, None] * adjacency * degrees
    is_source = (torch.arange(row_count) < source_count).double()
    targets = F.pad(F.one_hot(labels), (0, 0, 0, row_count - source_count)).double()
    pseudo_labels = labels[cosines[source_count:, :source_count].argmax(1)]
    marginal = is_source / source_count - (1 - is_source) / (row_count - source_count)
    for _ in range(10):
        one_hot = [F.one_hot(part, classes).double() for part in (labels, pseudo_labels)]
        source_weights, target_weights = (part / part.sum(0).clamp(min=1) for part in one_hot)
        conditional = torch.cat([source_weights, -target_weights])
        mmd = (1 - mu) * classes * marginal.outer(marginal) + mu * conditional @ conditional.T
        system = (is_source.diag() + weight * mmd / mmd.norm() + rho * laplacian) @ kernel
        pseudo_labels = (kernel @ torch.linalg.solve(system + eta * identity, targets))[
            source_count:
        ].argmax(1)
    return pseudo_labels.numpy()
