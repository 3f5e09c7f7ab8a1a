"""mSDA: marginalised stacked denoising autoencoders."""

import torch

from transferable.encoders.msda import fit_denoisers
from transferable.model.estimator import Problem
from transferable.model.predictor import Predictor
from transferable.settings import Count, Dropout, Positive
from transferable.solvers.closed_form import ClosedForm
from transferable.solvers.linear_svm import fit_linear_svm


class MSDA(ClosedForm):
    """Marginalised stacked denoising autoencoders, followed by a linear SVM.

    Each layer is the linear map W that best reconstructs the rows of both domains from their
    dropout-corrupted copies, followed by tanh::

        minimise E ||x - W dropout(x)||^2
        h = tanh(W x)

    The SVM is fitted on the concatenation of the input and the output of every layer.

    Parameters
    ----------
    layers : int, default=5
        Number of stacked layers.
    noise : float, default=0.7
        Probability that a feature is set to zero.
    cost : float or None, default=None
        Weight C of the SVM's loss. If None, it is selected by three-fold cross-validation on the
        source.

    References
    ----------
    Chen, Xu, Weinberger, Sha, "Marginalized denoising autoencoders for domain adaptation", ICML
    2012.

    Examples
    --------
    >>> from transferable import MSDA
    >>> from sklearn.datasets import make_blobs
    >>> X, y = make_blobs(n_features=10, random_state=0)
    >>> MSDA().fit(X, y, X_target=X + 1).score(X + 1, y)
    0.99
    """

    title = "mSDA"

    layers: Count = 5
    noise: Dropout = 0.7
    cost: Positive | None = None

    def get_mmd_weight(self) -> float:
        """Return the weight of the linear MMD penalty in each layer, which mSDA does not have."""
        return 0.0

    def learn(self, problem: Problem) -> Predictor:
        float_count = (self.layers + 3) * problem.source.shape[1] ** 2
        self.check_memory_limit(problem, self.layers + 1, float_count)
        domains, device = [problem.source, problem.target], problem.device
        mmd_weight = self.get_mmd_weight()
        encoder, codes = fit_denoisers(domains, self.layers, self.noise, device, mmd_weight)
        source = torch.from_numpy(codes[0]).to(device)
        head = fit_linear_svm(source, problem.labels, problem.classes, self.cost)
        return Predictor(encoder, head, device)
