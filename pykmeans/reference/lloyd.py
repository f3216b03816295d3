"""Lloyd, "Least squares quantization in PCM" (1982), doi:10.1109/TIT.1982.1056489."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction
from itertools import count
from typing import NamedTuple

from pykmeans.reference.arithmetic import (
    FLOAT64,
    Exact,
    Point,
    Precision,
    compute_squared_distance,
    round_point,
)

# Receives, after each step, its number, its inertia, and the reason to stop or None.
type Observer = Callable[[int, Exact, str | None], None]
# Maps the mean of a cluster to its new center, or to None to keep the previous center.
type CenterRule = Callable[[Point], Point | None]


class Clustering(NamedTuple):
    """The result of one run."""

    centers: list[Point]
    labels: list[int]
    inertia: Exact
    n_iter: int
    converged: bool


def select_items[T](items: Sequence[T], indices: Iterable[int]) -> list[T]:
    """Return the `items` at `indices`."""
    return [items[i] for i in indices]


def find_positive_weight_rows(weights: Sequence[Exact | float]) -> list[int]:
    """Return the indices of the rows whose weight is positive."""
    return [i for i, weight in enumerate(weights) if weight > 0]


def find_nearest_center(point: Point, centers: Sequence[Point]) -> int:
    """Return the index of the center nearest to `point`; the lowest index wins a tie."""
    return min(range(len(centers)), key=lambda j: compute_squared_distance(point, centers[j]))


def assign_labels(rows: Sequence[Point], centers: Sequence[Point]) -> list[int]:
    """Return the index of each row's nearest center."""
    return [find_nearest_center(row, centers) for row in rows]


def compute_assigned_distances(
    rows: Sequence[Point], centers: Sequence[Point], labels: Sequence[int]
) -> list[Exact]:
    """Return each row's squared distance to the center that `labels` assigns to it."""
    return [compute_squared_distance(row, centers[j]) for row, j in zip(rows, labels, strict=True)]


def compute_inertia(
    rows: Sequence[Point], weights: Sequence[Exact], centers: Sequence[Point], labels: Sequence[int]
) -> Exact:
    """Return the weighted sum of squared distances from `rows` to their assigned centers."""
    distances = compute_assigned_distances(rows, centers, labels)
    return sum(weight * distance for weight, distance in zip(weights, distances, strict=True))


def compute_exact_mean(rows: Sequence[Point], weights: Sequence[Exact]) -> Point:
    """Return the weighted mean of `rows`, unrounded."""
    columns = zip(*rows, strict=True)
    sums = (sum(w * x for w, x in zip(weights, column, strict=True)) for column in columns)
    return [Fraction(column_sum, sum(weights)) for column_sum in sums]


def compute_mean(rows: Sequence[Point], weights: Sequence[Exact], precision: Precision) -> Point:
    """Return the weighted mean of `rows`, rounded once to `precision`."""
    return round_point(compute_exact_mean(rows, weights), precision)


def group_rows_by_label(
    labels: Sequence[int] | Mapping[int, int], weights: Sequence[Exact | float], n_clusters: int
) -> list[list[int]]:
    """Return the row indices of each cluster. A row of zero weight belongs to none."""
    row_indices = find_positive_weight_rows(weights)
    return [[i for i in row_indices if labels[i] == j] for j in range(n_clusters)]


def fill_empty_clusters(
    clusters: list[list[int]], distances: Sequence[Exact], fixed_count: int = 0
) -> None:
    """Move into each empty cluster, in order, the row that is farthest from its center.

    `clusters` lists members and is changed in place; `distances[i]` is that of row i. The lowest
    row index wins a tie. A row at distance zero never moves, nor does the last row of a cluster.
    The first `fixed_count` clusters, whose centers are fixed, may stay or become empty.
    """
    for empty_cluster in (members for members in clusters[fixed_count:] if not members):
        sources = (donor for j, donor in enumerate(clusters) if len(donor) > 1 or j < fixed_count)
        donors = {i: donor for donor in sources for i in donor if distances[i]}
        if donors:
            farthest = max(sorted(donors), key=lambda i: distances[i])
            donors[farthest].remove(farthest)
            empty_cluster.append(farthest)


