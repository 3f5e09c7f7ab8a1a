"""SSD: subspace sampling demons."""

import torch

from transferable.model.estimator import Problem
from transferable.model.layers import Layer, Project
from transferable.settings import Count, Positive
from transferable.solvers.alignment_classifier import AlignmentClassifier
from transferable.solvers.demons import register_images
from transferable.solvers.geodesic import compute_domain_bases


class SSD(AlignmentClassifier):
    """Subspace sampling demons.

    The PCA bases Ps and Pt of the domains are treated as grey images, and demons registration warps
    P = Ps towards Pt. With E = P - Pt, each step moves the displacement field by::

        E grad P / (|grad P|^2 + alpha^2 E^2) + E grad Pt / (|grad Pt|^2 + alpha^2 E^2)

    `MDA` is fitted on the projection onto the phase's P with the highest SSIM to Pt. The result
    depends on the order of the columns. The paper states none of the defaults.

    Parameters
    ----------
    dimensions : int, default=20
        Dimension of each domain's PCA subspace. It is limited to half the feature count.
    phases : int, default=3
        Number of registrations, each of which starts from the previous result.
    phase_steps : int, default=10
        Number of steps in each phase.
    alpha : float, default=2.5
        Damping of the displacement. A step moves a value by at most ``1 / alpha`` positions.
    smoothing : float, default=1.0
        Standard deviation of the Gaussian that smooths each step after a phase's first.

    References
    ----------
    Zhang, Davison, "Domain adaptation for object recognition using subspace sampling demons",
    Multimedia Tools and Applications, 2021.

    Examples
    --------
    >>> from transferable import SSD
    >>> from sklearn.datasets import make_blobs
    >>> X, y = make_blobs(n_features=10, random_state=0)
    >>> SSD().fit(X, y, X_target=X + 1).score(X + 1, y)
    1.0
    """

    title = "SSD"
    note = "with our settings of the registration, as the paper states none"

    dimensions: Count = 20
    phases: Count = 3
    phase_steps: Count = 10
    alpha: Positive = 2.5
    smoothing: Positive = 1.0

    def fit_feature_map(self, problem: Problem) -> list[Layer]:
        source, target = self.load_dense_domains(problem)
        bases = compute_domain_bases(source, target, self.dimensions)
        start, end = (basis.cpu().numpy() for basis in bases)
        basis = register_images(
            start, end, self.phases, self.phase_steps, self.alpha, self.smoothing
        )
        return [Project(torch.tensor(basis, dtype=torch.float32, device=problem.device))]
