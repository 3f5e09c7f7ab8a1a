"""MEDA: manifold embedded distribution alignment."""

from transferable.model.estimator import Problem
from transferable.model.layers import Layer, Project
from transferable.settings import Count
from transferable.solvers.alignment_classifier import AlignmentClassifier
from transferable.solvers.geodesic import Geodesic


class MEDA(AlignmentClassifier):
    """Manifold embedded distribution alignment.

    Both domains are mapped by the square root of the kernel G of `GFK`. The objective of `MDA` is
    then solved on the mapped rows::

        z = G^(1/2) x
        minimise ||E (Y - K A)||^2 + eta tr(A' K A) + tr(A' K (lambda M + rho L) K A)

    Parameters
    ----------
    dimensions : int, default=20
        Dimension of each domain's PCA subspace. It is limited to half the feature count.

    References
    ----------
    Wang, Feng, Chen, Yu, Huang, Yu, "Visual domain adaptation with manifold embedded distribution
    alignment", ACM Multimedia 2018.

    Examples
    --------
    >>> from transferable import MEDA
    >>> from sklearn.datasets import make_blobs
    >>> X, y = make_blobs(n_features=10, random_state=0)
    >>> MEDA().fit(X, y, X_target=X + 1).score(X + 1, y)
    1.0
    """

    title = "MEDA"

    dimensions: Count = 20

    def fit_feature_map(self, problem: Problem) -> list[Layer]:
        source, target = self.load_dense_domains(problem)
        return [Project(Geodesic(source, target, self.dimensions).compute_flow_factor())]
