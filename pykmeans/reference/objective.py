"""The loop that minimizes the objective of a k-means variant, and the step of hard assignment."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from pykmeans.reference.arithmetic import Exact, Vector, compute_dot_product, round_to_float
from pykmeans.reference.lloyd import fill_empty_clusters, group_rows_by_label, select_items

# The parameters of each cluster: its center, and any others that the objective defines.
type State = list[list[float]]


class RowEvaluation(NamedTuple):
    """One row's label, its unweighted cost, and its distance to or membership in each cluster."""

    label: int
    cost: float
    scores: list[float]


class MinimizationResult(NamedTuple):
    """The final state of a run. `history` has the cost before each step, if it is recorded."""

    state: State
    history: list[float]
    n_iter: int
    converged: bool


class Objective(ABC):
    """A cost function of rows and a state, with the update step that minimizes it."""

    # Without a cost history, `tol` has no effect and only a fixed point counts as convergence.
    records_cost_history = True

    @abstractmethod
    def evaluate_rows(self, rows: Sequence[Vector], state: State) -> list[RowEvaluation]:
        """Return each row's label, cost and per-cluster scores under the parameters `state`."""

    @abstractmethod
    def update_state(self, rows: Sequence[Vector], weights: Vector, state: State) -> State:
        """Return the clusters' parameters after one assignment and update step from `state`."""

    def compute_cost(self, rows: Sequence[Vector], weights: Vector, state: State) -> float:
        """Return the weighted sum of the rows' costs under the clusters' parameters `state`."""
        costs = [evaluation.cost for evaluation in self.evaluate_rows(rows, state)]
        return compute_dot_product(weights, costs)

    def has_converged(self, previous_cost: float, cost: float, tol: float) -> bool:
        """Return whether the relative change from `previous_cost` to `cost` is below `tol`."""
        return abs(previous_cost - cost) < tol * cost


def minimize_objective(
    objective: Objective,
    rows: Sequence[Vector],
    weights: Vector,
    state: State,
    max_iter: int,
    tol: float,
) -> MinimizationResult:
    """Iterate assignment and update steps from the clusters' parameters `state`; return the run.

    It stops when `state` repeats, when the cost converges by `tol`, or after `max_iter` steps.
    """
    history: list[float] = []
    for step in range(1, max_iter + 1):
        if objective.records_cost_history:
            history.append(objective.compute_cost(rows, weights, state))
        previous_state, state = state, objective.update_state(rows, weights, state)
        has_converged = len(history) > 1 and objective.has_converged(history[-2], history[-1], tol)
        if state == previous_state or has_converged:
            return MinimizationResult(state, history, step, converged=True)
    return MinimizationResult(state, history, max_iter, converged=False)


class HardAssignment(Objective):
    """Lloyd's step, for a distance and a center that a subclass defines."""

    records_cost_history = False

    @abstractmethod
    def compute_distance(self, row: Vector, cluster: Vector, number_type: type = float) -> float:
        """Return the objective's distance from `row` to `cluster`, one cluster's parameters.

        The terms are summed from left to right in `number_type`, either float or Fraction.
        """

    @abstractmethod
    def compute_center(self, columns: Sequence[Vector], weights: Vector) -> list[float]:
        """Return the cluster parameters that minimize the cost of its members' `columns`."""

    def compute_exact_distance(self, row: Vector, cluster: Vector) -> Exact:
        """Return the distance in exact arithmetic, which decides the labels and the total cost."""
        return Fraction(self.compute_distance(row, cluster, Fraction))

    def evaluate_rows(self, rows: Sequence[Vector], state: State) -> list[RowEvaluation]:
        """Return each row's nearest cluster, its distance to it, and its distances to all."""

        def evaluate_row(row: Vector) -> RowEvaluation:
            distances = [self.compute_distance(row, cluster) for cluster in state]
            label = min(range(len(state)), key=lambda j: self.compute_exact_distance(row, state[j]))
            return RowEvaluation(label, distances[label], distances)

        return [evaluate_row(row) for row in rows]

    def update_state(self, rows: Sequence[Vector], weights: Vector, state: State) -> State:
        """Assign the rows, fill empty clusters, and return each cluster's new parameters."""
        evaluations = self.evaluate_rows(rows, state)
        labels = [evaluation.label for evaluation in evaluations]
        clusters = group_rows_by_label(labels, weights, len(state))
        fill_empty_clusters(clusters, [Fraction(evaluation.cost) for evaluation in evaluations])

        new_state = list(state)
        for j, members in enumerate(clusters):
            if members:
                columns = list(zip(*select_items(rows, members), strict=True))
                new_state[j] = self.compute_center(columns, select_items(weights, members))
        return new_state

    def compute_cost(self, rows: Sequence[Vector], weights: Vector, state: State) -> float:
        """Return the exact weighted sum of the distances to the nearest clusters, rounded once."""
        cost = sum(
            Fraction(weight) * min(self.compute_exact_distance(row, cluster) for cluster in state)
            for row, weight in zip(rows, weights, strict=True)
        )
        return round_to_float(cost)
