"""Lloyd's algorithm in which each labeling keeps limits on the size of each cluster."""

from collections.abc import Sequence
from fractions import Fraction

from pykmeans.reference.arithmetic import Exact, Point, compute_squared_distance
from pykmeans.reference.flow import Limits, solve_relaxation
from pykmeans.reference.lloyd import (
    AssignmentRule,
    find_positive_weight_rows,
    select_items,
)
from pykmeans.reference.packing import pack_rows
from pykmeans.reference.rounding import FINAL_EFFORT, STEP_EFFORT, RoundingProblem, repair_labels

# The search among weighted labelings ends at these multiples of the relaxation's cost: with
# `STEP_EFFORT`, and with more.
STEP_TARGET_RATIO, FINAL_TARGET_RATIO = Fraction(1001, 1000), Fraction(1005, 1000)


class LabelingNotFoundError(ValueError):
    """No search among weighted labelings has found one that keeps the size limits."""


def compute_distance_table(rows: Sequence[Point], centers: Sequence[Point]) -> list[list[Exact]]:
    """Return the squared distance from each row to each center."""
    return [[compute_squared_distance(row, center) for center in centers] for row in rows]


class Relaxation:
    """The assignment of least cost for `distances` within `limits`, if rows may be split."""

    def __init__(self, distances: list[list[Exact]], limits: Limits) -> None:
        self.distances, self.limits = distances, limits
        self.shares = solve_relaxation(distances, limits)

    def compute_cost(self) -> Exact:
        """Return the cost of the shares, with amounts as the weights."""
        rows = zip(self.shares, self.distances, strict=True)
        return sum(share * row[j] for shares, row in rows for j, share in shares.items())

    def find_labels(self, effort: int) -> list[int] | None:
        """Return labels that keep the limits: the optimal ones if no row is split.

        Otherwise each row takes its largest share, and a search of this `effort` repairs that.
        """
        labels = [max(sorted(row), key=row.__getitem__, default=0) for row in self.shares]
        if all(len(row) <= 1 for row in self.shares):
            return labels
        ratio = FINAL_TARGET_RATIO if effort > STEP_EFFORT else STEP_TARGET_RATIO
        target = ratio * Fraction(self.compute_cost(), sum(self.limits.amounts))
        return search_labels(self.distances, self.limits, labels, target, effort)

    def find_first_labels(self, effort: int) -> list[int]:
        """Like `find_labels`, but fall back on any labels within the limits, or else raise."""
        labels, limits = self.find_labels(effort), self.limits
        if not labels and (packed := pack_rows(list(filter(None, limits.amounts)), *limits[1:])):
            labels = scatter_labels(packed, limits)
            labels = search_labels(self.distances, limits, labels, 0, effort)
        if not labels:
            raise LabelingNotFoundError(
                "No labeling was found that keeps the size limits, as the weights are too coarse "
                "for them. Raise size_max or lower size_min."
            )
        return labels


def search_labels(
    distances: list[list[Exact]], limits: Limits, labels: list[int], target: Exact, effort: int
) -> list[int] | None:
    """Return `labels` after `repair_labels` has changed those of the rows of positive amount."""
    rows = find_positive_weight_rows(limits.amounts)
    unit = Fraction(max(map(max, select_items(distances, rows))) or 1)
    table = [[float(distance / unit) for distance in distances[i]] for i in rows]
    problem = RoundingProblem(table, select_items(limits.amounts, rows), *limits[1:])
    repaired = repair_labels(problem, select_items(labels, rows), float(target / unit), effort)
    return repaired and scatter_labels(repaired, limits)


def scatter_labels(labels: list[int], limits: Limits) -> list[int]:
    """Return a label for every row, given `labels` for those of positive amount."""
    remaining_labels = iter(labels)
    return [next(remaining_labels) if amount else 0 for amount in limits.amounts]


def assign_within_limits(
    rows: Sequence[Point], centers: Sequence[Point], limits: Limits
) -> list[int]:
    """Return labels for `centers` that keep `limits`, from a search with the greatest effort."""
    return Relaxation(compute_distance_table(rows, centers), limits).find_first_labels(FINAL_EFFORT)


class SizeLimitRule(AssignmentRule):
    """Labels the rows within `limits` during one of `run_count` runs."""

    def __init__(self, weights: Sequence[Exact], limits: Limits, run_count: int) -> None:
        self.weights, self.limits = weights, limits
        self.efforts = STEP_EFFORT, max(FINAL_EFFORT // run_count, STEP_EFFORT)
        self.labels: list[int] = []
        # That of the last step, once a limit has bound.
        self.relaxation: Relaxation | None = None
        # Whether the last step has made the search of `assign_within_limits`.
        self.has_final_search = False

    def assign_labels(self, rows: Sequence[Point], centers: Sequence[Point]) -> list[int]:
        """Return the labels of k-means for as long as they keep the limits.

        After that, the labels change only if that lowers the cost, so a run ends. If a short search
        among weighted labelings fails to lower it, a longer one follows.
        """
        distances = compute_distance_table(rows, centers)
        nearest_labels = [row.index(min(row)) for row in distances]
        if not self.relaxation and self.limits.admit_labels(nearest_labels):
            self.labels = nearest_labels
            return list(self.labels)

        def compute_cost(labels: list[int]) -> Exact:
            """Return the weighted sum of the distances that `labels` select."""
            triples = zip(self.weights, distances, labels, strict=True)
            return sum(weight * row[label] for weight, row, label in triples)

        self.relaxation = Relaxation(distances, self.limits)
        if not self.labels:
            self.labels = self.relaxation.find_first_labels(STEP_EFFORT)
            return list(self.labels)
        for effort in self.efforts:
            labels = self.relaxation.find_labels(effort)
            self.has_final_search = effort == FINAL_EFFORT and labels is not None
            if labels and compute_cost(labels) < compute_cost(self.labels):
                self.labels = labels
                break
        return list(self.labels)

    def fill_empty_clusters(
        self, clusters: list[list[int]], distances: Sequence[Exact], fixed_count: int
    ) -> None:
        """Make the moves of k-means into empty clusters, except those that would break a limit."""
        filled_clusters = [list(members) for members in clusters]
        super().fill_empty_clusters(filled_clusters, distances, fixed_count)
        for j in [j for j, members in enumerate(clusters) if not members]:
            for i in filled_clusters[j]:
                labels = [*self.labels[:i], j, *self.labels[i + 1 :]]
                if self.limits.admit_labels(labels):
                    clusters[self.labels[i]].remove(i)
                    clusters[j].append(i)
                    self.labels = labels
