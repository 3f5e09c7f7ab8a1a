"""An approximation of TDA: transfer denoising autoencoders."""

from transferable.methods.msda import MSDA
from transferable.settings import Weight


class TDA(MSDA):
    """An approximation of transfer denoising autoencoders.

    No full description of the method is available. Here each layer of `MSDA` also penalises the
    linear MMD between the outputs for the two domains, in closed form and without fine-tuning::

        minimise E ||x - W dropout(x)||^2 + weight ||W E (dropout(xs) - dropout(xt))||^2

    Parameters
    ----------
    weight : float, default=10.0
        Weight of the MMD penalty. At 0, the method is `MSDA`.

    References
    ----------
    Long, Wang, Cao, Sun, Yu, "Deep learning of transferable representation for scalable domain
    adaptation", TKDE 2016.

    Examples
    --------
    >>> from transferable import TDA
    >>> from sklearn.datasets import make_blobs
    >>> X, y = make_blobs(n_features=10, random_state=0)
    >>> TDA().fit(X, y, X_target=X + 1).score(X + 1, y)
    0.99
    """

    title = "TDA (approximation)"
    note = (
        "our approximation, mSDA with a linear MMD penalty: the method's details are not available"
    )

    weight: Weight = 10.0

    def get_mmd_weight(self) -> float:
        return self.weight
