"""k-means||: Bahmani and others, "Scalable K-Means++" (2012), doi:10.14778/2180912.2180915."""

from collections.abc import Sequence
from fractions import Fraction
from itertools import count

from pykmeans.reference.arithmetic import FLOAT64, Exact, Point, round_to_precision
from pykmeans.reference.draws import draw_uniform
from pykmeans.reference.lloyd import assign_labels, compute_assigned_distances, select_items
from pykmeans.reference.seeding import (
    compute_row_potentials,
    draw_index_by_weight,
    draw_plusplus_indices,
)

MIN_ROUNDS = 5


def draw_scalable_plusplus_indices(
    rows: Sequence[Point],
    weights: Sequence[Exact],
    n_clusters: int,
    key: int,
    trial_count: int,
    fixed: Sequence[Point] = (),
) -> list[int]:
    """Return the row indices that extend `fixed` to `n_clusters` seeds, with draws from `key`.

    Each round samples about `n_clusters` candidates by their terms of the potential. Greedy
    k-means++, with `trial_count` trials per seed, then selects the seeds among the candidates.
    """
    candidates = [draw_index_by_weight(weights, draw_uniform(key, 0, 0))]
    for round_index in count(1):
        points = select_items(rows, candidates)
        # The fixed centers follow the first candidate, which thus always has a positive weight.
        centers = [points[0], *fixed, *points[1:]]
        labels = assign_labels(rows, centers)
        distances = compute_assigned_distances(rows, centers, labels)
        row_potentials = compute_row_potentials(weights, distances)
        potential = sum(row_potentials)
        distinct_count = len(set(map(tuple, points)))
        if potential == 0 or (round_index > MIN_ROUNDS and distinct_count >= n_clusters):
            break
        for i, row_potential in enumerate(row_potentials):
            if Fraction(draw_uniform(key, round_index, i)) * potential < n_clusters * row_potential:
                candidates.append(i)

    # A candidate is weighted by the fraction of the total weight that is nearest to it.
    totals: list[Exact] = [0] * len(centers)
    for weight, j in zip(weights, labels, strict=True):
        totals[j] += weight
    del totals[1 : 1 + len(fixed)]
    fractions = [round_to_precision(Fraction(total, sum(totals)), FLOAT64) for total in totals]
    draw_count = 1 + (n_clusters - max(len(fixed), 1)) * trial_count
    uniforms = [draw_uniform(key, 0, 1 + index) for index in range(draw_count)]
    seeds = draw_plusplus_indices(points, fractions, uniforms, trial_count, fixed)
    return select_items(candidates, seeds)
