"""`CodebookBackend` on the native extension. The protocol documents each method."""

import numpy as np

from pykmeans import _native
from pykmeans.arrays.types import Centers, DenseRows, Labels, LocalRows, Weights, allocate_distances
from pykmeans.backends.jobs import BatchJob, BatchResult, NeighborJob
from pykmeans.backends.rust.results import reshape_centers
from pykmeans.engine import NativeCaller


class RustCodebookBackend:
    def __init__(self, caller: NativeCaller) -> None:
        self._call = caller.call

    def find_nearest_centers(
        self, rows: LocalRows, centers: Centers, m: int
    ) -> tuple[DenseRows, Labels]:
        out = allocate_distances(rows, centers[:m]), np.empty((len(rows), m), np.int32)
        work = len(centers) + 16 * m
        self._call(_native.write_nearest_centers, rows, centers, *out, work_per_row=work)
        return out

    def fit_batch(self, rows: DenseRows, weights: Weights, job: BatchJob) -> BatchResult:
        work = 200 + 4 * int(job.sizes[:, 1].max())
        centers, labels, inertias = self._call(
            _native.fit_batch, rows, weights, job, work_per_row=work
        )
        return BatchResult(reshape_centers(centers, rows), labels, inertias)

    def run_neighbor_steps(
        self, rows: DenseRows, weights: Weights, job: NeighborJob
    ) -> tuple[Centers, Labels]:
        work = job.neighbors.shape[1] * job.step_count
        result = self._call(_native.run_neighbor_steps, rows, weights, job, work_per_row=work)
        return reshape_centers(result[0], rows), result[1]
