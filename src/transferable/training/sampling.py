"""Samplers of the row indices of training batches."""

import torch
from torch import Tensor


class RandomBatchSampler:
    """Full batches from consecutive random permutations of `indices`."""

    def __init__(self, indices: Tensor, batch_size: int):
        self.indices, self.batch_size, self.queue = indices, batch_size, indices[:0]

    def take_batches(self, batch_count: int) -> Tensor:
        """Return the next indices, with shape (batch_count, batch_size)."""
        index_count = batch_count * self.batch_size
        epoch_count = -((len(self.queue) - index_count) // len(self.indices))
        epochs = [self.indices[torch.randperm(len(self.indices))] for _ in range(epoch_count)]
        queue = torch.cat([self.queue, *epochs])
        self.queue = queue[index_count:]
        return queue[:index_count].view(batch_count, self.batch_size)


def sample_indices_by_class(labels: Tensor, classes: Tensor) -> Tensor:
    """For each element of `classes`, sample an index at which `labels` has that value."""
    counts = labels.bincount()
    starts = counts.cumsum(0) - counts
    offsets = torch.randint(2**31, classes.shape) % counts[classes]
    return labels.argsort(stable=True)[starts[classes] + offsets]
