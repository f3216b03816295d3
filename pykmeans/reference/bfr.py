"""Bradley, Fayyad and Reina, "Scaling clustering algorithms to large databases" (KDD 1998).

A stream is summarized by weighted subclusters, which k-means then clusters in place of the rows.
Rows near a center enter the discard set. The others are retained, until the summary exceeds its
capacity and is merged into the compressed set.

The paper has one discard subcluster for each cluster, which later rows cannot split. Here each
block gets many of its own, so the order of the stream matters little.
"""

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import NamedTuple

from pykmeans.reference.arithmetic import FLOAT64, Exact, Point
from pykmeans.reference.lloyd import (
    Clustering,
    assign_labels,
    compute_inertia,
    compute_mean,
    find_positive_weight_rows,
    group_rows_by_label,
    run_lloyd,
    select_items,
)

# A compression makes at most capacity / COMPRESSION_RATIO subclusters, in LLOYD_STEPS steps.
COMPRESSION_RATIO, LLOYD_STEPS = 4, 2
# Within that limit, a block's sample gets this many centers for each cluster, and at least one for
# this many of its rows.
CENTERS_PER_CLUSTER, MAX_ROWS_PER_CENTER = 10, 16

# From weighted points and a count to at most that many initial centers.
type Seeding = Callable[[Sequence[Point], Sequence[Exact], int], Sequence[Point]]
# From weights and a count to that many indices, drawn by weight with replacement.
type Sampler = Callable[[Sequence[Exact], int], Sequence[int]]


class Summary(NamedTuple):
    """The mean and weight of each subcluster, and the inertia of all rows about those means."""

    means: list[Point]
    weights: list[Exact]
    inertia: Exact = 0


def choose_center_count(capacity: int, k: int, subcluster_count: int) -> int:
    """Return the number of centers for the discard set of one block, in a stream of k clusters.

    It is higher while the summary's `subcluster_count` is below the size of a compressed summary.
    """
    limit = capacity // COMPRESSION_RATIO
    count = max(CENTERS_PER_CLUSTER * k, capacity // MAX_ROWS_PER_CENTER, limit - subcluster_count)
    return min(count, limit)


def merge_points(points: list[Point], weights: list[Exact], labels: list[int]) -> Summary:
    """Return one subcluster for each label that occurs, in ascending order of the labels."""
    means, totals, inertia = [], [], Fraction(0)
    for members in filter(None, group_rows_by_label(labels, weights, max(labels, default=0) + 1)):
        subcluster = select_items(points, members), select_items(weights, members)
        means.append(compute_mean(*subcluster, FLOAT64))
        totals.append(sum(subcluster[1]))
        inertia += compute_inertia(*subcluster, means[-1:], [0] * len(members))
    return Summary(means, totals, inertia)


def is_within_radius(row: Point, center: Point, variances: Point, squared_radius: Exact) -> bool:
    """Return whether the squared Mahalanobis distance is at most `squared_radius`.

    It is infinite if `row` and `center` differ in a column whose variance is zero.
    """
    terms = [((x - c) ** 2, v) for x, c, v in zip(row, center, variances, strict=True) if x != c]
    return all(v for _, v in terms) and sum(Fraction(s, v) for s, v in terms) <= squared_radius


def compute_pooled_variances(points: list[Point], clustering: Clustering) -> Point:
    """Return each column's mean squared difference between `points` and their centers."""
    pairs = list(zip(points, select_items(clustering.centers, clustering.labels), strict=True))
    columns = range(len(points[0]))
    return [Fraction(sum((x[c] - m[c]) ** 2 for x, m in pairs), len(points)) for c in columns]


def absorb_block(
    summary: Summary,
    rows: Sequence[Point],
    weights: Sequence[Exact],
    capacity: int,
    k: int,
    squared_radius: Exact,
    seed_centers: Seeding,
    draw_sample: Sampler,
) -> Summary:
    """Return `summary` extended by `rows`, in at most `capacity` subclusters for k clusters."""

    def partition_points(points: list[Point], point_weights: list[Exact], count: int) -> Clustering:
        seeds = seed_centers(points, point_weights, count)
        return run_lloyd(points, point_weights, seeds, max_iter=LLOYD_STEPS)

    retained, discard_set = find_positive_weight_rows(weights), Summary([], [])
    if len(retained) > capacity:
        # Primary compression.
        draws = draw_sample(select_items(weights, retained), capacity)
        sample = select_items(rows, select_items(retained, draws))
        center_count = choose_center_count(capacity, k, len(summary.means))
        fit = partition_points(sample, [1] * capacity, center_count)
        labels, variances = assign_labels(rows, fit.centers), compute_pooled_variances(sample, fit)
        discarded = [
            i
            for i in retained
            if is_within_radius(rows[i], fit.centers[labels[i]], variances, squared_radius)
        ]
        retained = sorted(set(retained) - set(discarded))
        discard_set = merge_points(
            select_items(rows, discarded),
            select_items(weights, discarded),
            select_items(labels, discarded),
        )

    means = summary.means + discard_set.means + select_items(rows, retained)
    totals = summary.weights + discard_set.weights + select_items(weights, retained)
    inertia = summary.inertia + discard_set.inertia
    if len(means) <= capacity:
        return Summary(means, totals, inertia)
    # Secondary compression.
    fit = partition_points(means, totals, capacity // COMPRESSION_RATIO)
    merged = merge_points(means, totals, fit.labels)
    return merged._replace(inertia=inertia + merged.inertia)
