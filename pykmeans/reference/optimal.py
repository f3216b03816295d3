"""The optimal partition, by enumeration or, for one column, by dynamic programming.

Fisher, "On grouping for maximum homogeneity" (1958), doi:10.1080/01621459.1958.10501479.

Weights must be positive. Clusters are numbered in the order of their first rows, and among
partitions of equal cost the lexicographically smallest list of labels wins.

>>> solve_by_enumeration([[0], [1], [2]], [1, 1, 1], 2), solve_1d_partition([0, 1, 2], [1, 1, 1], 2)
([0, 0, 1], [0, 0, 1])
"""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cache

from pykmeans.reference.arithmetic import Exact, Point
from pykmeans.reference.lloyd import compute_exact_mean, compute_inertia, select_items


def compute_cluster_cost(
    rows: Sequence[Point], weights: Sequence[Exact], members: Sequence[int]
) -> Exact:
    """Return the weighted sum of squared distances from the `members` to their unrounded mean."""
    cluster = select_items(rows, members), select_items(weights, members)
    return compute_inertia(*cluster, [compute_exact_mean(*cluster)], [0] * len(members))


def list_clusters(labels: Sequence[int]) -> list[tuple[int, ...]]:
    """Return the members of each cluster that occurs in `labels`, as hashable tuples."""
    return [tuple(i for i, label in enumerate(labels) if label == j) for j in set(labels)]


def compute_partition_cost(
    rows: Sequence[Point], weights: Sequence[Exact], labels: Sequence[int]
) -> Exact:
    """Return the within-cluster sum of squares of `labels`, about unrounded means."""
    return sum(compute_cluster_cost(rows, weights, members) for members in list_clusters(labels))


def enumerate_partitions(row_count: int, n_clusters: int) -> Iterator[list[int]]:
    """Yield the labels of each partition of `row_count` rows into `n_clusters` non-empty sets."""
    if row_count == n_clusters == 0:
        yield []
    elif 0 < n_clusters <= row_count:
        # The last row either joins a cluster of the other rows, or is a cluster by itself.
        for labels in enumerate_partitions(row_count - 1, n_clusters):
            yield from ([*labels, j] for j in range(n_clusters))
        for labels in enumerate_partitions(row_count - 1, n_clusters - 1):
            yield [*labels, n_clusters - 1]


def solve_by_enumeration(
    rows: Sequence[Point], weights: Sequence[Exact], n_clusters: int
) -> list[int]:
    """Return the labels of the optimal partition, by evaluating every partition."""

    @cache
    def compute_cached_cost(members: tuple[int, ...]) -> Exact:
        return compute_cluster_cost(rows, weights, members)

    return min(
        enumerate_partitions(len(rows), n_clusters),
        key=lambda labels: (sum(map(compute_cached_cost, list_clusters(labels))), labels),
    )


def solve_1d_partition(
    values: Sequence[Exact], weights: Sequence[Exact], n_clusters: int
) -> list[int]:
    """Return the labels of the optimal partition of `values`, which must be in ascending order.

    In one dimension every optimal cluster is an interval, so only the boundaries are searched.
    """
    # `prefix_sums[end]` is (Σw, Σwx, Σwx²) over `values[:end]`.
    prefix_sums: list[Point] = [[0, 0, 0]]
    for x, w in zip(values, weights, strict=True):
        prefix_sums.append([total + w * x**power for power, total in enumerate(prefix_sums[-1])])

    @cache
    def compute_interval_cost(start: int, end: int) -> Exact:
        pairs = zip(prefix_sums[start], prefix_sums[end], strict=True)
        weight, linear_sum, square_sum = (b - a for a, b in pairs)
        return square_sum - Fraction(linear_sum**2, weight)

    # `best[end]` is the cost and the labels of the optimum of `values[:end]` in clusters 0 to j.
    best: dict[int, tuple[Exact, list[int]]] = {0: (0, [])}
    for j in range(n_clusters):
        best = {
            end: min(
                (prefix_cost + compute_interval_cost(start, end), labels + [j] * (end - start))
                for start, (prefix_cost, labels) in best.items()
                if start < end
            )
            for end in range(j + 1, len(values) + 1)
        }
    return best[len(values)][1]
