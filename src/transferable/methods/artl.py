"""ARTL: adaptation regularisation based transfer learning."""

from transferable.settings import Fraction
from transferable.solvers.alignment_classifier import AlignmentClassifier


class ARTL(AlignmentClassifier):
    """Adaptation regularisation, in its least-squares form.

    Each round solves for the coefficients A, and relabels the target by K A::

        minimise ||E (Y - K A)||^2 + eta tr(A' K A) + tr(A' K (lambda M + rho L) K A)
        M = (1 - mu) M0 + mu Mc

    K is a Gaussian kernel on L2-normalised rows, E selects the source rows, Y holds their one-hot
    labels and L is the Laplacian of the k-NN graph. M0 and Mc are the marginal and conditional MMD
    matrices, and Mc uses the current pseudo-labels.

    Parameters
    ----------
    mu : float or None, default=0.5
        Weight of the conditional MMD, from 0 to 1. The default weights both terms equally. If None,
        it is estimated in each round, as in `MDA`.

    References
    ----------
    Long, Wang, Ding, Pan, Yu, "Adaptation regularization: a general framework for transfer
    learning", TKDE 2014.

    Examples
    --------
    >>> from transferable import ARTL
    >>> from sklearn.datasets import make_blobs
    >>> X, y = make_blobs(n_features=10, random_state=0)
    >>> ARTL().fit(X, y, X_target=X + 1).score(X + 1, y)
    1.0
    """

    title = "ARTL"

    mu: Fraction | None = 0.5
