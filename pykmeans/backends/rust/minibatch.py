"""`MiniBatchUpdater` on the native extension, which keeps the centers between steps."""

import numpy as np
from numpy.typing import NDArray

from pykmeans import _native
from pykmeans.arrays.types import Centers, Indices, Labels, LocalRows, Weights, is_sparse
from pykmeans.backends.rust.results import reshape_centers
from pykmeans.engine import NativeCaller

# For model files, which store the sums.
NativeRunningSums = _native.RunningSums


def select_batch(
    rows: LocalRows, indices: Indices | None
) -> tuple[LocalRows, NDArray[np.int32] | None]:
    """The rows to pass to the extension, and the indices that it must still select from them.

    SciPy takes as long to select sparse rows as a step takes, so the extension selects those.
    """
    if indices is None:
        return rows, None
    if is_sparse(rows):
        return rows, indices.astype(np.int32)
    return rows.take(indices, 0), None


class RustMiniBatchUpdater:
    def __init__(
        self, caller: NativeCaller, centers: Centers, running_sums: _native.RunningSums
    ) -> None:
        self.running_sums = running_sums
        self._call, self._initial_centers, self._k = caller.call, centers, len(centers)
        self._updater = _native.MiniBatchUpdater(centers, running_sums)

    def get_centers(self) -> Centers:
        return reshape_centers(self._updater.get_centers(), self._initial_centers)

    def accumulate_batch(self, rows: LocalRows, indices: Indices | None, weights: Weights) -> float:
        batch = select_batch(rows, indices)
        return self._call(self._updater.run_step, *batch, weights, work_per_row=self._k)

    def evaluate_rows(self, rows: LocalRows, weights: Weights) -> tuple[Labels, float]:
        return self._call(self._updater.evaluate_batch, rows, weights, work_per_row=self._k)

    def find_reassignable_clusters(
        self, low_weight_clusters: list[int], weights: list[float], cost_limit: float
    ) -> list[int]:
        # The initial centers only size the job: the extension holds the current ones.
        return self._call(
            lambda engine, _: self._updater.find_reassignable_clusters(
                engine, low_weight_clusters, weights, cost_limit
            ),
            self._initial_centers,
            work_per_row=len(low_weight_clusters),
        )

    def reset_clusters(
        self,
        rows: LocalRows,
        indices: Indices,
        low_weight_clusters: list[int],
        clusters: list[int],
        seed_weights: list[float],
    ) -> None:
        plan = low_weight_clusters, clusters, seed_weights
        self._call(
            self._updater.reassign_clusters,
            *select_batch(rows, indices),
            plan,
            work_per_row=self._k,
        )
