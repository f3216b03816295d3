"""The batch map of Kohonen, "Essentials of the self-organizing map" (2013).

doi:10.1016/j.neunet.2012.09.018. A *unit* is a cluster with a position on a grid.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from itertools import product

from pykmeans.reference.arithmetic import Exact, Point, Precision, compute_squared_distance
from pykmeans.reference.lloyd import (
    Clustering,
    build_clustering,
    compute_assigned_distances,
    compute_mean,
    group_rows_by_label,
)

# The neighborhood ends at this many radii along each axis of the grid.
NEIGHBORHOOD_RADII = 4
# A unit's farthest row is the first whose squared distance is at least this fraction of the
# largest. So rounding does not choose between the two rows of a pair.
FARTHEST_RATIO = Fraction(511, 512)


def compute_neighborhood(offset: int, radius: float) -> float:
    """Return the Gaussian weight of a unit that is `offset` steps away along one axis."""
    if abs(offset) > NEIGHBORHOOD_RADII * radius:
        return 0.0
    return math.exp(-((offset / radius) ** 2) / 2) if offset else 1.0


def transfer_rows(
    rows: Sequence[Point],
    weights: Sequence[Exact],
    centers: Sequence[Point],
    shape: tuple[int, int],
    labels: list[int],
) -> None:
    """Change `labels`, which name the nearest centers, by moves that pass Hartigan's test.

    A unit of several distinct rows offers its farthest one, with all its copies, to the adjacent
    unit for which the inertia would fall most. A unit accepts the offer with the highest gain. The
    lowest unit wins a tie.
    """
    clusters = group_rows_by_label(labels, weights, len(centers))
    totals = [sum(weights[i] for i in members) for members in clusters]
    distances = compute_assigned_distances(rows, centers, labels)
    best_offers: dict[int, tuple[Exact, list[int]]] = {}
    for donor, members in enumerate(clusters):
        if all(rows[i] == rows[members[0]] for i in members):
            continue
        threshold = FARTHEST_RATIO * max(distances[i] for i in members)
        farthest = next(i for i in members if distances[i] >= threshold)
        copies = [i for i in members if rows[i] == rows[farthest]]
        weight = sum(weights[i] for i in copies)
        removal_gain = distances[farthest] * Fraction(totals[donor], totals[donor] - weight)
        gains = {}
        for unit in list_adjacent_units(donor, shape):
            distance = compute_squared_distance(rows[farthest], centers[unit])
            insertion_cost = distance * Fraction(totals[unit], totals[unit] + weight)
            gains[unit] = weight * (removal_gain - insertion_cost)
        receiver = max(gains, key=gains.__getitem__, default=donor)
        if gains.get(receiver, 0) > best_offers.get(receiver, (0, []))[0]:
            best_offers[receiver] = gains[receiver], copies
    for receiver, (_, copies) in best_offers.items():
        for i in copies:
            labels[i] = receiver


def list_adjacent_units(unit: int, shape: tuple[int, int]) -> list[int]:
    """Return the up to 8 units around `unit` on a grid of `shape`, in ascending order."""
    y, x = divmod(unit, shape[1])
    positions = product(range(y - 1, y + 2), range(x - 1, x + 2))
    units = [y * shape[1] + x for y, x in positions if 0 <= y < shape[0] and 0 <= x < shape[1]]
    return [other for other in units if other != unit]


def update_centers(
    rows: Sequence[Point],
    weights: Sequence[Exact],
    centers: list[Point],
    shape: tuple[int, int],
    labels: Sequence[int],
    radius: float,
    precision: Precision,
) -> None:
    """Move each center to the mean of all rows, which count less the farther their unit is.

    The units are in row-major order. A center for which no row counts stays where it is.
    """
    row_positions = [divmod(label, shape[1]) for label in labels]
    for unit, (y, x) in enumerate(product(range(shape[0]), range(shape[1]))):
        neighborhoods = [
            compute_neighborhood(y - row_y, radius) * compute_neighborhood(x - row_x, radius)
            for row_y, row_x in row_positions
        ]
        unit_weights = [w * Fraction(h) for w, h in zip(weights, neighborhoods, strict=True)]
        if any(unit_weights):
            centers[unit] = compute_mean(rows, unit_weights, precision)


def run_batch_map(
    rows: Sequence[Point],
    weights: Sequence[Exact],
    initial_centers: Sequence[Point],
    shape: tuple[int, int],
    ordering_radii: Sequence[float],
    final_radius: float,
    has_transfers: bool,
    precision: Precision,
    tol: Exact,
    max_iter: int,
) -> Clustering:
    """Make a step at each of `ordering_radii`, and then steps at `final_radius`.

    With `has_transfers`, the latter begin with `transfer_rows`. The run stops when one of them,
    other than the first, lowers the inertia by at most the fraction `tol`, or at `max_iter` steps.
    """
    centers = list(initial_centers)
    clustering = build_clustering(rows, weights, centers, 0, False)
    for step in range(max_iter):
        is_ordering, labels = step < len(ordering_radii), clustering.labels
        if has_transfers and not is_ordering:
            transfer_rows(rows, weights, centers, shape, labels)
        radius = ordering_radii[step] if is_ordering else final_radius
        update_centers(rows, weights, centers, shape, labels, radius, precision)

        previous_inertia = clustering.inertia
        clustering = build_clustering(rows, weights, centers, step + 1, False)
        if step > len(ordering_radii) and previous_inertia <= (1 + tol) * clustering.inertia:
            return clustering._replace(converged=True)
    return clustering
