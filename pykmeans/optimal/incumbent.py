"""The incumbent: the best clustering so far, whose cost is an upper bound on the optimum."""

import math

import numpy as np

from pykmeans.algorithms.means import compute_means
from pykmeans.arrays.types import DenseRows, Indices, Labels, Weights, get_center_dtype
from pykmeans.backends.jobs import FitJob
from pykmeans.backends.protocol import LocalBackend
from pykmeans.optimal.points import Points


def compute_partition_centers(
    backend: LocalBackend, rows: DenseRows, weights: Weights, labels: Labels, k: int
) -> DenseRows:
    """The correctly rounded mean of each of k clusters. An empty cluster gets the last row."""
    # Adding 0 turns -0.0 into 0.0.
    default_centers = np.tile(rows[-1].astype(get_center_dtype(rows)) + 0, (k, 1))
    return compute_means(backend, rows, weights, labels, default_centers)


class Incumbent:
    """The lowest-cost partition of `points` so far: one label per point, and its scaled `cost`.

    `run_starts` has the index of the first row of each run of equal `rows`. A run is one point.
    """

    labels: Labels

    def __init__(
        self, backend: LocalBackend, rows: DenseRows, weights: Weights, run_starts: Indices, k: int
    ) -> None:
        self.backend, self.rows, self.weights, self.k = backend, rows, weights, k
        self.run_starts = run_starts
        self.points = Points.from_rows(rows, weights, run_starts)
        self.cost = math.inf

    def update_if_better(self, centers: DenseRows) -> None:
        """Assign each point to the nearest of `centers`, and keep the labels if they cost less."""
        labels = self.backend.predict(self.rows, centers)[self.run_starts]
        if (cost := self.points.compute_cost(labels)) < self.cost:
            self.labels, self.cost = labels, cost

    def run_local_search(self, point_indices: Indices, labels: Labels) -> None:
        """Run Hartigan-Wong on all rows, and keep the result if it costs less.

        The initial centers are the means of the points `point_indices`, grouped by `labels`.
        """
        rows = self.rows[self.run_starts[point_indices]]
        weights = self.points.weights[point_indices]
        initial_centers = compute_partition_centers(self.backend, rows, weights, labels, self.k)
        job = FitJob(self.k, [initial_centers], algorithm="hartigan-wong")
        self.update_if_better(self.backend.fit(self.rows, self.weights, job).centers)
