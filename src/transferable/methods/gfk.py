"""GFK: the geodesic flow kernel."""

from transferable.model.estimator import Problem
from transferable.model.layers import Project
from transferable.model.predictor import Predictor
from transferable.settings import Count
from transferable.solvers.closed_form import (
    ClosedForm,
    build_nearest_neighbour_head,
    standardise_mixed_units,
)
from transferable.solvers.geodesic import Geodesic


class GFK(ClosedForm):
    """Geodesic flow kernel.

    The classifier is 1-NN under the metric G, which integrates the projections on all bases P(t)
    along the geodesic from the source's PCA subspace to the target's::

        G = integral from 0 to 1 of P(t) P(t)' dt
        d(x, z)^2 = (x - z)' G (x - z)

    Parameters
    ----------
    dimensions : int, default=20
        Dimension of each domain's PCA subspace. It is limited to half the feature count.

    References
    ----------
    Gong, Shi, Sha, Grauman, "Geodesic flow kernel for unsupervised domain adaptation", CVPR 2012.

    Examples
    --------
    >>> from transferable import GFK
    >>> from sklearn.datasets import make_blobs
    >>> X, y = make_blobs(n_features=10, random_state=0)
    >>> GFK().fit(X, y, X_target=X + 1).score(X + 1, y)
    1.0
    """

    title = "GFK"

    dimensions: Count = 20

    @standardise_mixed_units
    def learn(self, problem: Problem) -> Predictor:
        source, target = self.load_dense_domains(problem)
        flow = Project(Geodesic(source, target, self.dimensions).compute_flow_factor())
        head = build_nearest_neighbour_head(flow(source), problem)
        return Predictor([flow], head, problem.device)
