"""Turns the rounded relaxation of a weighted assignment into labels that keep every load limit.

A local search minimizes cost + penalty × violation. The penalties rise while a limit is broken and
fall once none is, so the search repeatedly crosses the boundary of the feasible region. Loads are
exact. Costs are floats, and the order of their operations is part of the specification.

Yagiura, Ibaraki and Glover, "An ejection chain approach for the generalized assignment problem"
(2004), doi:10.1287/ijoc.1030.0036.
"""

import sys
from collections.abc import Sequence
from functools import reduce
from itertools import count, product
from math import inf
from operator import add
from typing import NamedTuple

from pykmeans.reference.draws import draw_uniform, scale_to_index
from pykmeans.reference.moves import Placement, build_neighborhood, compute_prices

# The `effort` for labels that the next Lloyd step replaces, and for those that the user receives.
STEP_EFFORT, FINAL_EFFORT = 50, 6000
# The number of other clusters for each row: in the first search, and if that finds no labels.
TARGET_COUNTS = (5, 24)
# The search returns to its best labels at every multiple of this many feasible local minima.
RESTART_PERIOD = 5
# The search moves `PERTURBED_COUNT` random rows at every multiple of this many sweeps.
PERTURBATION_PERIOD, PERTURBED_COUNT = 32, 4
# A smaller decrease of the penalized cost is rounding error.
MIN_IMPROVEMENT = 1e-18


class RoundingProblem(NamedTuple):
    """Each row's squared distances and positive integer weight, and each cluster's load limits."""

    distances: Sequence[Sequence[float]]
    amounts: Sequence[int]
    min_loads: Sequence[int]
    max_loads: Sequence[int]


def repair_labels(
    problem: RoundingProblem, labels: Sequence[int], target_cost: float, effort: int
) -> list[int] | None:
    """Return the cheapest labels found near `labels` that keep every limit, or None.

    The search ends once the weighted mean distance is at most `target_cost`, or after work
    proportional to `effort`. While it has no feasible labels, it continues up to a fixed limit.
    """
    total = sum(problem.amounts)
    limit_pairs = zip(problem.min_loads, problem.max_loads, strict=True)
    limits = [(max(low, 0), min(high, total)) for low, high in limit_pairs]
    if any(low > high for low, high in limits):
        return None
    if not labels:
        return []
    # With distances and weights of at most 1, no cost overflows.
    scale = max(sys.float_info.min, *map(max, problem.distances))
    distances = [[distance / scale for distance in row] for row in problem.distances]
    weights = [float(amount) / float(total) for amount in problem.amounts]
    prices = compute_prices(distances, labels)
    for target_count in TARGET_COUNTS:
        options, mean_margin = build_neighborhood(distances, weights, prices, labels, target_count)
        search = Search(problem.amounts, limits, options, prices, max(mean_margin, 1e-12))
        if placements := search.run(target_cost / scale, effort):
            return [placement.cluster for placement in placements]
    return None


class Move(NamedTuple):
    """A row that enters or leaves the cluster that `Search.improve_cluster` examines."""

    placement: Placement
    other: int  # The cluster at the other end of the move.
    inflow: int  # The change in the load of the examined cluster.
    cost_change: float
    outer_change: float  # `cost_change` plus the change in the penalty of `other`.


