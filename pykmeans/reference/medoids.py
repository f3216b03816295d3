"""K-medoids by PAM with eager swaps: Schubert and Rousseeuw (2021), doi:10.1016/j.is.2021.101804.

FasterPAM makes the same swaps, and only computes their costs faster. A medoid is a row index, and
`distances[m][i]` is the distance between medoid m and row i.
"""

import math
from collections.abc import Sequence

from pykmeans.reference.arithmetic import Vector, compute_dot_product
from pykmeans.reference.lloyd import find_positive_weight_rows, select_items

# Costs whose relative difference is at most this count as equal.
RELATIVE_TOLERANCE = 1e-12


def compute_cost(distances: Sequence[Vector], weights: Vector, medoids: Sequence[int]) -> float:
    """Return the weighted sum of the distances from the rows to their nearest `medoids`."""
    distances_by_row = zip(*select_items(distances, medoids), strict=True)
    return compute_dot_product(weights, list(map(min, distances_by_row)))


def build_medoids(
    distances: Sequence[Vector], weights: Vector, n_clusters: int, fixed_medoids: Sequence[int] = ()
) -> list[int]:
    """Run PAM's BUILD: add the medoid that gives the lowest cost, until there are `n_clusters`.

    The first medoids are `fixed_medoids`. The lowest row index wins a tie.
    """
    medoids = list(fixed_medoids)
    while len(medoids) < n_clusters:
        candidates = [i for i in find_positive_weight_rows(weights) if i not in medoids]
        costs = {i: compute_cost(distances, weights, [*medoids, i]) for i in candidates}
        threshold = min(costs.values()) * (1 + RELATIVE_TOLERANCE)
        medoids.append(next(i for i in candidates if costs[i] <= threshold))
    return medoids


def swap_medoids(
    distances: Sequence[Vector],
    weights: Vector,
    initial_medoids: Sequence[int],
    max_iter: int,
    fixed_count: int = 0,
) -> tuple[list[int], int, bool]:
    """Run PAM's SWAP: visit the rows cyclically, and apply each row's best cost-lowering swap.

    The first `fixed_count` medoids are never replaced. Stop after a full cycle without a swap, or
    after `max_iter` passes. Return the medoids, the number of passes started, and whether the
    search converged.
    """
    medoids, row_count = list(initial_medoids), len(distances)
    visit_count, visits_to_converge = 0, row_count
    while visit_count < min(visits_to_converge, row_count * max_iter):
        candidate = visit_count % row_count
        visit_count += 1
        if weights[candidate] == 0 or candidate in medoids:
            continue
        current_cost = compute_cost(distances, weights, medoids)
        best_medoids, best_cost = medoids, current_cost
        for j in range(fixed_count, len(medoids)):
            swapped = [*medoids[:j], candidate, *medoids[j + 1 :]]
            cost = compute_cost(distances, weights, swapped)
            if cost < best_cost - RELATIVE_TOLERANCE * current_cost:
                best_medoids, best_cost = swapped, cost
        if best_medoids is not medoids:
            # Every other row must be visited again.
            medoids, visits_to_converge = best_medoids, visit_count + row_count - 1
    return medoids, math.ceil(visit_count / row_count), visit_count >= visits_to_converge
