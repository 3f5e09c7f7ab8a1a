"""BSP: domain-adversarial training with a penalty on each batch's largest singular value."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from transferable.methods.dann import DANN
from transferable.settings import Weight
from transferable.training.loop import CACHED_FEATURES_NOTE, Batch, Losses

_SQUARING_COUNT = 5  # The power iteration raises the Gram matrix to the power 2 ** this.


class BSP(DANN):
    """Batch spectral penalisation of `DANN`.

    With s the largest singular value of a batch's h, the encoder minimises::

        cross-entropy - weight ramp domain loss + penalty (s(source)^2 + s(target)^2)

    Parameters
    ----------
    penalty : float, default=1e-5
        Weight of the spectral penalty.

    References
    ----------
    Chen, Wang, Long, Wang, "Transferability vs. discriminability", ICML 2019.
    """

    title = "BSP"
    note = CACHED_FEATURES_NOTE

    penalty: Weight = 1e-5

    def losses(self, batch: Batch) -> Losses:
        hidden, logits = self.forward(batch.inputs)
        values = compute_squared_spectral_norms(hidden.unflatten(0, (2, -1)))
        spectral_loss = self.penalty * values.sum()
        return self.compute_adversarial_losses(batch, hidden, logits) | {"spectral": spectral_loss}


def compute_squared_spectral_norms(batches: Tensor) -> Tensor:
    """Compute the squared largest singular value of each matrix, by power iteration.

    The matrices are non-negative, so the iteration can start from a vector of ones.
    """
    power = gram = batches @ batches.mT
    with torch.no_grad():
        for _ in range(_SQUARING_COUNT):
            power = normalize(power, dim=(1, 2))
            power = power @ power
        vectors = normalize(power.sum(2, keepdim=True), dim=1)
    return (vectors.mT @ gram @ vectors).flatten()
