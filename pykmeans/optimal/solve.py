"""Selects an exact solver or a lower bound by the size of the input, and runs it."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pykmeans.arrays.distinct_rows import count_distinct_rows, find_run_starts, sort_rows
from pykmeans.arrays.types import DenseRows, Labels, Weights
from pykmeans.backends.protocol import UNLIMITED_WORK, LocalBackend
from pykmeans.engine import limit_native_calls
from pykmeans.optimal import sdp
from pykmeans.optimal.branch_and_cut import TARGET_BOUND_RATIO, run_branch_and_cut
from pykmeans.optimal.deadline import SolverBudget
from pykmeans.optimal.incumbent import Incumbent, compute_partition_centers
from pykmeans.optimal.limits import MAX_BRANCH_AND_BOUND_POINTS, is_1d_partition_feasible
from pykmeans.optimal.points import MIN_COST
from pykmeans.optimal.spectral import compute_spectral_bound
from pykmeans.optimal.subsets import (
    MAX_BRANCH_AND_BOUND_SUBSET_SIZE,
    SubsetTree,
    estimate_tree_operations,
)
from pykmeans.thread_limit import limit_blas_threads

# From a maximum point count to the work limit of branch and bound under method="auto".
BRANCH_AND_BOUND_WORK_LIMITS = {
    12: UNLIMITED_WORK,
    32: 10**9,
    MAX_BRANCH_AND_BOUND_POINTS: 3 * 10**7,
}
# A relaxation of up to this many points is fast enough to run without a subset bound before it.
# It runs on one thread, as synchronizing BLAS threads would take longer than they save.
MAX_SMALL_RELAXATION_POINTS = 500
MIN_RELAXATION_SUBSET_SIZE = 125
# The time that the dynamic program for one column gets under any `time_limit`.
MIN_1D_SECONDS, MIN_1D_SECONDS_PER_ROW = 0.25, 1e-7

# From (rows, weights, timeout_seconds) to centers of low inertia.
type Heuristic = Callable[[DenseRows, Weights, float], DenseRows]


class BoundedSolution(NamedTuple):
    """The best `centers`, a `lower_bound` on the optimal inertia, and the `method` that gave it."""

    centers: DenseRows
    lower_bound: float
    gap: float
    method: str


def solve_with_bound(
    backend: LocalBackend,
    X: DenseRows,
    weights: Weights,
    k: int,
    method: str,
    heuristic: Heuristic,
    budget: SolverBudget,
) -> BoundedSolution:
    """Find the best k centers for the finite rows X within `budget`, and a lower bound.

    `method` is "auto", "branch-and-bound" or "semidefinite". `heuristic` gives the first incumbent
    if no exact solver finishes.
    """
    if method == "semidefinite":
        # Raises if the backend has no relaxation, even where the data would not need one.
        backend.get_relaxation_kernels()
    if k == 1:
        return build_exact_solution(backend, X, weights, np.zeros(len(X), np.int32), k, "trivial")
    count_limit = max(k, sdp.MAX_POINTS) + 1
    if method == "branch-and-bound":
        require_few_points(count_distinct_rows(X, weights, count_limit), k)
    if X.shape[1] == 1 or count_distinct_rows(X, weights, count_limit) < count_limit:
        rows, weights = sort_rows(X, weights)
        run_starts = find_run_starts(rows)
    else:
        rows, weights = (X, None) if weights is None else (X[weights > 0], weights[weights > 0])
        run_starts = np.arange(len(rows))
    point_count = len(run_starts)

    def expand_to_rows(point_labels: ArrayLike) -> Labels:
        return np.repeat(np.asarray(point_labels, np.int32), np.diff(run_starts, append=len(rows)))

    if point_count <= k:
        labels = expand_to_rows(range(point_count))
        return build_exact_solution(backend, rows, weights, labels, k, "trivial")
    if method == "auto" and X.shape[1] == 1 and is_1d_partition_feasible(rows, k):
        # The minimum keeps a small problem exact: the other methods would not be faster.
        min_seconds = MIN_1D_SECONDS + MIN_1D_SECONDS_PER_ROW * len(rows)
        timeout_seconds = max(0.75 * budget.get_remaining_seconds(), min_seconds)
        with suppress(TimeoutError):
            with limit_native_calls(timeout_seconds):
                class_ends = backend.solve_1d_partition(rows, weights, k)
            labels = np.repeat(np.arange(k, dtype=np.int32), np.diff(class_ends, prepend=0))
            return build_exact_solution(backend, rows, weights, labels, k, "dynamic-programming")

    point_labels, search_bound = run_branch_and_bound(
        backend, rows, weights, point_count, k, method, budget
    )
    if point_labels is not None:
        labels = expand_to_rows(point_labels)
        return build_exact_solution(backend, rows, weights, labels, k, "branch-and-bound")

    thread_count = backend.get_relaxation_kernels().thread_count
    incumbent = Incumbent(backend, rows, weights, run_starts, k)
    incumbent.update_if_better(heuristic(rows, weights, budget.get_remaining_seconds() / 3))
    bounds = {"branch-and-bound": math.ldexp(search_bound, -incumbent.points.cost_exponent)}
    if incumbent.cost >= MIN_COST:
        bounds |= compute_relaxation_bounds(backend, incumbent, budget, thread_count)
    best_method = max(bounds, key=bounds.__getitem__) if any(bounds.values()) else "none"
    bound = min(max(bounds.values()), incumbent.cost)
    gap = 1 - bound / incumbent.cost if incumbent.cost >= MIN_COST else 1.0
    centers = compute_partition_centers(backend, rows, weights, expand_to_rows(incumbent.labels), k)
    return BoundedSolution(centers, incumbent.points.unscale_bound(bound), gap, best_method)


def require_few_points(point_count: int, k: int) -> None:
    """Raise ValueError if `point_count` distinct rows are too many for branch and bound."""
    if point_count > max(k, MAX_BRANCH_AND_BOUND_POINTS):
        # The count stops soon after `sdp.MAX_POINTS`.
        count_text = point_count if point_count <= sdp.MAX_POINTS else f"over {sdp.MAX_POINTS}"
        raise ValueError(
            f"method='branch-and-bound' takes at most {MAX_BRANCH_AND_BOUND_POINTS} distinct rows, "
            f"but X has {count_text}. Use method='auto'."
        )


def run_branch_and_bound(
    backend: LocalBackend,
    rows: DenseRows,
    weights: Weights,
    point_count: int,
    k: int,
    method: str,
    budget: SolverBudget,
) -> tuple[Labels | None, float]:
    """Return the optimal label of each point, and a lower bound on the inertia.

    The labels are None if the search was skipped, or exceeded its limit on work or time.
    `method` and `point_count` determine those limits.
    """
    work_limits = [
        max_work
        for max_point_count, max_work in BRANCH_AND_BOUND_WORK_LIMITS.items()
        if point_count <= max_point_count
    ]
    remaining_seconds = budget.get_remaining_seconds()
    if method == "branch-and-bound":
        return backend.find_optimal_partition(rows, weights, k, timeout_seconds=remaining_seconds)
    if method == "semidefinite" or not work_limits:
        return None, 0.0
    return backend.find_optimal_partition(rows, weights, k, work_limits[0], remaining_seconds / 2)


def build_exact_solution(
    backend: LocalBackend, rows: DenseRows, weights: Weights, labels: Labels, k: int, method: str
) -> BoundedSolution:
    """The centers of the proven optimal `labels`, as a solution of `method` with a gap of 0.

    The optimal inertia is the inertia against the float64 means, minus the weighted squared
    distances from those to the exact means. Each of their coordinates is off by at most one ulp.
    """
    centers = float64_centers = compute_partition_centers(backend, rows, weights, labels, k)
    if rows.dtype == np.float32:
        rows = rows.astype(np.float64)
        float64_centers = compute_partition_centers(backend, rows, weights, labels, k)
    inertia = math.nextafter(backend.compute_inertia(rows, weights, float64_centers, labels), 0)
    with np.errstate(over="ignore"):
        sqrt_cluster_weights = np.sqrt(np.bincount(labels, weights, k))[:, None]
        # The spacing above the largest float is infinite, and an empty cluster has a weight of 0.
        magnitudes = np.minimum(abs(float64_centers), math.nextafter(math.inf, 0) * 0.75)
        weighted_ulps = sqrt_cluster_weights * np.spacing(magnitudes)
        rounding_error = float(np.hypot.reduce(weighted_ulps, axis=None) ** 2)
    lower_bound = max(0.0, math.nextafter(inertia - rounding_error, 0))
    return BoundedSolution(centers, lower_bound, 0.0, method)


def compute_relaxation_bounds(
    backend: LocalBackend, incumbent: Incumbent, budget: SolverBudget, thread_count: int
) -> dict[str, float]:
    """A dictionary from each method that ran to its lower bound on the scaled points' inertia.

    The cheapest method runs first, so that there is a bound whenever `budget` expires.
    """
    (point_count, column_count), k = incumbent.points.coordinates.shape, incumbent.k
    with limit_blas_threads(thread_count):
        bounds = {"spectral": compute_spectral_bound(incumbent.points, k, budget)}

    def is_finished(next_operations: float = 0) -> bool:
        is_proved = max(bounds.values()) >= TARGET_BOUND_RATIO * incumbent.cost
        return is_proved or not budget.has_time_for(next_operations)

    def select_thread_count(matrix_order: int) -> int:
        return thread_count if matrix_order > MAX_SMALL_RELAXATION_POINTS else 1

    subset_sizes = list_subset_sizes(point_count, k)
    if subset_sizes and not is_finished(estimate_tree_operations(point_count, column_count)):
        subset_tree = SubsetTree(backend, incumbent, subset_sizes[0])
        for subset_size in subset_sizes:
            # A level is solved to 1/8 of the current gap: a lower tolerance would gain little.
            tolerance = min((1 - max(bounds.values()) / incumbent.cost) / 8, 0.005)
            with limit_blas_threads(select_thread_count(subset_size)):
                subset_tree.solve_level(subset_size, 1 - tolerance, budget)
            bounds["subsets"] = subset_tree.combine_bounds()
            if is_finished():
                break
    first_step_operations = sdp.estimate_step_operations(point_count, column_count)
    if point_count <= sdp.MAX_POINTS and not is_finished(first_step_operations):
        with limit_blas_threads(select_thread_count(point_count)):
            bounds["semidefinite"] = run_branch_and_cut(backend, incumbent, budget)
    return bounds


def list_subset_sizes(point_count: int, k: int) -> list[int]:
    """The ascending subset sizes at which to bound the inertia by a sum over disjoint subsets."""
    candidates = (MIN_RELAXATION_SUBSET_SIZE << shift for shift in range(5))
    sizes = [size for size in candidates if 4 * k <= size < point_count] or [sdp.MAX_POINTS]
    if point_count <= sdp.MAX_POINTS:
        return sizes[:1] if point_count > max(sizes[0], MAX_SMALL_RELAXATION_POINTS) else []
    if 2 * k <= MAX_BRANCH_AND_BOUND_SUBSET_SIZE:
        return [MAX_BRANCH_AND_BOUND_SUBSET_SIZE, *sizes]
    return sizes
