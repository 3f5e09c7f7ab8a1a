"""Decision trees as a layer. Saved models store the names of this class and its fields."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

# Removing finished traversals costs about as much as one step, so it is done at this interval.
_COMPACTION_INTERVAL = 4


@dataclass
class Trees:
    """Mean class probabilities of a forest whose nodes are stored in flat arrays.

    Every jump is forwards, so every traversal terminates.

    Parameters
    ----------
    roots : Tensor of shape (n_trees,)
        The node index of each tree's root.
    columns, thresholds : Tensor of shape (n_nodes,)
        The split of each node. A row goes to the next node if its value is at most the threshold.
    jumps : Tensor of shape (n_nodes,)
        The offset of each node's right child. A value -k <= 0 marks leaf number k.
    leaves : Tensor of shape (n_leaves, n_classes)
        The class probabilities of each leaf.
    """

    roots: Tensor
    columns: Tensor
    thresholds: Tensor
    jumps: Tensor
    leaves: Tensor

    def __call__(self, rows: Tensor) -> Tensor:
        cells, count = rows.flatten(), len(rows)
        # One traversal per tree and row, grouped by tree for cache locality.
        nodes = self.roots.repeat_interleave(count)
        starts = torch.arange(count, device=rows.device).mul(rows.shape[1]).repeat(len(self.roots))
        active = torch.arange(len(nodes), device=rows.device)
        leaf_ids = torch.empty_like(nodes)
        while len(active):
            for _ in range(_COMPACTION_INTERVAL):
                jumps = self.jumps.index_select(0, nodes)
                values = cells.index_select(0, starts + self.columns.index_select(0, nodes))
                goes_right = values > self.thresholds.index_select(0, nodes)
                nodes = nodes + ((jumps - 1) * goes_right + 1) * (jumps > 0)
            leaf_ids.index_copy_(0, active, -jumps)
            unfinished = (jumps > 0).nonzero().flatten()
            active, nodes, starts = (a.index_select(0, unfinished) for a in (active, nodes, starts))
        return embedding_bag(leaf_ids.view(-1, count).T, self.leaves, mode="mean")
