"""The singular value spectrum of a weight matrix."""

import numpy as np


def compute_relative_singular_values(weights: np.ndarray) -> np.ndarray:
    """Return the singular values of `weights` divided by their mean, in descending order."""
    values = np.linalg.svd(weights.astype(np.float64), compute_uv=False)
    return values / (values.mean() or 1)
