"""Squared distances, the inertia and the means of dense or sparse rows, in Python integers."""

import math
from collections import Counter
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pykmeans import reference
from pykmeans.analysis.audit.base import Clustering
from pykmeans.arrays.sparse_rows import SparseRows
from pykmeans.arrays.types import DenseRows, get_stored_values
from pykmeans.reference.arithmetic import Precision

# From column index to scaled value. A missing column is zero.
type IntegerRow = dict[int, int]


class IntegerClustering:
    """A clustering whose rows and centers are multiplied by `scale`, which makes them integers."""

    def __init__(self, clustering: Clustering) -> None:
        self.clustering, centers = clustering, clustering.centers
        values = get_stored_values(clustering.rows)
        self.scale = max(compute_integer_scale(values), compute_integer_scale(centers))
        self.centers = [extract_integer_row(centers, j, self.scale) for j in range(len(centers))]
        self.squared_norms = [sum(x * x for x in center.values()) for center in self.centers]

    def extract_row(self, row_index: int) -> IntegerRow:
        """The scaled row `row_index`."""
        return extract_integer_row(self.clustering.rows, row_index, self.scale)

    def compute_squared_distance(self, row: IntegerRow, cluster: int) -> int:
        """The squared distance from the scaled `row` to the scaled center of `cluster`."""
        get_value = self.centers[cluster].get
        return self.squared_norms[cluster] + sum(
            x * (x - 2 * get_value(column, 0)) for column, x in row.items()
        )

    def evaluate_clusters(self, precision: Precision) -> tuple[Fraction, list[int]]:
        """The inertia, and the clusters whose center is not their mean rounded to `precision`."""
        rows, weights, centers, labels = self.clustering
        weight_scale, inertia = compute_integer_scale(weights), 0
        row_weights = (
            [1] * len(rows) if weights is None else scale_to_integers(weights, weight_scale)
        )
        sums, cluster_weights = [Counter[int]() for _ in centers], Counter[int]()
        for i, (weight, j) in enumerate(zip(row_weights, labels.tolist(), strict=True)):
            row, column_sums = self.extract_row(i), sums[j]
            inertia += weight * self.compute_squared_distance(row, j)
            for column, x in row.items():
                column_sums[column] += weight * x
            cluster_weights[j] += weight

        def is_rounded_mean(j: int) -> bool:
            divisor = cluster_weights[j] * self.scale
            return all(
                reference.round_to_precision(Fraction(sums[j][column], divisor), precision)
                == Fraction(self.centers[j].get(column, 0), self.scale)
                for column in sums[j].keys() | self.centers[j].keys()
            )

        return (
            Fraction(inertia, self.scale**2 * weight_scale),
            [j for j in range(len(centers)) if cluster_weights[j] and not is_rounded_mean(j)],
        )


def get_precision(centers: NDArray[Any]) -> Precision:
    """The floating-point format to which `centers` were rounded."""
    return reference.FLOAT32 if centers.dtype == np.float32 else reference.FLOAT64


def compute_integer_scale(values: NDArray[Any] | None) -> int:
    """A power of two whose product with each of `values` is an integer."""
    if values is None or values.dtype.kind != "f":
        return 1
    min_magnitude = np.abs(values).min(where=values != 0, initial=1)
    return 1 << (int(np.finfo(values.dtype).nmant) + 1 - math.frexp(min_magnitude)[1])


def extract_integer_row(matrix: DenseRows, row_index: int, scale: int) -> IntegerRow:
    """Row `row_index` of the dense or sparse `matrix` times `scale`, as exact integers."""
    columns: NDArray[Any]
    if isinstance(matrix, SparseRows):
        span = slice(matrix.row_offsets[row_index], matrix.row_offsets[row_index + 1])
        columns, values = matrix.columns[span], matrix.data[span]
    else:
        columns = np.flatnonzero(matrix[row_index])
        values = matrix[row_index, columns]
    return dict(zip(columns.tolist(), scale_to_integers(values, scale), strict=True))


def scale_to_integers(values: NDArray[Any], scale: int) -> list[int]:
    """`values` times `scale` as exact integers. `scale` comes from `compute_integer_scale`."""
    ratios = (value.as_integer_ratio() for value in values.tolist())
    return [numerator * scale // denominator for numerator, denominator in ratios]
