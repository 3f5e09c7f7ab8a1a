"""Label propagation on a graph. Zhou et al., "Learning with local and global consistency", 2003."""

from collections.abc import Callable

from torch import Tensor


def propagate_labels(
    seeds: Tensor, average_neighbours: Callable[[Tensor], Tensor], alpha: float, step_count: int
) -> Tensor:
    """Iterate F = (1 - alpha) Y + alpha S F for `step_count` steps, starting from F = Y.

    Y is `seeds`, and `average_neighbours` multiplies by the normalised adjacency matrix S. A label
    propagates over about 1 / (1 - `alpha`) edges.
    """
    scores = seeds
    for _ in range(step_count):
        scores = seeds.lerp(average_neighbours(scores), alpha)
    return scores
