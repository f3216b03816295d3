"""`CodebookBackend` on `pykmeans.reference`. The protocol documents each method."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from pykmeans.arrays.types import Centers, DenseRows, Labels, LocalRows, Weights
from pykmeans.backends.jobs import BatchJob, BatchResult, FitJob, NeighborJob
from pykmeans.backends.protocol import LocalBackend
from pykmeans.backends.reference.conversion import (
    convert_to_centers,
    convert_to_exact_points,
    convert_to_exact_weights,
    get_precision,
)
from pykmeans.reference import codebook
from pykmeans.reference.spherical import normalize_center


class ReferenceCodebookBackend:
    def __init__(self, backend: LocalBackend) -> None:
        self.backend = backend

    def find_nearest_centers(
        self, rows: LocalRows, centers: Centers, m: int
    ) -> tuple[DenseRows, Labels]:
        points, all_indices = convert_to_exact_points(centers), range(len(centers))
        orders = (
            codebook.sort_centers(x, points, all_indices) for x in convert_to_exact_points(rows)
        )
        indices = np.array([order[:m] for order in orders], np.int32)
        distances = np.take_along_axis(self.backend.transform(rows, centers), indices, axis=1)
        return np.maximum.accumulate(distances, axis=1), indices

    def fit_batch(self, rows: DenseRows, weights: Weights, job: BatchJob) -> BatchResult:
        centers, labels, inertias = zip(*self.iterate_fits(rows, weights, job), strict=True)
        return BatchResult(np.concatenate(centers), np.concatenate(labels), np.array(inertias))

    def iterate_fits(
        self, rows: DenseRows, weights: Weights, job: BatchJob
    ) -> Iterator[tuple[Centers, Labels, float]]:
        """Yield the centers, labels and inertia of each problem of `job`."""
        backend, end = self.backend, 0
        row_indices = np.arange(len(rows)) if job.row_indices is None else job.row_indices
        for problem, (row_count, k) in enumerate(job.sizes.tolist()):
            indices = row_indices[end : (end := end + row_count)]
            data = rows[indices], None if weights is None else weights[indices]
            if job.algorithm == "optimal":
                exact_data = convert_to_exact_points(data[0]), convert_to_exact_weights(*data)
                levels = codebook.find_optimal_levels(*exact_data, k, get_precision(rows))
                centers = convert_to_centers(levels, rows)
                yield (
                    centers,
                    backend.predict(data[0], centers),
                    backend.compute_inertia(*data, centers),
                )
                continue
            starts = job.starts[problem % len(job.starts)]
            fit = backend.fit_spherical if job.algorithm == "spherical" else backend.fit
            yield fit(*data, FitJob(k, starts, job.max_iter, job.tol, None, job.algorithm))[:3]

    def run_neighbor_steps(
        self, rows: DenseRows, weights: Weights, job: NeighborJob
    ) -> tuple[Centers, Labels]:
        precision = get_precision(rows)
        centers, labels = codebook.run_neighbor_steps(
            convert_to_exact_points(rows),
            convert_to_exact_weights(rows, weights),
            convert_to_exact_points(job.centers),
            job.neighbors[job.labels].tolist(),
            job.step_count,
            precision,
            partial(normalize_center, precision=precision)
            if job.is_spherical
            else lambda mean: mean,
        )
        return convert_to_centers(centers, rows), np.array(labels, np.int32)
