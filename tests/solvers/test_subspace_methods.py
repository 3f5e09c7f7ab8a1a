"""GSM's arc between two bases, and SSD's registration of them."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from transferable.methods.gsm import compute_arc_factor
from transferable.solvers.demons import compute_structural_similarity, register_images


@given(st.integers(0, 999), st.integers(1, 30))
def test_arc_factor_gives_the_inner_products_of_all_sampled_bases(seed, count):
    start, end = np.linalg.qr(np.random.default_rng(seed).normal(size=(2, 9, 3))).Q
    u, v = start / np.linalg.norm(start), end / np.linalg.norm(end)
    angle, normal = np.arccos((u * v).sum()), v - u * (u * v).sum()
    normal /= np.linalg.norm(normal)
    bases = [np.cos(t * angle) * u + np.sin(t * angle) * normal for t in np.linspace(0, 1, count)]
    factor = compute_arc_factor(torch.tensor(start), torch.tensor(end), count).numpy()
    np.testing.assert_allclose(factor @ factor.T, 3 * sum(P @ P.T for P in bases), atol=1e-4)


def test_demons_undo_a_translation():
    rows, columns = np.indices((30, 30))
    moving, fixed = (np.exp(-((rows - r) ** 2 + (columns - 15) ** 2) / 30) for r in (12, 16))
    warped = register_images(moving, fixed, phases=3, steps=30, alpha=2.5, sigma=1)
    assert np.linalg.norm(warped - fixed) < 0.05 * np.linalg.norm(moving - fixed)
    similarities = [compute_structural_similarity(x, fixed) for x in (moving, warped, fixed)]
    assert similarities[0] < similarities[1] < similarities[2] == pytest.approx(1)
