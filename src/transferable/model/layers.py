"""The non-trainable layers of a fitted classifier. Each maps a 2D tensor to a 2D tensor.

Saved models store the names of these classes and fields, so a change needs a new format version.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from transferable.runtime.compute.matmul import compute_squared_distances, multiply_without_grad

type Layer = Callable[[Tensor], Tensor]


def apply_layers(layers: Sequence[Layer], rows: Tensor) -> Tensor:
    """Apply `layers` to `rows` in order."""
    for layer in layers:
        rows = layer(rows)
    return rows


@dataclass
class UnitRows:
    """L2 normalisation of each row. A zero row stays zero."""

    def __call__(self, rows: Tensor) -> Tensor:
        return F.normalize(rows, eps=1e-30)


@dataclass
class LogCounts:
    """Elementwise ``log(1 + max(x, 0))``."""

    def __call__(self, rows: Tensor) -> Tensor:
        return rows.clamp(min=0).log1p()


@dataclass
class Rescale:
    """Shift and scale: ``(rows - centre) * factor``.

    Parameters
    ----------
    centre : Tensor or float, default=0.0
        The offset of each column, or of all.
    factor : Tensor or float, default=1.0
        The multiplier of each column, or of all.
    """

    centre: Tensor | float = 0.0
    factor: Tensor | float = 1.0

    def __call__(self, rows: Tensor) -> Tensor:
        return (rows - self.centre) * self.factor


@dataclass
class Project:
    """Affine map: ``rows @ matrix + offset``.

    Parameters
    ----------
    matrix : Tensor of shape (n_features, n_outputs)
        The weights.
    offset : Tensor or float, default=0.0
        The bias.
    """

    matrix: Tensor
    offset: Tensor | float = 0.0

    def __call__(self, rows: Tensor) -> Tensor:
        return multiply_without_grad(rows, self.matrix) + self.offset


@dataclass
class Rectify:
    """Leaky ReLU.

    Parameters
    ----------
    slope : float, default=0.0
        The slope for negative inputs. 0 gives ReLU.
    """

    slope: float = 0.0

    def __call__(self, rows: Tensor) -> Tensor:
        return F.leaky_relu(rows, self.slope)


@dataclass
class Tanh:
    """Elementwise hyperbolic tangent."""

    def __call__(self, rows: Tensor) -> Tensor:
        return rows.tanh()


@dataclass
class TanhStack:
    """Concatenation of the input and of every activation of a stack of tanh layers.

    Parameters
    ----------
    layers : list of Layer
        The layers, each of which is followed by tanh.
    """

    layers: list[Layer]

    def __call__(self, rows: Tensor) -> Tensor:
        outputs = [rows]
        for layer in self.layers:
            outputs.append(layer(outputs[-1]).tanh())
        return torch.cat(outputs, 1)


@dataclass
class GaussianKernel:
    """RBF kernel: ``exp(-gamma * |row - anchor|^2)`` for each anchor.

    Parameters
    ----------
    anchors : Tensor of shape (n_anchors, n_features)
        The kernel centres.
    gamma : float
        The inverse squared bandwidth.
    """

    anchors: Tensor
    gamma: float

    def __call__(self, rows: Tensor) -> Tensor:
        return compute_squared_distances(rows, self.anchors).mul_(-self.gamma).exp_()


@dataclass
class ClassDistances:
    """Euclidean distance to the nearest anchor of each class.

    Parameters
    ----------
    anchors : Tensor of shape (n_anchors, n_features)
        The reference rows.
    labels : Tensor of shape (n_anchors,)
        The class index of each anchor.
    classes : int
        The number of classes. A class without an anchor is at infinite distance.
    """

    anchors: Tensor
    labels: Tensor
    classes: int

    def __call__(self, rows: Tensor) -> Tensor:
        distances = compute_squared_distances(rows, self.anchors)
        nearest = distances.new_full((len(rows), self.classes), torch.inf)
        indices = self.labels.expand_as(distances)
        return nearest.scatter_reduce_(1, indices, distances, "amin").sqrt()


@dataclass
class Softmax:
    """Softmax of each row.

    Parameters
    ----------
    sharpness : float, default=1.0
        The inverse temperature. A negative value converts distances to probabilities.
    """

    sharpness: float = 1.0

    def __call__(self, scores: Tensor) -> Tensor:
        return (scores * self.sharpness).softmax(1)


@dataclass
class Logarithm:
    """Elementwise natural logarithm, with inputs clipped below at 1e-30."""

    def __call__(self, probabilities: Tensor) -> Tensor:
        return probabilities.clamp(min=1e-30).log()


@dataclass
class Mean:
    """Elementwise mean of the outputs of parallel branches.

    Parameters
    ----------
    branches : list of list of Layer
        The branches, each of which is applied to the input.
    """

    branches: list[list[Layer]]

    def __call__(self, rows: Tensor) -> Tensor:
        return torch.stack([apply_layers(branch, rows) for branch in self.branches]).mean(0)


@dataclass
class Maximum:
    """Elementwise maximum of the outputs of parallel branches.

    Parameters
    ----------
    branches : list of list of Layer
        The branches, each of which is applied to the input.
    """

    branches: list[list[Layer]]

    def __call__(self, rows: Tensor) -> Tensor:
        return torch.stack([apply_layers(branch, rows) for branch in self.branches]).amax(0)


@dataclass
class Joined:
    """Column-wise concatenation of the outputs of parallel branches.

    Parameters
    ----------
    branches : list of list of Layer
        The branches, each of which is applied to the input.
    """

    branches: list[list[Layer]]

    def __call__(self, rows: Tensor) -> Tensor:
        return torch.cat([apply_layers(branch, rows) for branch in self.branches], 1)


@dataclass
class LastColumns:
    """Selection of the trailing columns.

    Parameters
    ----------
    count : int
        The number of columns to keep.
    """

    count: int

    def __call__(self, rows: Tensor) -> Tensor:
        return rows[:, -self.count :]


@dataclass
class Append:
    """Concatenation of one constant column.

    Parameters
    ----------
    value : float
        The constant.
    """

    value: float

    def __call__(self, rows: Tensor) -> Tensor:
        return F.pad(rows, (0, 1), value=self.value)


@dataclass
class Ranks:
    """Empirical CDF of each column, in which ties count half.

    Parameters
    ----------
    quantiles : Tensor of shape (n_features, n_quantiles)
        The ascending quantiles of each column.
    """

    quantiles: Tensor

    def __call__(self, rows: Tensor) -> Tensor:
        values = rows.T.contiguous()
        below = torch.searchsorted(self.quantiles, values)
        not_above = torch.searchsorted(self.quantiles, values, right=True)
        return (below + not_above).T.contiguous() / (2 * self.quantiles.shape[1])


@dataclass
class NeighbourMean:
    """k-nearest-neighbour regression by Euclidean distance.

    Parameters
    ----------
    anchors : Tensor of shape (n_anchors, n_features)
        The reference rows.
    values : Tensor of shape (n_anchors, n_outputs)
        The output of each anchor.
    count : int
        The number of neighbours to average.
    """

    anchors: Tensor
    values: Tensor
    count: int

    def __call__(self, rows: Tensor) -> Tensor:
        nearest = (
            compute_squared_distances(rows, self.anchors).topk(self.count, largest=False).indices
        )
        return F.embedding_bag(nearest, self.values, mode="mean")


def build_weighted_sum(terms: Sequence[tuple[float, list[Layer]]]) -> Layer:
    """Build a layer that sums the (weight, branch) pairs in `terms`."""
    return Mean([[*branch, Rescale(factor=weight * len(terms))] for weight, branch in terms])
