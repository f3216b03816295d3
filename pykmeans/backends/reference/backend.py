"""`LocalBackend` on `pykmeans.reference`. The protocol documents each method."""

import copy
import math
from fractions import Fraction
from itertools import accumulate
from time import monotonic
from typing import Any

import numpy as np

from pykmeans import reference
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
    densify_rows,
    get_center_dtype,
)
from pykmeans.arrays.weights import convert_to_weights
from pykmeans.backends.jobs import (
    BisectionJob,
    BisectionResult,
    Evaluation,
    FitJob,
    FitResult,
    KeyedSeeding,
    MapJob,
    PlusPlusDraws,
    RandomSwapJob,
    Start,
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
    RunningSums,
)
from pykmeans.backends.reference.balanced import ReferenceBalancedBackend
from pykmeans.backends.reference.codebook import ReferenceCodebookBackend
from pykmeans.backends.reference.conversion import (
    convert_clustering,
    convert_observer,
    convert_to_centers,
    convert_to_exact_points,
    convert_to_exact_weights,
    convert_to_float_lists,
    convert_to_float_weights,
    get_precision,
    merge_equal_rows,
)
from pykmeans.backends.reference.kpod import ReferenceKpodBackend
from pykmeans.backends.reference.minibatch import ReferenceMiniBatchUpdater
from pykmeans.backends.reference.objectives import create_objective
from pykmeans.backends.reference.seeding import draw_bisection_start, seed_centers, select_seed_rows
from pykmeans.engine import NativeCaller
from pykmeans.reference import bisecting, medoids, transfer
from pykmeans.reference.classic_seedings import draw_random_labels
from pykmeans.reference.metrics import METRICS, normalize_vector
from pykmeans.reference.mixture import MixtureObjective
from pykmeans.reference.objective import minimize_objective
from pykmeans.reference.optimal import solve_1d_partition, solve_by_enumeration
from pykmeans.reference.random_swap import run_random_swap
from pykmeans.reference.silhouette import compute_silhouette
from pykmeans.reference.som import run_batch_map
from pykmeans.reference.spherical import run_spherical_kmeans
from pykmeans.reference.variance import decompose_variance

TRANSFER_ALGORITHMS = {
    "macqueen": transfer.iterate_macqueen,
    "macqueen-warm-start": transfer.iterate_macqueen_warm_start,
    "hartigan-wong": transfer.iterate_hartigan_wong,
    "hartigan-wong-best": transfer.iterate_hartigan_wong_best,
}
MAX_ENUMERATED_POINTS = 12


