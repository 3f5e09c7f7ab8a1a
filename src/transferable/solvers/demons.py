"""Thirion's demons registration of two matrices, which SSD treats as grey images."""

import numpy as np
from scipy import ndimage

_SSIM_WINDOW = 7


def register_images(
    moving: np.ndarray, fixed: np.ndarray, phases: int, steps: int, alpha: float, sigma: float
) -> np.ndarray:
    """Warp `moving` towards `fixed`, and return the phase's result that is most similar to it."""
    grid, results = np.indices(moving.shape, np.float64), []
    for _ in range(phases):
        start, field = moving, np.zeros_like(grid)
        for step in range(steps):
            error = moving - fixed
            update = sum(_compute_force(image, error, alpha) for image in (moving, fixed))
            field -= ndimage.gaussian_filter(update, (0, sigma, sigma)) if step else update
            moving = ndimage.map_coordinates(start, grid + field, order=1, mode="nearest")
        results.append(moving)
    return max(results, key=lambda result: compute_structural_similarity(result, fixed))


def compute_structural_similarity(first: np.ndarray, second: np.ndarray) -> float:
    """Compute the mean SSIM over uniform windows, with the value range of `second`."""
    a, b, aa, bb, ab = (
        ndimage.uniform_filter(image, _SSIM_WINDOW)
        for image in (first, second, first**2, second**2, first * second)
    )
    c1, c2 = (np.array([0.01, 0.03]) * (np.ptp(second) or 1)) ** 2
    luminance = (2 * a * b + c1) / (a**2 + b**2 + c1)
    return float((luminance * (2 * (ab - a * b) + c2) / (aa - a**2 + bb - b**2 + c2)).mean())


def _compute_force(image: np.ndarray, error: np.ndarray, alpha: float) -> np.ndarray:
    """Compute the displacement along each axis that would explain `error` by `image`'s gradient."""
    gradient = np.stack([ndimage.correlate1d(image, [-0.5, 0, 0.5], axis) for axis in (0, 1)])
    denominator = np.square(gradient).sum(0) + (alpha * error) ** 2
    return error * gradient / np.where(denominator > 0, denominator, 1)
