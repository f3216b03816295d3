"""The subset bound: the optima of disjoint subsets sum to at most the optimum of their union.

The bound is tight if each subset has the same cluster means as the union.
"""

import math
from itertools import pairwise

import numpy as np
from scipy.spatial import KDTree

from pykmeans.arrays.distinct_rows import find_run_starts
from pykmeans.arrays.types import Indices
from pykmeans.backends.protocol import LocalBackend
from pykmeans.optimal.deadline import SolverBudget
from pykmeans.optimal.incumbent import Incumbent
from pykmeans.optimal.points import MIN_COST, MIN_WEIGHT
from pykmeans.optimal.sdp import Relaxation, estimate_step_operations

# Branch and bound solves the subsets of up to this many points, and the relaxation the larger ones.
MAX_BRANCH_AND_BOUND_SUBSET_SIZE = 48
BRANCH_AND_BOUND_WORK_PER_POINT = 20_000


def estimate_tree_operations(point_count: int, column_count: int) -> float:
    """The work of building a `SubsetTree`, in the units of `SolverBudget.has_time_for`."""
    return 100 * point_count * math.log2(point_count) * (column_count + 8)


class SubsetTree:
    """A binary tree of subsets of the points, stratified by the clusters of `incumbent`.

    Level l has 2^l subsets, each the union of two of level l + 1. A leaf has at most `leaf_size`
    points. Subset i of level l is `order[offsets[l][i] : offsets[l][i + 1]]`, and `bounds[l][i]`
    is a lower bound on its optimum, which is 0 until the subset is solved.
    """

    def __init__(self, backend: LocalBackend, incumbent: Incumbent, leaf_size: int) -> None:
        self.backend, self.incumbent = backend, incumbent
        self.kernels = backend.get_relaxation_kernels()
        points, labels = incumbent.points, incumbent.labels
        order = KDTree(points.coordinates, leafsize=2, compact_nodes=False).indices
        order = order[points.weights[order] >= MIN_WEIGHT]
        order = order[np.argsort(labels[order], kind="stable")].astype(np.uint32)
        depth, residuals = self.find_level(leaf_size), points.compute_residuals(labels)
        residuals *= points.weights[:, None]
        self.order = self.kernels.stratify_rows(residuals, labels, order, depth).astype(np.intp)
        self.offsets = [np.array([0, len(order)])]
        for _ in range(depth):
            offsets = self.offsets[-1]
            self.offsets.append(np.sort(np.r_[offsets, (offsets[:-1] + offsets[1:]) // 2]))
        self.bounds = [np.zeros(2**level) for level in range(depth + 1)]

    def find_level(self, max_size: int) -> int:
        """The number of times to halve the points so that each subset has at most `max_size`."""
        return max(0, math.ceil(math.log2(len(self.incumbent.labels) / max_size)))

    def combine_bounds(self) -> float:
        """The lower bound on the inertia of all points, combined from the leaves to the root.

        Each subset takes the maximum of its own bound and the sum of its two halves' bounds.
        """
        combined = self.bounds[-1]
        for level_bounds in self.bounds[-2::-1]:
            pair_sums = combined[::2] + combined[1::2]
            combined = np.maximum(level_bounds, pair_sums)
        return float(combined[0])

    def solve_level(self, max_size: int, target_ratio: float, budget: SolverBudget) -> None:
        """Store a lower bound for each subset of the first level with at most `max_size` points.

        The subsets are solved in order, until `budget` expires.
        """
        level, column_count = self.find_level(max_size), self.incumbent.rows.shape[1]
        for subset_index, (start, end) in enumerate(pairwise(self.offsets[level])):
            if not budget.has_time_for(estimate_step_operations(int(end - start), column_count)):
                return
            if end - start > self.incumbent.k:
                bound = self.compute_subset_bound(self.order[start:end], target_ratio, budget)
                self.bounds[level][subset_index] = bound

    def compute_subset_bound(
        self, point_indices: Indices, target_ratio: float, budget: SolverBudget
    ) -> float:
        """A lower bound on the optimal inertia of the scaled points at `point_indices`.

        A small subset is solved by branch and bound. A larger one gets its semidefinite relaxation,
        which stops when `budget` is spent or the bound reaches `target_ratio` times the subset's
        cost under the incumbent's labels.
        """
        points, k = self.incumbent.points.select_subset(point_indices), self.incumbent.k
        if len(point_indices) <= MAX_BRANCH_AND_BOUND_SUBSET_SIZE:
            if len(find_run_starts(points.coordinates)) <= k:
                return 0.0
            max_work = BRANCH_AND_BOUND_WORK_PER_POINT * len(point_indices)
            _, bound = self.backend.find_optimal_partition(
                points.coordinates, points.weights, k, max_work
            )
            return bound
        cost = points.compute_cost(self.incumbent.labels[point_indices])
        if cost < MIN_COST:
            return 0.0
        relaxation = Relaxation(points.compute_pair_costs(), points.weights, k, cost)
        relaxation.improve_bound(self.kernels, target_ratio * cost, budget)
        return relaxation.bound
