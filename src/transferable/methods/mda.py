"""MDA: modified distribution alignment."""

from transferable.solvers.alignment_classifier import AlignmentClassifier


class MDA(AlignmentClassifier):
    """Modified distribution alignment: MEDA without the geodesic flow.

    Each round estimates mu, solves for the coefficients A, and relabels the target by K A::

        minimise ||E (Y - K A)||^2 + eta tr(A' K A) + tr(A' K (lambda M + rho L) K A)
        M = (1 - mu) M0 + mu Mc

    K is a Gaussian kernel on L2-normalised rows, E selects the source rows, Y holds their one-hot
    labels and L is the Laplacian of the k-NN graph. M0 and Mc are the marginal and conditional MMD
    matrices, and Mc uses the current pseudo-labels.

    References
    ----------
    Zhang, Davison, "Modified distribution alignment for domain adaptation with pre-trained
    Inception ResNet", arXiv:1904.02322.

    Examples
    --------
    >>> from transferable import MDA
    >>> from sklearn.datasets import make_blobs
    >>> X, y = make_blobs(n_features=10, random_state=0)
    >>> MDA().fit(X, y, X_target=X + 1).score(X + 1, y)
    1.0
    """

    title = "MDA"
