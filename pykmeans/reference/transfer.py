"""The algorithms that transfer one row at a time between clusters, using unrounded means.

MacQueen, "Some methods for classification and analysis of multivariate observations" (1967).
Hartigan and Wong, "A k-means clustering algorithm" (1979), doi:10.2307/2346830.
"""

from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

from pykmeans.reference.arithmetic import (
    FLOAT64,
    Exact,
    Point,
    Precision,
    compute_squared_distance,
    round_point,
)
from pykmeans.reference.lloyd import (
    Clustering,
    Observer,
    build_clustering,
    compute_assigned_distances,
    fill_empty_clusters,
    find_nearest_center,
    find_positive_weight_rows,
    group_rows_by_label,
)

# Each iteration performs one step on a partition, and yields whether the algorithm has converged.
type Steps = Iterator[bool]


class Move(NamedTuple):
    """A transfer of a row to the cluster `target`, which lowers the sum of squares by `gain`."""

    row_index: int
    target: int
    gain: Exact


class Partition:
    """An assignment of the rows of positive weight to clusters, with each cluster's exact mean.

    It starts with no row assigned and `centers` as its means. An empty cluster keeps its last mean.
    """

    def __init__(
        self, rows: Sequence[Point], weights: Sequence[Exact], centers: Sequence[Point]
    ) -> None:
        self.rows, self.weights, self.means = rows, weights, list(centers)
        self.row_indices = find_positive_weight_rows(weights)
        self.labels: dict[int, int] = {}
        self.cluster_weights: list[Exact] = [0] * len(centers)

    def copy(self) -> Partition:
        """Return a partition of the same rows whose labels and means change independently."""
        clone = Partition(self.rows, self.weights, self.means)
        clone.labels, clone.cluster_weights = dict(self.labels), list(self.cluster_weights)
        return clone

    def move_row(self, i: int, target: int) -> None:
        """Assign row `i` to cluster `target`, and update the means that this changes."""
        if i in self.labels:
            self._update_mean(self.labels[i], self.rows[i], -self.weights[i])
        self._update_mean(target, self.rows[i], self.weights[i])
        self.labels[i] = target

    def _update_mean(self, j: int, row: Point, weight: Exact) -> None:
        """Add `row` with `weight` to the mean of cluster `j`. A negative `weight` removes it."""
        self.cluster_weights[j] += weight
        if self.cluster_weights[j]:
            rate = Fraction(weight, self.cluster_weights[j])
            self.means[j] = [c + rate * (x - c) for c, x in zip(self.means[j], row, strict=True)]

    def fill_empty_clusters(self, centers: Sequence[Point]) -> None:
        """Fill empty clusters as Lloyd's algorithm does, measuring the distances to `centers`."""
        clusters = group_rows_by_label(self.labels, self.weights, len(centers))
        # A row of zero weight has no label, and its distance is never read.
        labels = [self.labels.get(i, 0) for i in range(len(self.rows))]
        fill_empty_clusters(clusters, compute_assigned_distances(self.rows, centers, labels))
        for j, members in enumerate(clusters):
            for i in members:
                if self.labels[i] != j:
                    self.move_row(i, j)

    def compute_marginal_cost(self, i: int, j: int) -> Exact:
        """Return the sum of squares of cluster `j` with row `i`, minus that without row `i`."""
        row_weight, cluster_weight = self.weights[i], self.cluster_weights[j]
        is_member = self.labels[i] == j
        weight_after_move = cluster_weight + (-row_weight if is_member else row_weight)
        if weight_after_move == 0:
            return 0
        distance = compute_squared_distance(self.rows[i], self.means[j])
        return row_weight * Fraction(cluster_weight, weight_after_move) * distance

    def find_best_move(self, i: int) -> Move:
        """Return the move of row `i` with the highest gain; the lowest cluster index wins a tie.

        Staying in its cluster counts as a move with a gain of zero.
        """
        costs = [self.compute_marginal_cost(i, j) for j in range(len(self.means))]
        target = costs.index(min(costs))
        return Move(i, target, gain=costs[self.labels[i]] - costs[target])

    def compute_sum_of_squares(self, centers: Sequence[Point]) -> Exact:
        """Return the inertia of this partition's labels with respect to `centers`."""
        return sum(
            self.weights[i] * compute_squared_distance(self.rows[i], centers[j])
            for i, j in self.labels.items()
        )

    def round_means(self, precision: Precision) -> list[Point]:
        """Return the means, rounded to `precision`."""
        return [round_point(mean, precision) for mean in self.means]


def build_initial_partition(
    rows: Sequence[Point],
    weights: Sequence[Exact],
    centers: Sequence[Point],
    labels: Sequence[int] | None = None,
) -> Partition:
    """Assign the rows by `labels`, or else to their nearest `centers`, and fill empty clusters."""
    partition = Partition(rows, weights, centers)
    for i in partition.row_indices:
        partition.move_row(i, labels[i] if labels else find_nearest_center(rows[i], centers))
    partition.fill_empty_clusters(centers)
    return partition


def iterate_macqueen(partition: Partition) -> Steps:
    """Move each row in order to the nearest mean. After each pass, yield whether none moved."""
    has_moved = True
    while has_moved:
        is_first_pass, has_moved = not partition.labels, False
        for i in partition.row_indices:
            target = find_nearest_center(partition.rows[i], partition.means)
            if target != partition.labels.get(i):
                partition.move_row(i, target)
                has_moved = True
        if is_first_pass:
            partition.fill_empty_clusters(list(partition.means))
        yield not has_moved


def iterate_macqueen_warm_start(partition: Partition) -> Steps:
    """Count the labeling in `partition` as the first pass, and continue as `iterate_macqueen`."""
    yield False
    yield from iterate_macqueen(partition)


def iterate_hartigan_wong(partition: Partition) -> Steps:
    """Move each row to where it lowers the inertia most. Yield per pass whether none moved."""
    has_moved = True
    while has_moved:
        has_moved = False
        for i in partition.row_indices:
            move = partition.find_best_move(i)
            if move.gain > 0:
                partition.move_row(i, move.target)
                has_moved = True
        yield not has_moved


def iterate_hartigan_wong_best(partition: Partition) -> Steps:
    """Move the one row that lowers the inertia most. Yield per move whether it converged.

    The lowest row index wins a tie.
    """

    def find_best_overall_move() -> Move:
        return max(map(partition.find_best_move, partition.row_indices), key=lambda move: move.gain)

    move = find_best_overall_move()
    while move.gain > 0:
        partition.move_row(move.row_index, move.target)
        move = find_best_overall_move()
        yield move.gain <= 0


def run_transfer_algorithm(
    algorithm: Callable[[Partition], Steps],
    partition: Partition,
    precision: Precision = FLOAT64,
    max_iter: int | None = None,
    observer: Observer | None = None,
) -> Clustering:
    """Run MacQueen's or Hartigan-Wong's `algorithm`, which moves single rows of `partition`.

    It works in place, until it converges or has made `max_iter` steps.

    The centers of the result are the means rounded to `precision`.
    """
    step, stop_reason = 0, None
    for step, has_converged in enumerate(algorithm(partition), 1):
        if has_converged:
            stop_reason = "fixed point"
        elif step == max_iter:
            stop_reason = "max_iter"
        if observer:
            inertia = partition.compute_sum_of_squares(partition.round_means(precision))
            observer(step, inertia, stop_reason)
        if stop_reason:
            break
    centers, converged = partition.round_means(precision), stop_reason != "max_iter"
    return build_clustering(partition.rows, partition.weights, centers, step, converged)
