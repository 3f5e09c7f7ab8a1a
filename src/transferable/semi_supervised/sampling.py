"""A bounded sample of both domains, for selecting rows to label and for learning from them."""

from dataclasses import dataclass

import numpy as np
import torch

from transferable.domains import Matrix
from transferable.model.estimator import Problem
from transferable.model.outliers import clip_outliers
from transferable.model.scaling import choose_scaling
from transferable.runtime.compute.determinism import use_deterministic_cuda
from transferable.runtime.compute.device import choose_float64_device
from transferable.runtime.compute.matmul import compute_squared_distances
from transferable.solvers import feature_space
from transferable.solvers.clustering import sum_by_class
from transferable.solvers.feature_space import FeatureSpace, compute_rms_deviation
from transferable.utils.sampling import sample_indices

MAX_ROWS = 8192  # Per domain. It bounds the fitting time and the model size.
MAX_COMPONENTS = 256
_KMEANS_ITERATIONS = 20


@dataclass(frozen=True)
class DomainSample:
    """Two feature spaces of a row sample. They do not depend on a method or a seed.

    Attributes
    ----------
    target : ndarray or csr_array
        All target rows, unscaled and with outliers clipped.
    target_indices : ndarray
        The index in `target` of each target row of the feature spaces.
    class_count : int
        The number of classes.
    pooled : FeatureSpace
        Both domains, scaled together.
    matched : FeatureSpace
        Each domain centred separately or, for a table, ranked separately.
    """

    target: Matrix
    target_indices: np.ndarray
    class_count: int
    pooled: FeatureSpace
    matched: FeatureSpace

    @classmethod
    @use_deterministic_cuda()
    def from_arrays(cls, source: Matrix, labels: np.ndarray, target: Matrix) -> DomainSample:
        """Sample `source`, whose class indices are `labels`, and `target`."""
        rng, device = np.random.default_rng(0), choose_float64_device()
        source, target = (clip_outliers(X.astype(np.float32, copy=False)) for X in (source, target))
        source_indices = sample_indices(source.shape[0], MAX_ROWS, rng)
        target_indices = sample_indices(target.shape[0], MAX_ROWS, rng)
        domains = [source[source_indices], target[target_indices]]
        class_count, feature_count = int(labels.max()) + 1, source.shape[1]
        source_labels = torch.as_tensor(labels[source_indices], device=device)
        problem = Problem(domains[0], source_labels, domains[1], class_count, device)
        scaling = choose_scaling(problem)
        pooled = FeatureSpace.from_reduction(problem, scaling, MAX_COMPONENTS)
        space, normaliser = pooled, feature_space.fit_centring
        if scaling == "columns" and feature_count <= MAX_COMPONENTS:
            space, normaliser = FeatureSpace.from_problem(problem), feature_space.fit_ranks
        prior = feature_space.compute_class_prior(source_labels, class_count)
        matched = space.normalise_per_domain(normaliser, None, prior)
        return cls(target, target_indices, class_count, pooled.standardise(), matched.standardise())

    @property
    def device(self) -> torch.device:
        return self.pooled.rows.device

    def select_representative_rows(self, count: int) -> np.ndarray:
        """Return the target indices nearest to `count` k-means centres, largest cluster first."""
        # Ranks are robust to heavy tails, but only the pooled space shows a small distant cluster.
        spaces = self.matched.target, self.pooled.target
        rows = torch.cat([X / (compute_rms_deviation(X) or 1) for X in spaces], 1).cpu()
        if not (count := min(count, len(rows))):
            return self.target_indices[:0]
        from sklearn.cluster import kmeans_plusplus  # Deferred: the import is slow.

        centres = rows[kmeans_plusplus(rows.double().numpy(), count, random_state=0)[1]]
        # scikit-learn's Lloyd iterations sum in an order that depends on the thread count.
        for _ in range(_KMEANS_ITERATIONS):
            clusters = compute_squared_distances(rows, centres).argmin(1)
            sizes = clusters.bincount(minlength=count)[:, None]
            centres = (sum_by_class(rows, clusters, count) / sizes).where(sizes > 0, centres)
        distances = compute_squared_distances(centres, rows)
        indices = []
        for cluster in sizes.flatten().argsort(descending=True, stable=True):
            indices.append(int(distances[cluster].argmin()))
            distances[:, indices[-1]] = torch.inf
        return self.target_indices[indices]
