"""The nearest centers in order, steps among neighboring centers, and the best scalar quantizer."""

from collections.abc import Sequence

from pykmeans.reference.arithmetic import FLOAT64, Exact, Point, Precision, compute_squared_distance
from pykmeans.reference.lloyd import (
    CenterRule,
    compute_mean,
    find_positive_weight_rows,
    group_rows_by_label,
    select_items,
)
from pykmeans.reference.optimal import solve_1d_partition


def sort_centers(point: Point, centers: Sequence[Point], indices: Sequence[int]) -> list[int]:
    """Return `indices` by the distance of their centers from `point`; the lowest wins a tie.

    >>> sort_centers([4], [[0], [5], [3], [9]], range(4))
    [1, 2, 0, 3]
    """
    return sorted(indices, key=lambda j: (compute_squared_distance(point, centers[j]), j))


def run_neighbor_steps(
    rows: Sequence[Point],
    weights: Sequence[Exact],
    initial_centers: Sequence[Point],
    candidates: Sequence[Sequence[int]],
    step_count: int,
    precision: Precision = FLOAT64,
    center_rule: CenterRule = lambda mean: mean,
) -> tuple[list[Point], list[int]]:
    """Run steps of Lloyd's algorithm in which row i chooses among the centers `candidates[i]`.

    A center without rows stays. Return the centers, and the labels of the last step.
    """
    centers = list(initial_centers)
    for _ in range(step_count):
        pairs = zip(rows, candidates, strict=True)
        labels = [sort_centers(row, centers, indices)[0] for row, indices in pairs]
        for j, members in enumerate(group_rows_by_label(labels, weights, len(centers))):
            if members:
                cluster = select_items(rows, members), select_items(weights, members)
                centers[j] = center_rule(compute_mean(*cluster, precision)) or centers[j]
    return centers, labels


def find_optimal_levels(
    rows: Sequence[Point], weights: Sequence[Exact], n_clusters: int, precision: Precision = FLOAT64
) -> list[Point]:
    """Return the centers of minimum inertia for `rows` of one column, in ascending order.

    With fewer distinct values than `n_clusters`, the last center is repeated.

    >>> [float(x) for (x,) in find_optimal_levels([[9], [0], [1]], [1, 1, 3], 2)]
    [0.75, 9.0]
    """
    values = sorted({rows[i][0] for i in find_positive_weight_rows(weights)})
    totals = [
        sum(w for (x,), w in zip(rows, weights, strict=True) if x == value) for value in values
    ]
    class_count = min(n_clusters, len(values))
    classes = group_rows_by_label(
        solve_1d_partition(values, totals, class_count), totals, class_count
    )
    centers = [
        compute_mean([[values[i]] for i in members], select_items(totals, members), precision)
        for members in classes
    ]
    return centers + centers[-1:] * (n_clusters - class_count)