class Search:
    """A local search among `options`, the placements of each row. It starts at each row's first."""

    def __init__(
        self,
        amounts: Sequence[int],
        limits: Sequence[tuple[int, int]],
        options: Sequence[Sequence[Placement]],
        prices: Sequence[float],
        margin: float,
    ) -> None:
        self.amounts, self.limits, self.options = amounts, limits, options
        self.placements = [row_options[0] for row_options in options]
        self.loads = [0] * len(limits)
        for placement in self.placements:
            self.loads[placement.cluster] += amounts[placement.row]
        # The penalty per unit of violation of a cluster's minimum (False) or maximum (True).
        self.rates = {
            (cluster, is_above): (price if is_above else max(prices) - price) + margin
            for cluster, price in enumerate(prices)
            for is_above in (False, True)
        }
        self.min_rate = 0.01 * margin
        self.pending = set(range(len(limits)))
        self.load_shift = max(sum(amounts).bit_length() - 61, 0)
        self.load_unit = 1.0 / (sum(amounts) >> self.load_shift)

    def run(self, target_cost: float, effort: int) -> list[Placement]:
        """Return the cheapest feasible placements found, or an empty list. See `repair_labels`."""
        row_count, k = len(self.amounts), len(self.limits)
        work, work_limit, minimum_count = 0, 1000 * row_count * min(k, 20), 0
        best: list[Placement] = []
        best_cost, best_rates = inf, self.rates
        draws = (draw_uniform(0, 0, index) for index in count(1))
        for sweep_count in count(1):
            broken = [
                j for j, (low, high) in enumerate(self.limits) if not low <= self.loads[j] <= high
            ]
            for j in broken:
                self.rates[j, self.loads[j] > self.limits[j][1]] *= 1.0 + 0.4 * next(draws)
                self.pending.add(j)
            # The built-in `sum` would compensate for rounding errors.
            cost = reduce(add, (placement.cost for placement in self.placements))
            if not broken and cost < best_cost:
                best, best_cost, best_rates = self.placements.copy(), cost, self.rates.copy()
                work_limit = effort * min(row_count * k, 8192)
            if not self.pending:
                minimum_count += 1
                if minimum_count % RESTART_PERIOD == 0:
                    self.move_rows(best)
                    self.rates = best_rates
                self.rates = {
                    limit: max(rate * (1.0 - 0.6 * next(draws)), self.min_rate)
                    for limit, rate in self.rates.items()
                }
                self.pending = set(range(k))
            if best_cost <= target_cost or work >= work_limit:
                break
            if sweep_count % PERTURBATION_PERIOD == 0:
                # On few rows, the descent alone can stay in a cycle.
                for _ in range(PERTURBED_COUNT):
                    options = self.options[scale_to_index(row_count, next(draws))]
                    self.move_rows([options[scale_to_index(len(options), next(draws))]])
            for cluster in range(k):
                work += 1
                if cluster in self.pending:
                    self.pending.remove(cluster)
                    work += self.improve_cluster(cluster)
        return best

    def compute_penalty(self, cluster: int, load_change: int = 0) -> float:
        """Return the penalty of `cluster` if `load_change` were added to its load."""
        load, (low, high) = self.loads[cluster] + load_change, self.limits[cluster]
        if low <= load <= high:
            return 0.0
        fraction = (max(low - load, load - high) >> self.load_shift) * self.load_unit
        # The constant term makes a tiny violation also worth repairing.
        return self.rates[cluster, load > high] * (fraction + 0.05 / len(self.amounts))

    def move_rows(self, placements: Sequence[Placement]) -> None:
        """Apply `placements`, and schedule the clusters that they change."""
        for placement in placements:
            source = self.placements[placement.row].cluster
            self.placements[placement.row] = placement
            self.loads[source] -= self.amounts[placement.row]
            self.loads[placement.cluster] += self.amounts[placement.row]
            self.pending |= {source, placement.cluster}

    def list_moves(self, cluster: int) -> list[Move]:
        """Return the moves of one row into or out of `cluster`."""
        moves = []
        for current, options, amount in zip(
            self.placements, self.options, self.amounts, strict=True
        ):
            is_leaving = current.cluster == cluster
            for option in options:
                if (option.cluster == cluster) != is_leaving:
                    other, inflow = (
                        (option.cluster, -amount) if is_leaving else (current.cluster, amount)
                    )
                    cost_change = option.cost - current.cost
                    outer_change = cost_change - self.compute_penalty(other)
                    outer_change += self.compute_penalty(other, -inflow)
                    moves.append(Move(option, other, inflow, cost_change, outer_change))
        return moves

    def improve_cluster(self, cluster: int) -> int:
        """Apply the move or pair of moves through `cluster` that most lowers the penalized cost.

        In a pair, one row enters and one leaves. Returns the number of changes evaluated.
        """
        moves = self.list_moves(cluster)
        changes = [(move.outer_change, move.inflow, [move.placement]) for move in moves]
        entering = [move for move in moves if move.placement.is_paired and move.inflow > 0]
        leaving = [move for move in moves if move.placement.is_paired and move.inflow < 0]
        for first, second in product(entering, leaving):
            inflow = first.inflow + second.inflow
            outer_change = first.outer_change + second.outer_change
            if first.other == second.other:
                outer_change = first.cost_change + second.cost_change
                outer_change -= self.compute_penalty(first.other)
                outer_change += self.compute_penalty(first.other, -inflow)
            changes.append((outer_change, inflow, [first.placement, second.placement]))
        best: list[Placement] = []
        best_change, penalty = -MIN_IMPROVEMENT, self.compute_penalty(cluster)
        for outer_change, inflow, placements in changes:
            change = outer_change - penalty + self.compute_penalty(cluster, inflow)
            if change < best_change:
                best_change, best = change, placements
        self.move_rows(best)
        return len(changes)
