"""The audit of the sum of squares over the observed cells of rows with NaN."""

from collections.abc import Sequence
from fractions import Fraction
from math import sumprod
from typing import Any

import numpy as np

from pykmeans import reference
from pykmeans.analysis.audit.base import Clustering
from pykmeans.analysis.audit.integers import compute_integer_scale, scale_to_integers
from pykmeans.analysis.audit.means import MeansAudit, get_mean_precision
from pykmeans.analysis.audit.stopping import StoppingRule
from pykmeans.arrays.incomplete_rows import impute_rows
from pykmeans.arrays.types import FloatArray, Indices


class KpodAudit(MeansAudit):
    """Audits `KMeans(missing="keep")`.

    The base class gets each row with its missing cells taken from its own center, which leaves the
    inertia unchanged. The methods here leave those cells out for all other centers.
    """

    center_kind = "mean of the observed cells"

    def __init__(self, clustering: Clustering, model: Any) -> None:
        self.is_observed = ~np.isnan(clustering.rows)
        imputed_rows = impute_rows(clustering.rows, clustering.centers, clustering.labels)
        super().__init__(
            clustering._replace(rows=imputed_rows),
            model,
            precision=get_mean_precision(clustering, model),
        )

    def compute_exact_distances(self, row_index: int, clusters: Sequence[int]) -> list[Any]:
        row, columns = (
            self.integers.extract_row(row_index),
            self.is_observed[row_index].nonzero()[0],
        )
        return [
            sum((row.get(i, 0) - self.integers.centers[j].get(i, 0)) ** 2 for i in columns.tolist())
            for j in clusters
        ]

    def compute_squared_distances(self, indices: Indices) -> FloatArray:
        is_observed = self.is_observed[indices]
        points = self.points[indices] * is_observed
        squares: FloatArray = is_observed @ np.square(self.centers_by_column)
        squares += (
            np.square(points).sum(axis=1, keepdims=True) - 2 * points @ self.centers_by_column
        )
        return squares

    def compute_projections(self, block: Indices, directions: FloatArray) -> FloatArray:
        is_observed = self.is_observed[block]
        projections: FloatArray = (self.points[block] * is_observed) @ directions.T
        projections -= is_observed @ (self.center_points * directions).T
        return projections

    def get_shift_rule(self) -> StoppingRule:
        """`rule`, with `tol` scaled from the observed cells of a row to all its columns."""
        observed_fraction = np.average(self.is_observed.mean(axis=1), weights=self.relative_weights)
        return self.rule._replace(tol=self.rule.tol / float(observed_fraction))

    def find_off_centers(self) -> list[int]:
        groups, precision = self.clustering.group_rows(), self.precision
        weight_scale, is_off = compute_integer_scale(self.weights), np.zeros(len(groups), bool)
        for column, is_observed, coordinates in zip(
            self.rows.T, self.is_observed.T, self.centers.T.tolist(), strict=True
        ):
            sums, totals = [], []
            for members in (group[is_observed[group]] for group in groups):
                weights = scale_to_integers(self.weights[members], weight_scale)
                values = scale_to_integers(column[members], self.integers.scale)
                sums.append(sumprod(weights, values))
                totals.append(sum(weights) * self.integers.scale)
            for j, coordinate in enumerate(coordinates):
                ratio: Any = (sums[j], totals[j]) if totals[j] else (sum(sums), sum(totals))
                is_off[j] |= reference.round_to_precision(Fraction(*ratio), precision) != coordinate
        return [j for j, group in enumerate(groups) if len(group) and is_off[j]]
