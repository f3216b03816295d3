"""`LocalBackend` on the native extension. The protocol documents each method."""

import copy
import math
from typing import Any

import numpy as np

from pykmeans import _native
from pykmeans.arrays.checks import require_distance_matrix, require_finite
from pykmeans.arrays.convert import convert_to_rows
from pykmeans.arrays.distinct_rows import count_distinct_rows
from pykmeans.arrays.types import (
    Centers,
    DenseRows,
    FloatArray,
    Labels,
    LocalRows,
    Weights,
    allocate_distances,
    get_center_dtype,
    is_sparse,
)
from pykmeans.arrays.weights import convert_to_weights
from pykmeans.backends.jobs import (
    BisectionJob,
    BisectionResult,
    Evaluation,
    FitJob,
    FitResult,
    MapJob,
    PlusPlusDraws,
    RandomSwapJob,
    Variant,
    VariantResult,
    VariantState,
)
from pykmeans.backends.protocol import (
    UNLIMITED_WORK,
    BalancedBackend,
    CodebookBackend,
    KpodBackend,
    MiniBatchUpdater,
    RelaxationKernels,
    RowQuery,
)
from pykmeans.backends.rust.balanced import RustBalancedBackend
from pykmeans.backends.rust.codebook import RustCodebookBackend
from pykmeans.backends.rust.kpod import RustKpodBackend
from pykmeans.backends.rust.minibatch import RustMiniBatchUpdater
from pykmeans.backends.rust.relaxation import RustRelaxationKernels
from pykmeans.backends.rust.results import convert_fit_result, reshape_centers
from pykmeans.engine import MIN_PARALLEL_WORK, NativeCaller


def estimate_variant_work(rows: DenseRows, state: VariantState) -> int:
    """The work per row of one pass of a non-k-means objective, in distance evaluations."""
    return 8 * state.size // int(rows.shape[1]) + 32


