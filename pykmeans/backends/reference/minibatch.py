"""`MiniBatchUpdater` in terms of the reference backend's stateless methods."""

import numpy as np

from pykmeans.arrays.types import Centers, Indices, Labels, LocalRows, Weights, densify_rows
from pykmeans.backends.protocol import LocalBackend, RunningSums


class ReferenceMiniBatchUpdater:
    def __init__(self, backend: LocalBackend, centers: Centers, running_sums: RunningSums) -> None:
        self.running_sums = running_sums
        self._backend, self._centers = backend, centers

    def get_centers(self) -> Centers:
        return self._centers

    def accumulate_batch(self, rows: LocalRows, indices: Indices | None, weights: Weights) -> float:
        batch = rows if indices is None else rows[indices]
        self._centers, inertia = self._backend.accumulate_batch(
            batch, weights, self._centers, self.running_sums
        )
        return inertia

    def evaluate_rows(self, rows: LocalRows, weights: Weights) -> tuple[Labels, float]:
        labels = self._backend.predict(rows, self._centers)
        return labels, self._backend.compute_inertia(rows, weights, self._centers, labels)

    def find_reassignable_clusters(
        self, low_weight_clusters: list[int], weights: list[float], cost_limit: float
    ) -> list[int]:
        other_centers = np.delete(self._centers, low_weight_clusters, axis=0)
        return [
            j
            for j, weight in zip(low_weight_clusters, weights, strict=True)
            if weight * self._backend.compute_inertia(self._centers[[j]], None, other_centers)
            < cost_limit
        ]

    def reset_clusters(
        self,
        rows: LocalRows,
        indices: Indices,
        low_weight_clusters: list[int],
        clusters: list[int],
        seed_weights: list[float],
    ) -> None:
        seed_rows = densify_rows(rows[indices])
        other_centers = np.delete(self._centers, low_weight_clusters, axis=0)
        nearest_centers = other_centers[self._backend.predict(seed_rows, other_centers)]
        seeds = np.vstack([seed_rows, nearest_centers])
        weights, labels = np.repeat(seed_weights, len(clusters)), np.array(clusters * 2, np.int32)
        self._centers, _ = self._backend.accumulate_batch(
            seeds, weights, self._centers, self.running_sums, labels
        )
