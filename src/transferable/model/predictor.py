"""The result of fitting any method: layers that map a row to class probabilities."""

from dataclasses import dataclass

import numpy as np
import torch

from transferable.domains import Matrix
from transferable.model.layers import Layer
from transferable.model.loaders import BatchLoader, apply_layers_in_blocks
from transferable.runtime.compute.pickling import DevicePortableMixin


@dataclass
class Predictor(DevicePortableMixin):
    """A fitted classifier, independent of the method that produced it.

    Parameters
    ----------
    representation : list of Layer
        The layers from an input row to its representation.
    head : list of Layer
        The layers from the representation to class probabilities.
    device : torch.device
        The device of the layers' tensors.
    """

    representation: list[Layer]
    head: list[Layer]
    device: torch.device

    @property
    def layers(self) -> list[Layer]:
        return self.representation + self.head

    def transform(self, rows: Matrix | BatchLoader) -> np.ndarray:
        """Compute the float32 representation of `rows`."""
        return self._apply_layers(self.representation, rows)

    def predict_proba(self, rows: Matrix | BatchLoader) -> np.ndarray:
        """Compute the class probabilities of `rows`, renormalised in float64."""
        probabilities = self._apply_layers(self.layers, rows).astype(np.float64)
        return probabilities / probabilities.sum(1, keepdims=True)

    def _get_tensor_device(self) -> torch.device:
        return self.device

    def _apply_layers(self, layers: list[Layer], rows: Matrix | BatchLoader) -> np.ndarray:
        if not isinstance(rows, BatchLoader):
            rows = rows.astype(np.float32, copy=False)
        return apply_layers_in_blocks(rows, layers, self.device).cpu().numpy()