class AssignmentRule:
    """How Lloyd's algorithm labels the rows. A subclass adds a constraint."""

    def assign_labels(self, rows: Sequence[Point], centers: Sequence[Point]) -> list[int]:
        """Return the index of each row's nearest center."""
        return assign_labels(rows, centers)

    def fill_empty_clusters(
        self, clusters: list[list[int]], distances: Sequence[Exact], fixed_count: int
    ) -> None:
        """Move the farthest rows into the empty ones of `clusters`."""
        fill_empty_clusters(clusters, distances, fixed_count)


NEAREST_CENTER_RULE = AssignmentRule()


def build_clustering(
    rows: Sequence[Point],
    weights: Sequence[Exact],
    centers: list[Point],
    n_iter: int,
    converged: bool,
    rule: AssignmentRule = NEAREST_CENTER_RULE,
) -> Clustering:
    """Return the `Clustering` of a run that ended at `centers`, labeling the rows by `rule`."""
    labels = rule.assign_labels(rows, centers)
    inertia = compute_inertia(rows, weights, centers, labels)
    return Clustering(centers, labels, inertia, n_iter, converged)


def find_stop_reason(shift: Exact, is_within_tolerance: bool, is_last_step: bool) -> str | None:
    """Return why a run stops after a step that moved the centers by `shift`, or None to go on."""
    if shift == 0:
        return "fixed point"
    if is_within_tolerance:
        return "tolerance"
    return "max_iter" if is_last_step else None


def run_lloyd(
    rows: Sequence[Point],
    weights: Sequence[Exact],
    initial_centers: Sequence[Point],
    precision: Precision = FLOAT64,
    tol: Exact = 0,
    max_iter: int | None = None,
    observer: Observer | None = None,
    center_rule: CenterRule = lambda mean: mean,
    fixed_count: int = 0,
    rule: AssignmentRule = NEAREST_CENTER_RULE,
) -> Clustering:
    """Alternate between labeling the rows and moving each center to the mean of its cluster.

    Means are rounded to `precision`, then passed through `center_rule`. The run stops when no
    center moves, when the squared shifts of the centers sum to at most `tol` times the
    within-cluster variance per column, or after `max_iter` steps. The first `fixed_count` centers
    never move.
    """
    centers = list(initial_centers)
    for step in count(1):
        # Assignment.
        labels = rule.assign_labels(rows, centers)
        clusters = group_rows_by_label(labels, weights, len(centers))
        distances = compute_assigned_distances(rows, centers, labels)
        rule.fill_empty_clusters(clusters, distances, fixed_count)

        # Update.
        previous_centers = list(centers)
        for j, members in enumerate(clusters):
            if members and j >= fixed_count:
                cluster = select_items(rows, members), select_items(weights, members)
                centers[j] = center_rule(compute_mean(*cluster, precision)) or centers[j]
            for i in members:
                labels[i] = j

        # Stopping rule.
        inertia = compute_inertia(rows, weights, centers, labels)
        shift = sum(map(compute_squared_distance, previous_centers, centers, strict=True))
        is_filled = all(clusters[fixed_count:])
        is_within_tolerance = is_filled and shift * sum(weights) * len(rows[0]) <= tol * inertia
        stop_reason = find_stop_reason(shift, is_within_tolerance, step == max_iter)
        if observer:
            observer(step, inertia, stop_reason)
        if stop_reason:
            break

    return build_clustering(rows, weights, centers, step, stop_reason != "max_iter", rule)


def select_best_run(runs: Iterable[Clustering]) -> Clustering:
    """Return the run with the lowest inertia; the earliest wins a tie."""
    return min(runs, key=lambda run: run.inertia)