class ReferenceBackend:
    def convert_rows(self, X: Any, accept_sparse: bool = True) -> LocalRows:
        return convert_to_rows(X, accept_sparse)

    def convert_weights(self, sample_weight: Any, rows: LocalRows) -> Weights:
        return convert_to_weights(sample_weight, rows)

    def fit(self, rows: LocalRows, weights: Weights, job: FitJob) -> FitResult:
        points, exact_weights = (
            convert_to_exact_points(rows),
            convert_to_exact_weights(rows, weights),
        )
        precision, report_step = get_precision(rows), convert_observer(job.observer)

        def run_from_start(start: Start) -> reference.Clustering:
            problem = points, exact_weights, seed_centers(rows, weights, job.k, start)
            if job.algorithm not in TRANSFER_ALGORITHMS:
                tol = Fraction(job.tol)
                return reference.run_lloyd(
                    *problem, precision, tol, job.max_iter, report_step, fixed_count=job.fixed_count
                )
            if job.algorithm == "macqueen":
                partition = transfer.Partition(*problem)
            elif isinstance(start, KeyedSeeding) and start.name == "random-partition":
                labels = draw_random_labels(len(rows), job.k, start.key)
                partition = transfer.build_initial_partition(*problem, labels)
            else:
                partition = transfer.build_initial_partition(*problem)
            return transfer.run_transfer_algorithm(
                TRANSFER_ALGORITHMS[job.algorithm], partition, precision, job.max_iter, report_step
            )

        best_run = reference.select_best_run(map(run_from_start, job.starts))
        return convert_clustering(best_run, rows, exact_weights, job.fixed_centers)

    def predict(self, rows: LocalRows, centers: Centers) -> Labels:
        labels = reference.assign_labels(
            convert_to_exact_points(rows), convert_to_exact_points(centers)
        )
        return np.array(labels, np.int32)

    def transform(self, rows: LocalRows, centers: Centers) -> DenseRows:
        require_finite(rows)
        vectors, center_vectors = densify_rows(rows).tolist(), centers.tolist()
        distances = allocate_distances(rows, centers)
        with np.errstate(over="ignore"):
            distances[:] = [[math.dist(x, center) for center in center_vectors] for x in vectors]
        return distances

    def compute_inertia(
        self, rows: LocalRows, weights: Weights, centers: Centers, labels: Labels | None = None
    ) -> float:
        labels = self.predict(rows, centers) if labels is None else labels
        data = convert_to_exact_points(rows), convert_to_exact_weights(rows, weights)
        inertia = reference.compute_inertia(
            *data, convert_to_exact_points(centers), labels.tolist()
        )
        return reference.round_to_float(inertia)

    def count_distinct_rows(self, rows: LocalRows, weights: Weights, limit: int) -> int:
        return count_distinct_rows(rows, weights, limit)

    def map_rows(self, rows: LocalRows, centers: Centers, query: RowQuery) -> Any:
        return query(self, rows, centers)

    def get_codebook_backend(self) -> CodebookBackend:
        return ReferenceCodebookBackend(self)

    def get_balanced_backend(self) -> BalancedBackend:
        return ReferenceBalancedBackend()

    def get_kpod_backend(self) -> KpodBackend:
        return ReferenceKpodBackend()

    def select_seed_rows(
        self, rows: LocalRows, weights: Weights, draws: PlusPlusDraws
    ) -> list[int]:
        return select_seed_rows(rows, weights, draws)

    def run_random_swap(self, rows: DenseRows, weights: Weights, job: RandomSwapJob) -> FitResult:
        points, exact_weights = (
            convert_to_exact_points(rows),
            convert_to_exact_weights(rows, weights),
        )
        deadline = monotonic() + job.timeout_seconds

        def run_chain(start: Start, key: int) -> reference.Clustering:
            centers = seed_centers(rows, weights, job.k, start)
            partition = transfer.build_initial_partition(points, exact_weights, centers)
            plan = job.perturbation, job.trials, job.max_passes, lambda: monotonic() < deadline
            return run_random_swap(partition, key, *plan, get_precision(rows))

        best_run = reference.select_best_run(run_chain(*chain) for chain in job.chains)
        return convert_clustering(best_run, rows, exact_weights)

    def bisect_clusters(
        self, rows: LocalRows, weights: Weights, job: BisectionJob
    ) -> BisectionResult:
        precision = get_precision(rows)

        def split_leaf(members: list[int], key: int) -> reference.Clustering:
            leaf = rows[members], None if weights is None else weights[members]
            start: Start
            if callable(job.init):
                start = job.init(np.array(members, np.int32))
            else:
                start = draw_bisection_start(*leaf, job.init, key)
            data = convert_to_exact_points(leaf[0]), convert_to_exact_weights(*leaf)
            centers = seed_centers(*leaf, 2, start)
            return reference.run_lloyd(*data, centers, precision, Fraction(job.tol), job.max_iter)

        data = convert_to_exact_points(rows), convert_to_exact_weights(rows, weights)
        nodes, parents = bisecting.run_bisecting_kmeans(
            *data, job.k, job.by_size, job.key, job.start_count, split_leaf, precision
        )
        leaves = np.zeros(len(rows), np.int32)
        # Children follow their parents in `nodes`, so each row ends with its leaf.
        for index, node in enumerate(nodes):
            leaves[node.members] = index
        centers = convert_to_centers([node.center for node in nodes], rows)
        sizes, inertias = [len(node.members) for node in nodes], [node.inertia for node in nodes]
        return BisectionResult(parents, centers, sizes, inertias, leaves)

    def predict_by_tree(self, rows: LocalRows, centers: Centers, parents: list[int]) -> Labels:
        node_centers, points = convert_to_exact_points(centers), convert_to_exact_points(rows)
        leaves = [bisecting.predict_by_tree(point, node_centers, parents) for point in points]
        return np.array(leaves, np.int32)

    def decompose_variance(
        self, rows: DenseRows, weights: Weights, labels: Labels, k: int
    ) -> FloatArray:
        data = convert_to_exact_points(rows), convert_to_exact_weights(rows, weights)
        return np.array(
            [
                [list(map(reference.round_to_float, sums)) for sums in cluster]
                for cluster in decompose_variance(*data, labels.tolist(), k)
            ]
        )

    def create_running_sums(self, centers: Centers) -> reference.RunningSums:
        return reference.RunningSums(len(centers), centers.shape[1], get_precision(centers))

    def accumulate_batch(
        self,
        rows: LocalRows,
        weights: Weights,
        centers: Centers,
        running_sums: Any,
        reset_labels: Labels | None = None,
    ) -> tuple[Centers, float]:
        labels = self.predict(rows, centers) if reset_labels is None else reset_labels
        if reset_labels is not None:
            for label in reset_labels.tolist():
                running_sums.reset_cluster(label)
        data = convert_to_exact_points(rows), convert_to_exact_weights(rows, weights)
        means = running_sums.accumulate_batch(
            *data, labels.tolist(), convert_to_exact_points(centers)
        )
        inertia = self.compute_inertia(rows, weights, centers, labels)
        return convert_to_centers(means, centers), inertia

    def create_minibatch_updater(
        self, centers: Centers, running_sums: RunningSums | None = None
    ) -> MiniBatchUpdater:
        sums = copy.deepcopy(running_sums) or self.create_running_sums(centers)
        return ReferenceMiniBatchUpdater(self, centers, sums)

    def minimize_objective(
        self,
        rows: DenseRows,
        weights: Weights,
        variant: Variant,
        state: VariantState,
        max_iter: int,
        tol: float,
    ) -> VariantResult:
        data = convert_to_float_lists(rows), convert_to_float_weights(rows, weights)
        objective = create_objective(variant, rows)
        run = minimize_objective(objective, *data, state.tolist(), max_iter, tol)
        final_state = np.array(run.state)
        labels, _, cost = self.evaluate_objective(rows, weights, variant, final_state)
        return VariantResult(final_state, labels, cost, *run[1:])

    def evaluate_objective(
        self, rows: DenseRows, weights: Weights, variant: Variant, state: VariantState
    ) -> Evaluation:
        objective, vectors = create_objective(variant, rows), convert_to_float_lists(rows)
        labels, row_costs, _ = zip(*objective.evaluate_rows(vectors, state.tolist()), strict=True)
        float_weights = convert_to_float_weights(rows, weights)
        cost = objective.compute_cost(vectors, float_weights, state.tolist())
        return Evaluation(np.array(labels, np.int32), np.array(row_costs), cost)

    def assign_by_objective(self, rows: DenseRows, variant: Variant, state: VariantState) -> Labels:
        return self.evaluate_objective(rows, None, variant, state).labels

    def compute_scores(self, rows: DenseRows, variant: Variant, state: VariantState) -> FloatArray:
        objective = create_objective(variant, rows)
        evaluations = objective.evaluate_rows(convert_to_float_lists(rows), state.tolist())
        return np.array([evaluation.scores for evaluation in evaluations])

    def estimate_mixture(
        self,
        rows: DenseRows,
        weights: Weights,
        variant: Variant,
        state: VariantState,
        labels: Labels,
    ) -> VariantState:
        mixture = MixtureObjective(variant.name, *variant.parameters)
        data = convert_to_float_lists(rows), convert_to_float_weights(rows, weights)
        memberships = np.eye(len(state))[labels].tolist()
        return np.array(mixture.maximize_likelihood(*data, state.tolist(), memberships))

    def normalize_rows(self, rows: LocalRows) -> tuple[LocalRows, list[int]]:
        require_finite(rows := densify_rows(rows))
        zero_rows = [index for index, row in enumerate(rows) if not row.any()]
        unit_vectors = list(map(normalize_vector, convert_to_float_lists(rows)))
        return np.array(unit_vectors, get_center_dtype(rows)), zero_rows

    def fit_spherical(self, rows: LocalRows, weights: Weights, job: FitJob) -> FitResult:
        points, exact_weights = (
            convert_to_exact_points(rows),
            convert_to_exact_weights(rows, weights),
        )
        options = (
            get_precision(rows),
            Fraction(job.tol),
            job.max_iter,
            convert_observer(job.observer),
            job.fixed_count,
        )
        initial_centers = (seed_centers(rows, weights, job.k, start) for start in job.starts)
        best_run = reference.select_best_run(
            run_spherical_kmeans(points, exact_weights, centers, *options)
            for centers in initial_centers
        )
        return convert_clustering(best_run, rows, exact_weights, job.fixed_centers)

    def fit_map(self, rows: DenseRows, weights: Weights, job: MapJob) -> FitResult:
        exact_weights = convert_to_exact_weights(rows, weights)
        clustering = run_batch_map(
            convert_to_exact_points(rows),
            exact_weights,
            convert_to_exact_points(job.centers),
            job.shape,
            job.ordering_radii,
            job.final_radius,
            job.has_transfers,
            get_precision(rows),
            Fraction(job.tol),
            job.max_iter,
        )
        return convert_clustering(clustering, rows, exact_weights)

    def compute_distances(self, rows: LocalRows, points: LocalRows, metric: str) -> FloatArray:
        vectors, targets = (convert_to_float_lists(densify_rows(x)) for x in (rows, points))
        return np.array([[METRICS[metric](x, target) for target in targets] for x in vectors])

    def find_nearest_points(
        self, rows: LocalRows, points: LocalRows, metric: str
    ) -> tuple[Labels, FloatArray]:
        distances = self.compute_distances(rows, points, metric)
        return distances.argmin(axis=1).astype(np.int32), distances.min(axis=1)

    def require_distance_matrix(self, matrix: DenseRows, symmetric: bool) -> None:
        require_distance_matrix(matrix, symmetric, NativeCaller())

    def build_medoids(
        self, distances: DenseRows, weights: Weights, k: int, fixed_medoids: list[int]
    ) -> list[int]:
        data = convert_to_float_lists(distances), convert_to_float_weights(distances, weights)
        return medoids.build_medoids(*data, k, fixed_medoids)

    def swap_medoids(
        self,
        distances: DenseRows,
        weights: Weights,
        initial_medoids: list[int],
        max_iter: int,
        fixed_count: int,
    ) -> tuple[list[int], int, bool]:
        data = convert_to_float_lists(distances), convert_to_float_weights(distances, weights)
        return medoids.swap_medoids(*data, initial_medoids, max_iter, fixed_count)

    def compute_silhouettes(self, rows: LocalRows, labels: Labels, metric: str) -> FloatArray:
        distances = rows if metric == "precomputed" else self.compute_distances(rows, rows, metric)
        return np.array(compute_silhouette(convert_to_float_lists(distances), labels.tolist()))

    def solve_1d_partition(self, column: DenseRows, weights: Weights, k: int) -> list[int]:
        points, total_weights, counts = merge_equal_rows(column, weights)
        labels = solve_1d_partition([x for (x,) in points], total_weights, min(k, len(points)))
        return list(dict(zip(labels, accumulate(counts), strict=True)).values())

    def find_optimal_partition(
        self,
        rows: DenseRows,
        weights: Weights,
        k: int,
        max_work: int = UNLIMITED_WORK,
        timeout_seconds: float = math.inf,
    ) -> tuple[Labels | None, float]:
        points, total_weights, _ = merge_equal_rows(rows, weights)
        if len(points) > MAX_ENUMERATED_POINTS:
            raise ValueError(
                f"backend='reference' tries every partition, so it takes at most "
                f"{MAX_ENUMERATED_POINTS} distinct rows, not {len(points)}. Use backend='rust'."
            )
        return np.array(solve_by_enumeration(points, total_weights, k), np.int32), 0.0

    def get_relaxation_kernels(self) -> RelaxationKernels:
        raise ValueError(
            "The semidefinite relaxation has no reference: backend='reference' tries every "
            f"partition, of at most {MAX_ENUMERATED_POINTS} distinct rows. Use backend='rust'."
        )
