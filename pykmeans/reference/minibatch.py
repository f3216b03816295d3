"""Mini-batch k-means: Sculley, "Web-scale k-means clustering" (2010), doi:10.1145/1772690.1772862.

The paper's learning rate, one over a center's count, makes each center the mean of all rows ever
assigned to it. So running sums define the update exactly.
"""

from collections.abc import Sequence
from fractions import Fraction

from pykmeans.reference.arithmetic import Exact, Point, Precision, round_point, round_to_float


class RunningSums:
    """Each cluster's total weight (`totals`) and weighted sum of rows (`sums`) over all batches."""

    def __init__(self, n_clusters: int, column_count: int, precision: Precision) -> None:
        # Model files and pickles store these attributes by name.
        self.precision = precision
        self.totals: list[Exact] = [0] * n_clusters
        self.sums: list[Point] = [[0] * column_count] * n_clusters

    def accumulate_batch(
        self,
        rows: Sequence[Point],
        weights: Sequence[Exact],
        labels: Sequence[int],
        centers: Sequence[Point],
    ) -> list[Point]:
        """Add `rows` to the clusters in `labels`, and return the updated `centers`.

        A center moves to its running mean if it occurs in `labels` and has positive total weight.
        """
        for row, weight, j in zip(rows, weights, labels, strict=True):
            self.totals[j] += weight
            self.sums[j] = [total + weight * x for total, x in zip(self.sums[j], row, strict=True)]
        updated = {j for j in labels if self.totals[j]}
        return [self.compute_mean(j) if j in updated else centers[j] for j in range(len(centers))]

    def compute_mean(self, j: int) -> Point:
        """Return the running mean of cluster `j`, rounded once."""
        mean = [Fraction(column_sum, self.totals[j]) for column_sum in self.sums[j]]
        return round_point(mean, self.precision)

    def reset_cluster(self, j: int) -> None:
        """Set the weight and the sums of cluster `j` to zero."""
        self.totals[j], self.sums[j] = 0, [0] * len(self.sums[j])

    def get_weights(self) -> list[float]:
        """Return each cluster's total weight, rounded to float64."""
        return [round_to_float(total) for total in self.totals]
