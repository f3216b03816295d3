"""Linde, Buzo and Gray, "An algorithm for vector quantizer design" (1980).

doi:10.1109/TCOM.1980.1094577. The paper splits every center by a fixed perturbation vector. Here
the vector points to a row of the cluster, so it follows the position and the scale of the data. A
cluster of low inertia is not split, or separate groups would get unequal numbers of centers.
"""

from collections.abc import Sequence

from pykmeans.reference.arithmetic import Exact, Point, Precision, compute_squared_distance
from pykmeans.reference.lloyd import (
    Clustering,
    compute_assigned_distances,
    compute_mean,
    group_rows_by_label,
    run_lloyd,
    select_items,
)

# The maximum number of Lloyd steps after each round of splits.
MAX_STEPS = 20
HALVING_COUNT = 4


def seed_lbg(
    rows: Sequence[Point], weights: Sequence[Exact], n_clusters: int, precision: Precision
) -> list[Point]:
    """From the mean of `rows`, split centers and run Lloyd's algorithm until there are enough."""
    centers = [compute_mean(rows, weights, precision)]
    while True:
        clustering = run_lloyd(rows, weights, centers, precision, max_iter=MAX_STEPS)
        if len(centers) >= n_clusters:
            return clustering.centers
        centers = split_centers(rows, weights, clustering, n_clusters, precision)


def split_centers(
    rows: Sequence[Point],
    weights: Sequence[Exact],
    clustering: Clustering,
    n_clusters: int,
    precision: Precision,
) -> list[Point]:
    """Return the centers of `clustering`, then a perturbed copy of some of them, in index order.

    A cluster is split if it has at least 1/`n_clusters` of the inertia. If that gives more than
    `n_clusters` centers, the highest inertias win, and the lowest index wins a tie.
    """
    centers = clustering.centers
    clusters = group_rows_by_label(clustering.labels, weights, len(centers))
    distances = compute_assigned_distances(rows, centers, clustering.labels)
    inertias = [sum(weights[i] * distances[i] for i in members) for members in clusters]
    eligible = [j for j in range(len(centers)) if inertias[j] * n_clusters >= clustering.inertia]
    parents = sorted(eligible, key=lambda j: -inertias[j])[: n_clusters - len(centers)]
    return centers + [
        perturb_center(centers[j], select_items(rows, clusters[j]), precision)
        for j in sorted(parents)
    ]


def perturb_center(center: Point, members: Sequence[Point], precision: Precision) -> Point:
    """Return the point 1/16 of the way from `center` to the first farthest row of `members`.

    If that rounds to `center`, its cluster is empty, and Lloyd's algorithm relocates it.
    """
    point = max(members, key=lambda row: compute_squared_distance(row, center), default=center)
    for _ in range(HALVING_COUNT):
        point = compute_mean([center, point], [1, 1], precision)
    return point
