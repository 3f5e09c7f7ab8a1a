"""Optimisers that update a subset of the networks in each step.

`torch.optim.Adam` imports torch's compiler, which takes seconds, and reads gradients from
`Tensor.grad`. This module passes explicit gradients to the functional form of the same kernel.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from transferable.training.reference import MOMENTUM, ReferenceRecipe

_OPTIONS: dict = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False}


class Optimiser:
    """Base class of the optimisers, which computes explicit gradients."""

    def __init__(self) -> None:
        self.list_parameters = cache(_list_trainable_parameters)

    def compute_gradients(
        self, loss: Tensor, networks: Sequence[nn.Module], retain_graph: bool
    ) -> dict[Tensor, Tensor]:
        """Map each trainable parameter of `networks` that `loss` depends on to its gradient."""
        parameters = self.list_parameters(*networks)
        grads = torch.autograd.grad(loss, parameters, retain_graph=retain_graph, allow_unused=True)
        return {p: grad for p, grad in zip(parameters, grads, strict=True) if grad is not None}

    def apply_gradients(self, gradients: dict[Tensor, Tensor], learning_rate: Tensor) -> None:
        """Update the parameters that are keys of `gradients`."""
        raise NotImplementedError


class Adam(Optimiser):
    """Adam's state for `networks`. A module may have its own `learning_rate_factor`."""

    def __init__(self, networks: nn.Module, weight_decay: float):
        super().__init__()
        parameters = self.list_parameters(networks)
        # The learning rate factor and the weight decay of each parameter.
        self.groups = dict.fromkeys(parameters, (1.0, weight_decay))
        for module in networks.modules():
            if (factor := getattr(module, "learning_rate_factor", None)) is not None:
                # Adam normalises the decay term to a full step, which erases pretrained weights.
                decay = 0.0 if getattr(module, "pretrained", False) else weight_decay
                self.groups |= dict.fromkeys(module.parameters(), (factor, decay))
        self.state = {
            p: (torch.zeros_like(p), torch.zeros_like(p), p.new_zeros(())) for p in parameters
        }

    @torch.no_grad()
    def apply_gradients(self, gradients: dict[Tensor, Tensor], learning_rate: Tensor) -> None:
        groups = defaultdict(list)
        for parameter, gradient in gradients.items():
            if gradient.stride() != parameter.stride():  # The fused kernel ignores strides.
                gradient = torch.empty_like(parameter).copy_(gradient)
            groups[self.groups[parameter]].append((parameter, gradient, *self.state[parameter]))
        for (factor, weight_decay), entries in groups.items():
            parameters, grads, means, squares, steps = map(list, zip(*entries, strict=True))
            rate = learning_rate if factor == 1 else learning_rate * factor
            options: dict[str, Any] = _OPTIONS | {"lr": rate, "weight_decay": weight_decay}
            adam(parameters, grads, means, squares, [], steps, fused=True, **options)


class NesterovSGD(Optimiser):
    """SGD with Nesterov momentum. `recipe` has the rate and momentum of a pretrained backbone."""

    def __init__(self, networks: nn.Module, weight_decay: float, recipe: ReferenceRecipe):
        super().__init__()
        self.weight_decay = weight_decay
        # The learning rate factor and the momentum of each parameter.
        self.groups = dict.fromkeys(self.list_parameters(networks), (1.0, MOMENTUM))
        self.velocities = {parameter: torch.zeros_like(parameter) for parameter in self.groups}
        for module in networks.modules():
            if getattr(module, "pretrained", False):
                group = recipe.backbone_rate, recipe.backbone_momentum
                self.groups |= dict.fromkeys(module.parameters(), group)

    @torch.no_grad()
    def apply_gradients(self, gradients: dict[Tensor, Tensor], learning_rate: Tensor) -> None:
        for factor, momentum in set(self.groups.values()):
            if not (parameters := [p for p in gradients if self.groups[p] == (factor, momentum)]):
                continue
            velocities = [self.velocities[parameter] for parameter in parameters]
            grads = [gradients[parameter] for parameter in parameters]
            steps = torch._foreach_add(grads, parameters, alpha=self.weight_decay)
            torch._foreach_mul_(velocities, momentum)
            torch._foreach_add_(velocities, steps)
            torch._foreach_add_(steps, velocities, alpha=momentum)
            torch._foreach_mul_(steps, learning_rate)
            torch._foreach_sub_(parameters, steps, alpha=factor)


def _list_trainable_parameters(*networks: nn.Module) -> list[Tensor]:
    return [p for p in nn.ModuleList(networks).parameters() if p.requires_grad]
