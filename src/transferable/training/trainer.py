"""The training loop: optimiser steps, learning rate schedule, CUDA graphs and loss history."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from transferable.runtime.compute.cuda_graphs import CudaGraphStep
from transferable.runtime.parallel.cuda_streams import yield_to_other_jobs
from transferable.training.networks import MixedPrecisionLinear
from transferable.training.optimiser import Adam, NesterovSGD, Optimiser
from transferable.training.reference import ReferenceRecipe
from transferable.utils.progress import create_progress_bar

Losses = dict[str, Tensor]  # Scalar loss terms by name.
Objective = tuple[Losses, Sequence[nn.Module]]  # Loss terms and the networks that minimise them.

# Number of steps between two calls of `TrainedMethod.draw`, and between two loss records.
REFRESH_STEPS = 50
# With more parameters than this, as in a backbone, a fit occupies a GPU and does not share it.
MAX_CONCURRENT_PARAMETERS = 10**7


class ByDomain(NamedTuple):
    """The source rows and the target rows of a tensor."""

    source: Tensor
    target: Tensor


class Batch(NamedTuple):
    """The inputs of one training step.

    Attributes
    ----------
    source : Tensor
        ``batch_size`` source inputs.
    labels : Tensor
        Class index of each row of `source`.
    target : Tensor
        ``batch_size`` target inputs, or a single one if the method sets ``uses_target = False``.
    source_rows, target_rows : Tensor
        Index of each row in its domain.
    progress : Tensor
        Completed fraction of the current training phase, from 0 to 1.
    ramp_speed : float, default=5.0
        The slope of `ramp` at the start of a phase.
    """

    source: Tensor
    labels: Tensor
    target: Tensor
    source_rows: Tensor
    target_rows: Tensor
    progress: Tensor
    ramp_speed: float = 5.0

    @property
    def inputs(self) -> Tensor:
        """The concatenation of `source` and `target`."""
        return torch.cat([self.source, self.target])

    @property
    def ramp(self) -> Tensor:
        """DANN's loss weight schedule, ``2 / (1 + exp(-2 ramp_speed progress)) - 1``."""
        return torch.tanh(self.ramp_speed * self.progress)

    def split(self, joined: Tensor) -> ByDomain:
        """Split a network's output for `inputs` by domain.

        Parameters
        ----------
        joined : Tensor
            One row for each row of `inputs`.

        Returns
        -------
        source, target : Tensor
            The first and the second half of `joined`.
        """
        return ByDomain(*joined.chunk(2))

    def source_loss(self, joined_logits: Tensor) -> Tensor:
        """Compute the cross-entropy of the source rows against `labels`.

        Parameters
        ----------
        joined_logits : Tensor
            Class logits for each row of `inputs`.

        Returns
        -------
        Tensor
            The mean over the source rows.
        """
        return cross_entropy(self.split(joined_logits).source, self.labels)


Update = Callable[[Batch], Losses]
BatchFactory = Callable[[Tensor], Iterable[Batch]]  # Yields one batch for each progress value.


class Trainer:
    """The networks, the optimiser state and the loss history of one fit."""

    def __init__(
        self,
        networks: list[nn.Module],
        device: torch.device,
        weight_decay: float,
        replay: bool,
        recipe: ReferenceRecipe | None = None,
    ):
        """Move `networks` to `device`. With `replay`, a GPU runs each step as a CUDA graph.

        A `recipe` replaces Adam with SGD, and sets the schedules.
        """
        self.recipe = recipe
        self.networks, self.device = nn.ModuleList(networks).to(device), device
        self.weight_decay, self.replay = weight_decay, replay and device.type == "cuda"
        self.step_count = 0
        # Step count, term names and mean values. Reading a value would synchronise with the GPU.
        self.loss_records: list[tuple[int, list[str], Tensor]] = []

    def run_phase(self, update: Update, steps: int, rate: float, batches: BatchFactory) -> None:
        """Call `update` on `steps` batches, with a new optimiser and initial learning `rate`."""
        self.optimiser: Optimiser = (
            NesterovSGD(self.networks, self.weight_decay, self.recipe)
            if self.recipe
            else Adam(self.networks, self.weight_decay)
        )
        self.networks.train()
        run_step: Callable[..., Tensor] = partial(self._run_step, update, rate)
        if self.replay:
            run_step = CudaGraphStep(run_step)
        is_small = sum(map(Tensor.numel, self.networks.parameters())) <= MAX_CONCURRENT_PARAMETERS
        starts = range(0, steps, REFRESH_STEPS)
        for start in create_progress_bar(starts, "Training", unit_scale=REFRESH_STEPS, leave=False):
            indices = torch.arange(start, min(start + REFRESH_STEPS, steps), device=self.device)
            total = torch.zeros((), device=self.device)
            for batch in batches(indices / steps):
                total = total + run_step(*batch[:-1])  # The fields that are tensors.
            self.step_count += len(indices)
            self.loss_records.append((self.step_count, self.loss_names, total / len(indices)))
            if is_small:
                yield_to_other_jobs()

    def descend(self, objectives: Sequence[Objective]) -> None:
        """Compute the gradients of all `objectives`, then take one optimiser step."""
        gradients: dict[Tensor, Tensor] = {}
        for number, (losses, networks) in enumerate(objectives, 1):
            first, *rest = losses.values()
            retain_graph = number < len(objectives)
            gradients |= self.optimiser.compute_gradients(sum(rest, first), networks, retain_graph)
        self.optimiser.apply_gradients(gradients, self.learning_rate)

    def set_matmul_dtype(self, dtype: torch.dtype) -> None:
        """Run the large matrix products of all networks in `dtype`."""
        for module in self.networks.modules():
            if isinstance(module, MixedPrecisionLinear):
                module.matmul_dtype = dtype

    def _run_step(self, update: Update, initial_rate: float, *batch_fields: Any) -> Tensor:
        batch, decay = Batch(*batch_fields), 10.0
        if self.recipe:
            batch, decay = batch._replace(ramp_speed=self.recipe.ramp_speed), self.recipe.rate_decay
        self.learning_rate = initial_rate * (1 + decay * batch.progress) ** -0.75
        losses = update(batch)
        self.loss_names = list(losses)
        with torch.no_grad():
            return torch.stack(list(losses.values()))
