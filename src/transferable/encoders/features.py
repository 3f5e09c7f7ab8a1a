"""The output of an image or text backbone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Features:
    """Feature rows, and the precision in which they were computed."""

    rows: np.ndarray
    precision: str

    @classmethod
    def from_shards(cls, shards: Sequence[Features]) -> Features:
        """Concatenate `shards`. On a cluster, their precisions may differ."""
        precision = " and ".join(sorted({shard.precision for shard in shards}))
        return cls(np.concatenate([shard.rows for shard in shards]), precision)