class RustBackend(NativeCaller):
    def locate_nonfinite_value(self, rows: LocalRows) -> None:
        """Raise ValueError with the position of the first NaN or infinity in `rows`, if any."""
        require_finite(rows)

    def convert_rows(self, X: Any, accept_sparse: bool = True) -> LocalRows:
        return convert_to_rows(X, accept_sparse, self)

    def convert_weights(self, sample_weight: Any, rows: LocalRows) -> Weights:
        return convert_to_weights(sample_weight, rows)

    def fit(self, rows: LocalRows, weights: Weights, job: FitJob) -> FitResult:
        passes = 1 + len(job.starts) // 16
        if job.algorithm == "hartigan-wong-best":
            # Each step moves a single row, so even a small fit can take long.
            passes += len(rows) // 16
        result = self.call(_native.fit_kmeans, rows, weights, *job, work_per_row=job.k * passes)
        return convert_fit_result(result, rows, job.fixed_centers)

    def predict(self, rows: LocalRows, centers: Centers) -> Labels:
        return self.call(_native.predict_labels, rows, centers, work_per_row=len(centers))

    def transform(
        self, rows: LocalRows, centers: Centers, out: DenseRows | None = None
    ) -> DenseRows:
        """The Euclidean distance from each row to each center, written to `out` if given."""
        out = allocate_distances(rows, centers) if out is None else out
        self.call(_native.write_center_distances, rows, centers, out, work_per_row=4 * len(centers))
        return out

    def compute_inertia(
        self, rows: LocalRows, weights: Weights, centers: Centers, labels: Labels | None = None
    ) -> float:
        work = len(centers) if labels is None else 0
        return self.call(_native.compute_inertia, rows, weights, centers, labels, work_per_row=work)

    def count_distinct_rows(self, rows: LocalRows, weights: Weights, limit: int) -> int:
        return count_distinct_rows(rows, weights, limit)

    def map_rows(self, rows: LocalRows, centers: Centers, query: RowQuery) -> Any:
        return query(self, rows, centers)

    def get_codebook_backend(self) -> CodebookBackend:
        return RustCodebookBackend(self)

    def get_balanced_backend(self) -> BalancedBackend:
        return RustBalancedBackend(self)

    def get_kpod_backend(self) -> KpodBackend:
        return RustKpodBackend(self)

    def select_seed_rows(
        self, rows: LocalRows, weights: Weights, draws: PlusPlusDraws
    ) -> list[int]:
        work = len(draws.uniforms)
        return self.call(_native.select_plusplus_rows, rows, weights, *draws, work_per_row=work)

    def run_random_swap(self, rows: DenseRows, weights: Weights, job: RandomSwapJob) -> FitResult:
        work = (job.k + 32) * (1 + job.trials) * len(job.chains)
        result = self.call(_native.run_random_swap, rows, weights, *job, work_per_row=work)
        return convert_fit_result(result, rows)

    def bisect_clusters(
        self, rows: LocalRows, weights: Weights, job: BisectionJob
    ) -> BisectionResult:
        parents, centers, sizes, inertias, leaves = self.call(
            _native.fit_bisecting, rows, weights, job, work_per_row=32 * job.k * job.start_count
        )
        return BisectionResult(parents, reshape_centers(centers, rows), sizes, inertias, leaves)

    def predict_by_tree(self, rows: LocalRows, centers: Centers, parents: list[int]) -> Labels:
        work = 16 * len(centers).bit_length()
        return self.call(_native.predict_by_tree, rows, centers, parents, work_per_row=work)

    def decompose_variance(
        self, rows: DenseRows, weights: Weights, labels: Labels, k: int
    ) -> FloatArray:
        sums = self.call(_native.decompose_variance, rows, weights, labels, k, work_per_row=100)
        return sums.reshape(k, -1, 3)

    def create_running_sums(self, centers: Centers) -> _native.RunningSums:
        return _native.RunningSums(len(centers), centers.shape[1], centers.dtype == np.float32)

    def accumulate_batch(
        self,
        rows: LocalRows,
        weights: Weights,
        centers: Centers,
        running_sums: Any,
        reset_labels: Labels | None = None,
    ) -> tuple[Centers, float]:
        arguments, work = (weights, centers, running_sums, reset_labels), len(centers)
        means, inertia = self.call(_native.accumulate_batch, rows, *arguments, work_per_row=work)
        return reshape_centers(means, centers), inertia

    def create_minibatch_updater(
        self, centers: Centers, running_sums: Any = None
    ) -> MiniBatchUpdater:
        if running_sums is None:
            return RustMiniBatchUpdater(self, centers, self.create_running_sums(centers))
        return RustMiniBatchUpdater(self, centers, copy.copy(running_sums))

    def minimize_objective(
        self,
        rows: DenseRows,
        weights: Weights,
        variant: Variant,
        state: VariantState,
        max_iter: int,
        tol: float,
    ) -> VariantResult:
        work = estimate_variant_work(rows, state) * (4 + max_iter // 100)
        result = self.call(
            _native.minimize_objective,
            rows,
            weights,
            variant,
            state,
            max_iter,
            tol,
            work_per_row=work,
        )
        return VariantResult(result[0].reshape(state.shape), *result[1:])

    def evaluate_objective(
        self, rows: DenseRows, weights: Weights, variant: Variant, state: VariantState
    ) -> Evaluation:
        work = estimate_variant_work(rows, state)
        result = self.call(
            _native.evaluate_objective, rows, weights, variant, state, work_per_row=work
        )
        return Evaluation(*result)

    def assign_by_objective(self, rows: DenseRows, variant: Variant, state: VariantState) -> Labels:
        work = estimate_variant_work(rows, state)
        return self.call(_native.assign_by_objective, rows, variant, state, work_per_row=work)

    def compute_scores(self, rows: DenseRows, variant: Variant, state: VariantState) -> FloatArray:
        scores, work = np.empty((len(rows), len(state))), estimate_variant_work(rows, state)
        self.call(_native.compute_scores, rows, variant, state, scores, work_per_row=work)
        return scores

    def estimate_mixture(
        self,
        rows: DenseRows,
        weights: Weights,
        variant: Variant,
        state: VariantState,
        labels: Labels,
    ) -> VariantState:
        work = estimate_variant_work(rows, state)
        return self.call(
            _native.estimate_mixture_from_labels,
            rows,
            weights,
            variant,
            state,
            labels,
            work_per_row=work,
        ).reshape(state.shape)

    def normalize_rows(self, rows: LocalRows) -> tuple[LocalRows, list[int]]:
        if is_sparse(rows):
            entries = np.empty((1, rows.nnz), rows.dtype)
            zero_rows = self.call(_native.normalize_rows, rows, entries, work_per_row=0)
            return type(rows)((entries[0], rows.indices, rows.indptr), rows.shape), zero_rows
        if self.call(_native.has_unit_rows, rows, work_per_row=0):
            return rows, []
        unit_rows = np.empty(rows.shape, get_center_dtype(rows))
        return unit_rows, self.call(_native.normalize_rows, rows, unit_rows, work_per_row=0)

    def fit_spherical(self, rows: LocalRows, weights: Weights, job: FitJob) -> FitResult:
        work = job.k * (1 + len(job.starts) // 16)
        arguments = weights, job.k, job.starts, job.max_iter, job.tol, job.observer
        result = self.call(_native.fit_spherical, rows, *arguments, work_per_row=work)
        return convert_fit_result(result, rows, job.fixed_centers)

    def fit_map(self, rows: DenseRows, weights: Weights, job: MapJob) -> FitResult:
        # Each unit is blurred along both axes, however few rows there are.
        work = len(job.centers) * (1 + sum(job.shape) // len(rows))
        result = self.call(_native.fit_map, rows, weights, job, work_per_row=work)
        return convert_fit_result(result, rows)

    def compute_distances(self, rows: LocalRows, points: LocalRows, metric: str) -> FloatArray:
        distances = np.empty((len(rows), len(points)))
        self.call(
            _native.write_pairwise_distances,
            rows,
            points,
            metric,
            distances,
            work_per_row=4 * len(points),
        )
        return distances

    def find_nearest_points(
        self, rows: LocalRows, points: LocalRows, metric: str
    ) -> tuple[Labels, FloatArray]:
        work = 4 * len(points)
        return self.call(_native.find_nearest_points, rows, points, metric, work_per_row=work)

    def require_distance_matrix(self, matrix: DenseRows, symmetric: bool) -> None:
        require_distance_matrix(matrix, symmetric, self)

    def build_medoids(
        self, distances: DenseRows, weights: Weights, k: int, fixed_medoids: list[int]
    ) -> list[int]:
        arguments = weights, k, fixed_medoids
        return self.call(_native.build_medoids, distances, *arguments, work_per_row=4 * k)

    def swap_medoids(
        self,
        distances: DenseRows,
        weights: Weights,
        initial_medoids: list[int],
        max_iter: int,
        fixed_count: int,
    ) -> tuple[list[int], int, bool]:
        arguments = weights, initial_medoids, max_iter, fixed_count
        return self.call(_native.swap_medoids, distances, *arguments, work_per_row=0)

    def compute_silhouettes(self, rows: LocalRows, labels: Labels, metric: str) -> FloatArray:
        work = 0 if metric == "precomputed" else len(rows)
        return self.call(_native.compute_silhouettes, rows, labels, metric, work_per_row=work)

    def solve_1d_partition(self, column: DenseRows, weights: Weights, k: int) -> list[int]:
        values, work = column.astype(np.float64, copy=False), min(k, len(column)) ** 2
        return self.call(_native.solve_1d_partition, values, weights, k, work_per_row=work)

    def find_optimal_partition(
        self,
        rows: DenseRows,
        weights: Weights,
        k: int,
        max_work: int = UNLIMITED_WORK,
        timeout_seconds: float = math.inf,
    ) -> tuple[Labels | None, float]:
        work = min(MIN_PARALLEL_WORK, max_work // (100 * rows.size))
        arguments = weights, k, max_work, timeout_seconds
        return self.call(_native.run_branch_and_bound, rows, *arguments, work_per_row=work)

    def get_relaxation_kernels(self) -> RelaxationKernels:
        return RustRelaxationKernels(self)
