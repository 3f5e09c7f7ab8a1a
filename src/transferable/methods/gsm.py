"""GSM: geodesic sampling on manifolds."""

import torch
from torch import Tensor

from transferable.model.estimator import Problem
from transferable.model.layers import Layer, Project
from transferable.settings import Count
from transferable.solvers.alignment_classifier import AlignmentClassifier
from transferable.solvers.geodesic import compute_domain_bases


class GSM(AlignmentClassifier):
    """Geodesic sampling on manifolds, on the sphere.

    The PCA bases Ps and Pt of the domains are two points on a sphere, at the angle a. Rows are
    projected on bases sampled from the arc between them, and `MDA` is fitted on the result::

        P(t) = (sin((1 - t) a) Ps + sin(t a) Pt) / sin(a)
        z = [P(0)' x, ..., P(1)' x]

    Every P(t) is a combination of Ps and Pt, so ``2 dimensions`` columns give the distances of z.

    Parameters
    ----------
    dimensions : int, default=20
        Dimension of each domain's PCA subspace. It is limited to half the feature count.
    samples : int, default=200
        Number of evenly spaced values of t from 0 to 1.

    References
    ----------
    Zhang, Xie, Davison, "Transductive learning via improved geodesic sampling", BMVC 2019.

    Examples
    --------
    >>> from transferable import GSM
    >>> from sklearn.datasets import make_blobs
    >>> X, y = make_blobs(n_features=10, random_state=0)
    >>> GSM().fit(X, y, X_target=X + 1).score(X + 1, y)
    1.0
    """

    title = "GSM"

    dimensions: Count = 20
    samples: Count = 200

    def fit_feature_map(self, problem: Problem) -> list[Layer]:
        source, target = self.load_dense_domains(problem)
        start, end = compute_domain_bases(source, target, self.dimensions)
        return [Project(compute_arc_factor(start, end, self.samples))]


def compute_arc_factor(start: Tensor, end: Tensor, count: int) -> Tensor:
    """Return S such that S S' is the sum of P P' over `count` bases P from `start` to `end`."""
    angle = torch.cosine_similarity(start.flatten(), end.flatten(), 0).clamp(-1, 1).acos()
    angle, times = angle.clamp(1e-6, torch.pi - 1e-6), torch.linspace(0, 1, count).to(start)
    weights = (torch.stack([1 - times, times], 1) * angle).sin() / angle.sin()
    factor = torch.linalg.qr(weights).R
    return torch.cat([row[0] * start + row[1] * end for row in factor], 1).float()
