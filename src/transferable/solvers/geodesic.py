"""The PCA subspaces of two domains, and the geodesic between them."""

import torch
from torch import Tensor

from transferable.solvers.subspaces import compute_principal_directions


def compute_domain_bases(source: Tensor, target: Tensor, dimensions: int) -> tuple[Tensor, Tensor]:
    """Return the float64 PCA bases of both domains, with equally many columns.

    Each direction has the sign that makes its largest entry positive, as in MATLAB's `pca`.
    """
    rank = min(dimensions, source.shape[1] // 2)
    bases = [compute_principal_directions(rows, rank).double() for rows in (source, target)]
    bases = [basis * basis.gather(0, basis.abs().argmax(0, True)).sign() for basis in bases]
    start, end = (basis[:, : min(b.shape[1] for b in bases)] for basis in bases)
    return start, end


class Geodesic:
    """The geodesic between the PCA subspaces of `source` and `target` (Gong et al. 2012)."""

    def __init__(self, source: Tensor, target: Tensor, dimensions: int):
        start, end = compute_domain_bases(source, target, dimensions)
        left, cosines, right = torch.linalg.svd(start.T @ end)
        # The principal vectors pair the columns, which also fixes their arbitrary signs.
        self.start, self.end = start @ left, end @ right.T
        self.angles = cosines.clamp(0, 1).acos()

    def compute_flow_factor(self) -> Tensor:
        """Return S such that S S' is the integral of the projections along the geodesic."""
        angles = self.angles.clamp(min=1e-3)  # Directions at a smaller angle are treated as equal.
        normal = (self.end - self.start * angles.cos()) / angles.sin() * (self.angles > 1e-3)
        a = 0.5 + (2 * angles).sin() / (4 * angles)
        b = (1 - (2 * angles).cos()) / (4 * angles)
        c = (1 - a - b**2 / a).clamp(min=0)
        return torch.cat([(self.start * a + normal * b) / a.sqrt(), normal * c.sqrt()], 1).float()
