"""Seeded sampling of rows without replacement."""

import numpy as np


def sample_indices(
    row_count: int, max_count: int, rng: np.random.Generator | int = 0, *, sort: bool = True
) -> np.ndarray:
    """Draw at most `max_count` distinct indices below `row_count`, using a generator or a seed."""
    indices = np.random.default_rng(rng).permutation(row_count)[:max_count]
    return np.sort(indices) if sort else indices
