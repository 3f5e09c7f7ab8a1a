"""Class centroids and k-means on the unit sphere."""

from torch import Tensor
from torch.nn.functional import normalize, one_hot

from transferable.runtime.compute.matmul import multiply_without_grad


def sum_by_class(rows: Tensor, labels: Tensor, class_count: int) -> Tensor:
    """Return the sum of the `rows` of each class, in a deterministic order of addition."""
    if rows.is_cpu:
        return rows.new_zeros(class_count, rows.shape[1]).index_add_(0, labels, rows)
    return one_hot(labels, class_count).T.to(rows) @ rows  # CUDA's index_add_ is nondeterministic.


def compute_class_directions(rows: Tensor, labels: Tensor, class_count: int) -> Tensor:
    """Return the L2-normalised mean of the `rows` of each class, or zeros for an empty class."""
    return normalize(sum_by_class(rows, labels, class_count))


def run_spherical_kmeans(rows: Tensor, centres: Tensor, max_iterations: int) -> Tensor:
    """Cluster `rows` from the initial unit `centres`. An empty cluster keeps its centre."""
    labels = None
    for _ in range(max_iterations):
        previous, labels = labels, multiply_without_grad(rows, centres.T).argmax(1)
        if previous is not None and labels.equal(previous):
            break
        updated = compute_class_directions(rows, labels, len(centres))
        centres = updated.where(updated.any(1, keepdim=True), centres)
    return centres
