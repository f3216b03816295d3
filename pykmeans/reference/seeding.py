"""Forgy and k-means++ seeding. The caller supplies the random numbers, uniform in [0, 1).

The potential is the weighted sum of squared distances from the rows to their nearest seeds.
"""

from collections.abc import Sequence
from fractions import Fraction
from itertools import accumulate, batched

from pykmeans.reference.arithmetic import Exact, Point, compute_squared_distance
from pykmeans.reference.lloyd import find_nearest_center, select_items


def seed_forgy(rows: Sequence[Point], row_indices: Sequence[int]) -> list[Point]:
    """Return the rows at `row_indices` as initial centers."""
    return select_items(rows, row_indices)


def replace_nearest_centers(centers: Sequence[Point], fixed: Sequence[Point]) -> list[Point]:
    """Return `fixed`, then the `centers` that remain after each of `fixed` removes its nearest."""
    remaining = list(centers)
    for center in fixed:
        del remaining[find_nearest_center(center, remaining)]
    return [*fixed, *remaining]


def draw_index_by_weight(weights: Sequence[Exact], uniform: float) -> int:
    """Return the first index whose cumulative weight exceeds `uniform` × the total weight."""
    target = Fraction(uniform) * sum(weights)
    return next(i for i, cumulative in enumerate(accumulate(weights)) if cumulative > target)


def compute_row_potentials(weights: Sequence[Exact], distances: Sequence[Exact]) -> list[Exact]:
    """Return each weight times its entry of `distances`, the squared ones to the nearest seed."""
    return [weight * distance for weight, distance in zip(weights, distances, strict=True)]


def draw_index_by_potential(
    weights: Sequence[Exact], distances: Sequence[Exact], uniform: float
) -> int:
    """Draw a row index in proportion to weight × squared distance to the nearest seed.

    Return the first index of positive weight at which the running sum of these products is at
    least `uniform` × their total.
    """
    cumulative = list(accumulate(compute_row_potentials(weights, distances)))
    target = Fraction(uniform) * cumulative[-1]
    return next(i for i, weight in enumerate(weights) if weight > 0 and cumulative[i] >= target)


def draw_plusplus_indices(
    rows: Sequence[Point],
    weights: Sequence[Exact],
    uniforms: Sequence[float],
    trial_count: int,
    fixed: Sequence[Point] = (),
) -> list[int]:
    """Return the row indices of the seeds of greedy k-means++.

    The first seed consumes one of `uniforms`. Each later seed consumes `trial_count` of them, and
    is the trial that leaves the lowest potential; the earliest trial wins a tie. If there are
    `fixed` centers, they together replace the first seed.

    Arthur and Vassilvitskii, "k-means++: the advantages of careful seeding" (SODA 2007).
    """
    seeds = [] if fixed else [draw_index_by_weight(weights, uniforms[0])]
    centers = fixed or select_items(rows, seeds)
    distances = [min(compute_squared_distance(row, center) for center in centers) for row in rows]
    for trial_uniforms in batched(uniforms[1:], trial_count, strict=False):
        # Maps each trial to the squared distances that adding it as a seed would leave.
        trials: dict[int, list[Exact]] = {}
        for uniform in trial_uniforms:
            trial = draw_index_by_potential(weights, distances, uniform)
            trial_distances = [compute_squared_distance(row, rows[trial]) for row in rows]
            trials[trial] = list(map(min, distances, trial_distances, strict=True))
        seed = min(trials, key=lambda trial: sum(compute_row_potentials(weights, trials[trial])))
        seeds.append(seed)
        distances = trials[seed]
    return seeds
