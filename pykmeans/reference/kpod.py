"""k-means on rows with missing cells, which are None. A missing cell adds nothing to a distance.

This is the objective of k-POD: Chi, Chi and Baraniuk (2016), doi:10.1080/00031305.2015.1086685.
The paper alternates imputation with k-means. Here each step minimizes the objective directly.
"""

from collections.abc import Sequence
from itertools import count

from pykmeans.reference.arithmetic import (
    FLOAT64,
    Exact,
    Point,
    Precision,
    compute_squared_distance,
)
from pykmeans.reference.lloyd import (
    Clustering,
    Observer,
    compute_mean,
    fill_empty_clusters,
    find_positive_weight_rows,
    find_stop_reason,
    group_rows_by_label,
    select_items,
)

type IncompletePoint = Sequence[Exact | None]


def compute_observed_distance(row: IncompletePoint, center: Point) -> Exact:
    """Return the squared distance from `row` to `center` in the columns that `row` observes."""
    return sum((x - c) ** 2 for x, c in zip(row, center, strict=True) if x is not None)


def assign_labels(rows: Sequence[IncompletePoint], centers: Sequence[Point]) -> list[int]:
    """Return the index of each row's nearest center; the lowest index wins a tie."""
    distances = ([compute_observed_distance(row, center) for center in centers] for row in rows)
    return [row_distances.index(min(row_distances)) for row_distances in distances]


def compute_inertia(
    rows: Sequence[IncompletePoint],
    weights: Sequence[Exact],
    centers: Sequence[Point],
    labels: Sequence[int],
) -> Exact:
    """Return the weighted sum of squared differences from the observed cells to their centers."""
    return sum(
        weight * compute_observed_distance(row, centers[j])
        for row, weight, j in zip(rows, weights, labels, strict=True)
    )


def compute_center(
    rows: Sequence[IncompletePoint],
    weights: Sequence[Exact],
    members: Sequence[int],
    precision: Precision,
) -> Point:
    """Return the weighted mean of the observed cells of `members` in each column, rounded once.

    In a column that no member observes, it is the mean of the observed cells of all rows.
    """
    center: list[Exact] = []
    for column in zip(*rows, strict=True):
        observed = [i for i in members if column[i] is not None] or [
            i for i in find_positive_weight_rows(weights) if column[i] is not None
        ]
        cells = [[column[i]] for i in observed]
        center += compute_mean(cells, select_items(weights, observed), precision)
    return center


def run_kpod(
    rows: Sequence[IncompletePoint],
    weights: Sequence[Exact],
    initial_centers: Sequence[Point],
    precision: Precision = FLOAT64,
    tol: Exact = 0,
    max_iter: int | None = None,
    observer: Observer | None = None,
    fixed_count: int = 0,
) -> Clustering:
    """Run Lloyd's algorithm on the observed cells. Without missing cells, this is `run_lloyd`.

    Each column must be observed in some row of positive weight.
    """
    centers = list(initial_centers)
    cell_weight = sum(w for row, w in zip(rows, weights, strict=True) for x in row if x is not None)
    for step in count(1):
        # Assignment.
        labels = assign_labels(rows, centers)
        clusters = group_rows_by_label(labels, weights, len(centers))
        distances = map(compute_observed_distance, rows, select_items(centers, labels), strict=True)
        fill_empty_clusters(clusters, list(distances), fixed_count)

        # Update.
        previous_centers = list(centers)
        for j, members in enumerate(clusters):
            if members and j >= fixed_count:
                centers[j] = compute_center(rows, weights, members, precision)
            for i in members:
                labels[i] = j

        # Stopping rule.
        inertia = compute_inertia(rows, weights, centers, labels)
        shift = sum(map(compute_squared_distance, previous_centers, centers, strict=True))
        is_within_tolerance = all(clusters[fixed_count:]) and shift * cell_weight <= tol * inertia
        stop_reason = find_stop_reason(shift, is_within_tolerance, step == max_iter)
        if observer:
            observer(step, inertia, stop_reason)
        if stop_reason:
            break

    labels = assign_labels(rows, centers)
    inertia = compute_inertia(rows, weights, centers, labels)
    return Clustering(centers, labels, inertia, step, converged=stop_reason != "max_iter")
