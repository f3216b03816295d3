"""The decomposition of the total sum of squares into within- and between-cluster parts."""

from collections.abc import Sequence
from fractions import Fraction

from pykmeans.reference.arithmetic import Exact, Point
from pykmeans.reference.lloyd import group_rows_by_label


def decompose_variance(
    rows: Sequence[Point], weights: Sequence[Exact], labels: Sequence[int], n_clusters: int
) -> list[list[tuple[Exact, Exact, Exact]]]:
    """Return the (within, between, total) sums of squares, indexed by cluster and then column.

    They are taken about unrounded means, so within + between equals total exactly.
    """

    def compute_column_mean(members: Sequence[int], column: int) -> Exact:
        column_sum = sum(weights[i] * rows[i][column] for i in members)
        return Fraction(column_sum, sum(weights[i] for i in members) or 1)

    def compute_sums_of_squares(members: list[int], column: int) -> tuple[Exact, Exact, Exact]:
        cluster_mean = compute_column_mean(members, column)
        grand_mean = compute_column_mean(range(len(rows)), column)
        within = sum(weights[i] * (rows[i][column] - cluster_mean) ** 2 for i in members)
        between = sum(weights[i] * (cluster_mean - grand_mean) ** 2 for i in members)
        total = sum(weights[i] * (rows[i][column] - grand_mean) ** 2 for i in members)
        return within, between, total

    return [
        [compute_sums_of_squares(members, column) for column in range(len(rows[0]))]
        for members in group_rows_by_label(labels, weights, n_clusters)
    ]
