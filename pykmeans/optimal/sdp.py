"""The relaxation of Peng and Wei, "Approximating k-means-type clustering via semidefinite
programming" (2007), doi:10.1137/050641983, with cuts, solved by ADMM.

A partition is the matrix Z of `docs/optimal.md`, and its cost is linear in Z. Z lies in a
polyhedron, and in the spectral set: trace k, eigenvalues in [0, 1], and the square roots of the
weights as an eigenvector of eigenvalue 1. ADMM projects onto the two sets in turn.
"""

import copy
import math
from typing import Self

import numpy as np

from pykmeans.backends.protocol import Cuts, RelaxationKernels
from pykmeans.optimal.deadline import SolverBudget
from pykmeans.optimal.points import EPSILON, Float64Array

# These constants affect the running time and the tightness of a bound, never its validity.
MAX_POINTS = 2000
STEPS_PER_ROUND = 15
SWEEPS_PER_STEP = 3
OVERRELAXATION = 1.6
NEW_CUTS_PER_POINT = 25
MIN_CUT_VIOLATION = 0.005
# The number of eigenvectors that are tracked beyond the solution's rank, so that it can grow.
EXTRA_EIGENVECTOR_COUNT = 12
# The first-order correction of an eigenvector divides by eigenvalue gaps, clipped to this minimum.
MIN_EIGENVALUE_GAP = 0.05
MAX_CORRECTION_NORM = 0.5
# The solver stops when the last `PROGRESS_WINDOW_ROUNDS` rounds raised the bound by at most
# `MIN_PROGRESS_FRACTION` of the bound itself or of its distance to the target, whichever is less.
PROGRESS_WINDOW_ROUNDS = 3
MIN_PROGRESS_FRACTION = 0.15
# The penalty is tuned so that the scaled dual changes this many times as much as the solution.
TARGET_DUAL_TO_PRIMAL_RATIO = 2.5
PENALTY_DAMPING_EXPONENT = 0.25
PENALTY_INCREASE_FACTOR = 3.0
PENALTY_DECREASE_FACTOR = 0.4


def estimate_step_operations(point_count: int, column_count: int = 0) -> int:
    """The work of an ADMM step and a bound, and of the distances in `column_count` columns."""
    return 4 * point_count**2 * (point_count + column_count + 100)


def project_onto_capped_simplex(values: Float64Array, total: int) -> Float64Array:
    """The vector nearest to `values` whose entries are in [0, 1] and sum to `total`."""
    breakpoints = np.sort(np.concatenate([values, values - 1]))[::-1]
    sums = (values - breakpoints[:, None]).clip(0, 1).sum(axis=1)
    projection: Float64Array = (values - np.interp(total, sums, breakpoints)).clip(0, 1)
    return projection


def deflate_matrix(matrix: Float64Array, axis: Float64Array, eigenvalue: float) -> Float64Array:
    """P @ `matrix` @ P + `eigenvalue` * axis axisᵀ, where P = I − axis axisᵀ and ‖axis‖ = 1."""
    product = matrix @ axis
    half_update = np.outer(product - (axis @ product + eigenvalue) / 2 * axis, axis)
    deflated: Float64Array = matrix - half_update - half_update.T
    return deflated


def merge_rows_and_columns(
    matrix: Float64Array, kept_index: int, removed_index: int, coefficients: Float64Array
) -> Float64Array:
    """A copy of `matrix` without row and column `removed_index`.

    Row and column `kept_index` become the linear combination of the two, with `coefficients`.
    """
    matrix = matrix.copy()
    for view in matrix, matrix.T:
        view[kept_index] = (
            coefficients[0] * view[kept_index] + coefficients[1] * view[removed_index]
        )
    return np.delete(np.delete(matrix, removed_index, axis=0), removed_index, axis=1)


