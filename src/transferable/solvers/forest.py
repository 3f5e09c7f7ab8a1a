"""Extremely randomised trees, fitted by scikit-learn and stored as arrays."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import torch
from torch import Tensor

from transferable.model.layers import Layer
from transferable.model.trees import Trees

# Above this row count each tree is fitted on its own sample, which bounds its time and size.
MAX_ROWS_PER_TREE = 20_000


def fit_extra_trees(
    rows: Tensor, labels: Tensor, class_count: int, tree_count: int = 100, seed: int | None = 0
) -> list[Layer]:
    """Fit `tree_count` trees, and return the layers from a row to probabilities.

    Up to `MAX_ROWS_PER_TREE` rows, they equal `ExtraTreesClassifier(random_state=seed)`.
    """
    seeds = np.random.RandomState(seed).randint(np.iinfo(np.int32).max, size=tree_count)
    fit_tree = partial(_fit_tree, rows.float().cpu().numpy(), labels.cpu().numpy(), class_count)
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        columns, thresholds, jumps, impure_leaves = zip(*pool.map(fit_tree, seeds), strict=True)
    # The leaf table has one row per class for all pure leaves, then each tree's impure leaves.
    offset = 0
    for tree_jumps, tree_leaves in zip(jumps, impure_leaves, strict=True):
        tree_jumps[tree_jumps <= -class_count] -= offset
        offset += len(tree_leaves)
    arrays = (
        np.cumsum([0, *map(len, jumps[:-1])], dtype=np.int32),
        np.concatenate(columns, dtype=np.int32),
        np.concatenate(thresholds),
        np.concatenate(jumps, dtype=np.int32),
        np.concatenate([np.eye(class_count), *impure_leaves], dtype=np.float32),
    )
    return [Trees(*(torch.from_numpy(array).to(rows.device) for array in arrays))]


def _fit_tree(X: np.ndarray, y: np.ndarray, class_count: int, seed: int) -> tuple[np.ndarray, ...]:
    """Return one tree's split columns, thresholds, jumps and impure leaf probabilities."""
    from sklearn.tree import ExtraTreeClassifier  # Imported lazily, as it is slow.

    if len(X) > MAX_ROWS_PER_TREE:
        # `choice` avoids the permutation of all rows that `sample_indices` would make per tree.
        indices = np.random.default_rng(seed).choice(len(X), MAX_ROWS_PER_TREE, replace=False)
        X, y = X[indices], y[indices]
    model = ExtraTreeClassifier(random_state=seed).fit(X, y, check_input=False)
    tree, proportions = model.tree_, model.tree_.value[:, 0]
    is_leaf = tree.children_right < 0
    is_impure = is_leaf & (np.count_nonzero(proportions, axis=1) > 1)
    impure_leaves = np.zeros((is_impure.sum(), class_count), np.float32)
    impure_leaves[:, model.classes_] = proportions[is_impure]
    leaf_indices = model.classes_[proportions.argmax(1)]
    leaf_indices[is_impure] = class_count + np.arange(len(impure_leaves))
    # Nodes are numbered depth first, so a left child is always the next node.
    jumps = np.where(is_leaf, -leaf_indices, tree.children_right - np.arange(tree.node_count))
    # Rounding a threshold down to float32 keeps every float32 value on the same side of it.
    thresholds = tree.threshold.astype(np.float32)
    np.nextafter(thresholds, np.float32(-np.inf), out=thresholds, where=thresholds > tree.threshold)
    return tree.feature.clip(min=0), thresholds, jumps, impure_leaves