class Relaxation:
    """The relaxation at one node of the search tree, for more than k ≥ 2 groups of points.

    A *group* is a set of points that must share a cluster. `weights` and `pair_costs` are indexed
    by group, and `group_indices` by point. A pair cost is infinite if its groups cannot share a
    cluster. `bound` is a valid lower bound on the node's optimum at all times.
    `estimated_cost` approximates that optimum, and only sets the initial ADMM penalty.
    """

    def __init__(
        self, pair_costs: Float64Array, weights: Float64Array, k: int, estimated_cost: float
    ) -> None:
        self.pair_costs, self.weights, self.k = pair_costs, weights, k
        self.group_indices = np.arange(len(weights), dtype=np.uint32)
        self.bound = 0.0
        self.penalty = 2 * estimated_cost / k
        self.penalty_range = self.penalty / 100, self.penalty * 10_000
        # The ADMM iterate. Its projection onto the spectral set is the solution, and the solution
        # minus the iterate is the scaled dual.
        self.state = np.zeros(pair_costs.shape)
        self.cuts: Cuts = np.empty((0, 3), np.uint32)
        self.multipliers = np.empty(0)
        # The solution is solution_factor @ solution_factor.T.
        self.solution_factor = np.empty((len(weights), 0))

    def create_cannot_link_child(self, first: int, second: int) -> Self:
        """The branch-and-bound child that keeps point groups `first` and `second` apart."""
        child = copy.copy(self)
        child.pair_costs = self.pair_costs.copy()
        child.pair_costs[first, second] = child.pair_costs[second, first] = math.inf
        return child

    def create_must_link_child(self, first: int, second: int) -> Self:
        """The branch-and-bound child that merges point group `second` into `first` < `second`."""
        child, pair_weights = copy.copy(self), self.weights[[first, second]]
        child.weights = np.delete(self.weights, second)
        child.weights[first] = pair_weights.sum()
        child.pair_costs = merge_rows_and_columns(self.pair_costs, first, second, np.ones(2))
        coefficients = np.sqrt(pair_weights / pair_weights.sum())
        child.state = merge_rows_and_columns(self.state, first, second, coefficients)
        index_map = np.insert(np.arange(len(child.weights), dtype=np.uint32), second, first)
        cuts, child.group_indices = index_map[self.cuts], index_map[self.group_indices]
        cuts[:, 1:].sort()
        is_nontrivial = (cuts[:, :1] != cuts[:, 1:]).all(axis=1)
        child.cuts, child.multipliers = cuts[is_nontrivial], self.multipliers[is_nontrivial]
        return child

    def improve_bound(
        self, kernels: RelaxationKernels, target_bound: float, budget: SolverBudget
    ) -> None:
        """Run ADMM until the lower `bound` reaches `target_bound` or stalls, or time runs out.

        At least one step runs.
        """
        solver = AdmmSolver(kernels, self, budget)
        bound_history, round_bound = [-math.inf] * PROGRESS_WINDOW_ROUNDS, -math.inf
        while True:
            previous_solution, previous_state = solver.solution.copy(), self.state.copy()
            solver.run_steps(STEPS_PER_ROUND)
            previous_round_bound, round_bound = round_bound, solver.compute_lower_bound()
            self.bound = max(self.bound, round_bound)
            bound_history.append(self.bound)
            progress = self.bound - bound_history[-1 - PROGRESS_WINDOW_ROUNDS]
            min_progress = MIN_PROGRESS_FRACTION * min(target_bound - self.bound, self.bound)
            if self.bound >= target_bound or progress <= min_progress or solver.is_out_of_time():
                return
            solver.update_cuts()
            if solver.is_out_of_time():
                return
            # The penalty is the step size of the dual. It is too large if the bound decreases, and
            # too small if the bound grows by more than 10% a round while far below the target.
            if round_bound < previous_round_bound:
                solver.scale_penalty(PENALTY_DECREASE_FACTOR)
            elif 1.1 * previous_round_bound < round_bound < 0.7 * target_bound:
                solver.scale_penalty(PENALTY_INCREASE_FACTOR)
            else:
                imbalance = solver.compute_dual_primal_ratio(previous_solution, previous_state)
                solver.scale_penalty(imbalance**PENALTY_DAMPING_EXPONENT)


class AdmmSolver:
    """The ADMM iteration on `node`, with the arrays that an idle node does not need to store."""

    # The last full eigendecomposition of the state, without the eigenvector `axis`.
    eigenvalues: Float64Array
    eigenvectors: Float64Array

    def __init__(self, kernels: RelaxationKernels, node: Relaxation, budget: SolverBudget) -> None:
        self.kernels, self.node, self.budget = kernels, node, budget
        # Copy on write: a new node shares these arrays with its parent and its sibling.
        node.state, node.multipliers = node.state.copy(), node.multipliers.copy()
        self.sqrt_weights = np.sqrt(node.weights)
        # The unit eigenvector that all matrices of the spectral set have in common.
        self.axis = self.sqrt_weights / np.linalg.norm(self.sqrt_weights)
        self.update_costs()
        self.polyhedron = self.kernels.create_polyhedron(self.sqrt_weights, node.cuts)
        self.solution, self.workspace = np.empty_like(self.costs), np.empty_like(self.costs)
        # The leading eigenvectors of the state, by ascending eigenvalue.
        self.basis = np.empty((len(self.sqrt_weights), 0))
        if node.state.any():
            self.project_onto_spectral_set(is_exact=True)
        else:
            np.outer(self.axis, self.axis, out=self.solution)

    def is_out_of_time(self) -> bool:
        """Whether another step and its bound would end after the deadline."""
        return not self.budget.has_time_for(estimate_step_operations(len(self.axis)))

    def update_costs(self) -> None:
        """Recompute `costs`: the relaxation's objective matrix over the ADMM penalty parameter."""
        weight_products = np.outer(self.sqrt_weights, self.sqrt_weights)
        self.costs = self.node.pair_costs / weight_products / self.node.penalty

    def compute_corrected_basis(self) -> Float64Array | None:
        """Approximate leading eigenvectors of the ADMM iterate, by a Davidson step on `basis`.

        This works because the solution has low rank and changes little in one step. The result is
        None if it would be no cheaper than an eigendecomposition, or the correction is too large.
        """
        basis = self.basis
        if not 0 < 1.5 * basis.shape[1] < len(basis):
            return None
        product = self.node.state @ basis
        projected_state = basis.T @ product
        residuals = product - basis @ projected_state
        gaps = np.maximum(
            projected_state.diagonal() - self.eigenvalues[:, None], MIN_EIGENVALUE_GAP
        )
        correction = self.eigenvectors @ (self.eigenvectors.T @ residuals / gaps)
        correction_norms = np.linalg.norm(correction[:, EXTRA_EIGENVECTOR_COUNT:], axis=0)
        if correction_norms.max(initial=0) > MAX_CORRECTION_NORM:
            return None
        return np.linalg.qr(np.column_stack([self.axis, basis + correction]))[0][:, 1:]

    def project_onto_spectral_set(self, is_exact: bool = False) -> None:
        """Set `solution` to the ADMM iterate projected to trace k and eigenvalues in [0, 1].

        Unless `is_exact`, the eigenvectors may come from `compute_corrected_basis`.
        """
        state, axis = self.node.state, self.axis
        if (subspace := None if is_exact else self.compute_corrected_basis()) is None:
            self.budget.counters.eigendecompositions += 1
            # This is below all other eigenvalues, so `axis` is the first eigenvector.
            axis_eigenvalue = -2 - float(np.linalg.norm(state))
            eigenvalues, eigenvectors = np.linalg.eigh(deflate_matrix(state, axis, axis_eigenvalue))
            eigenvalues, eigenvectors = eigenvalues[1:], eigenvectors[:, 1:]
            self.eigenvalues, self.eigenvectors = eigenvalues, np.ascontiguousarray(eigenvectors)
        else:
            eigenvalues, eigenvectors = np.linalg.eigh(subspace.T @ (state @ subspace))
        projected_eigenvalues = project_onto_capped_simplex(eigenvalues, self.node.k - 1)
        rank = max(self.node.k - 1, int(np.count_nonzero(projected_eigenvalues)))
        leading_eigenvectors = eigenvectors[:, -rank - EXTRA_EIGENVECTOR_COUNT :]
        self.basis = leading_eigenvectors if subspace is None else subspace @ leading_eigenvectors
        column_scales = np.sqrt(projected_eigenvalues[-rank:])
        factor = np.column_stack([axis, self.basis[:, -rank:] * column_scales])
        self.node.solution_factor = factor
        np.matmul(factor, factor.T, out=self.solution)

    def run_steps(self, step_count: int) -> None:
        """Run `step_count` ADMM steps, or fewer if the budget expires, but at least one."""
        node = self.node
        for _ in range(step_count):
            arrays = self.solution, self.costs, node.state, self.workspace, node.multipliers
            self.polyhedron.run_projection_step(*arrays, SWEEPS_PER_STEP, OVERRELAXATION)
            self.project_onto_spectral_set()
            self.budget.counters.steps += 1
            if self.is_out_of_time():
                return

    def compute_lower_bound(self) -> float:
        """A lower bound on the relaxation's optimal cost, valid even if ADMM has not converged.

        Let M be any matrix with no entry above the costs plus the cuts times their multipliers.
        Each partition Z costs at least ⟨M, Z⟩. The minimum of that over the spectral set is
        axisᵀ M axis plus the k − 1 smallest eigenvalues of M orthogonal to `axis`.
        """
        node, axis, upper_limits = self.node, self.axis, self.costs.copy()
        self.polyhedron.add_cuts(upper_limits, node.multipliers)
        dual = np.triu(np.minimum(self.solution - node.state, upper_limits))
        dual += np.triu(dual, 1).T
        dual_norm = float(np.linalg.norm(dual))
        eigenvalues = np.linalg.eigvalsh(deflate_matrix(dual, axis, 2 * dual_norm))
        self.budget.counters.eigendecompositions += 1
        cut_error = (len(node.cuts) + 8) * (node.multipliers.sum() + node.k * dual_norm)
        rounding_error = 16 * EPSILON * (len(axis) * node.k * dual_norm + cut_error)
        minimum = axis @ dual @ axis + eigenvalues[: node.k - 1].sum()
        return float(minimum - rounding_error) * node.penalty

    def update_cuts(self) -> None:
        """Drop the cutting planes with a zero multiplier, and add the most violated new ones."""
        node, group_count = self.node, len(self.sqrt_weights)
        new_cuts = self.kernels.separate_cuts(
            self.solution, self.sqrt_weights, MIN_CUT_VIOLATION, NEW_CUTS_PER_POINT * group_count
        ).reshape(-1, 3)
        is_active = node.multipliers > 0
        cuts = np.vstack([node.cuts[is_active], new_cuts])
        multipliers = np.pad(node.multipliers[is_active], (0, len(new_cuts)))
        keys = cuts @ np.array([group_count * group_count, group_count, 1])
        _, unique_indices = np.unique(keys, return_index=True)
        node.cuts, node.multipliers = cuts[unique_indices], multipliers[unique_indices]
        self.polyhedron = self.kernels.create_polyhedron(self.sqrt_weights, node.cuts)

    def compute_dual_primal_ratio(
        self, previous_solution: Float64Array, previous_state: Float64Array
    ) -> float:
        """The ratio of the dual to the primal change in ADMM, by which its penalty is adapted.

        The result is 1 if that ratio is `TARGET_DUAL_TO_PRIMAL_RATIO`.
        """
        solution_change = self.solution - previous_solution
        primal_norm = np.linalg.norm(solution_change)
        dual_norm = np.linalg.norm(self.node.state - previous_state - solution_change)
        return float((dual_norm + EPSILON) / (TARGET_DUAL_TO_PRIMAL_RATIO * primal_norm + EPSILON))

    def scale_penalty(self, factor: float) -> None:
        """Multiply the ADMM penalty parameter by `factor`, within limits, and rescale the duals."""
        node = self.node
        penalty = float(np.clip(node.penalty * factor, *node.penalty_range))
        dual_scale, node.penalty = node.penalty / penalty, penalty
        node.state = self.solution + (node.state - self.solution) * dual_scale
        node.multipliers *= dual_scale
        self.update_costs()
        self.project_onto_spectral_set(is_exact=True)
