"""The column statistics of a nearest-centroid classifier, for dense or sparse rows."""

from typing import Any

import numpy as np

from pykmeans.arrays.residuals import iterate_residuals
from pykmeans.arrays.sparse_rows import SparseRows
from pykmeans.arrays.types import (
    Centers,
    DenseRows,
    FloatArray,
    Labels,
    LocalRows,
    get_center_dtype,
)


def compute_class_medians(rows: LocalRows, labels: Labels) -> Centers:
    """The median of each column in each class. Every label up to the largest must occur."""
    sizes = np.bincount(labels)
    medians = np.zeros((len(sizes), rows.shape[1]), get_center_dtype(rows))
    for median, indices in zip(
        medians, np.split(np.argsort(labels), sizes.cumsum()[:-1]), strict=True
    ):
        members = rows[indices]
        if isinstance(members, SparseRows):
            # A column that is mostly zero has a median of zero, so it is not made dense.
            columns = np.flatnonzero(2 * np.bincount(members.indices) >= len(members))
            median[columns] = compute_column_medians(members[:, columns].toarray())
        else:
            median[:] = compute_column_medians(members)
    return medians


def compute_column_medians(values: DenseRows) -> Any:
    """`np.median(values, axis=0)`, by a sort, which NumPy vectorizes unlike its selection."""
    columns = values.T.copy()
    columns.sort()
    return columns[:, (len(values) - 1) // 2 : len(values) // 2 + 1].mean(axis=1)


def compute_column_means(rows: LocalRows) -> FloatArray:
    """The mean of each column, summed in float64."""
    if isinstance(rows, SparseRows):
        return np.bincount(rows.indices, rows.data, rows.shape[1]) / len(rows)
    return np.asarray(rows.mean(0, np.float64))


def sum_squared_residuals(rows: LocalRows, centers: Centers, labels: Labels) -> FloatArray:
    """For each column, the sum of the squares of `rows - centers[labels]`."""
    if not isinstance(rows, SparseRows):
        blocks = iterate_residuals(rows, centers, labels)
        return np.asarray(np.sum([np.einsum("ij,ij->j", block, block) for block in blocks], axis=0))
    centers = centers.astype(np.float64, copy=False)
    cells = np.ravel_multi_index((labels.repeat(np.diff(rows.indptr)), rows.indices), centers.shape)
    stored_counts = np.bincount(cells, minlength=centers.size).reshape(centers.shape)
    zero_counts = np.bincount(labels)[:, None] - stored_counts
    stored_sums = np.bincount(rows.indices, (rows.data - centers.take(cells)) ** 2, rows.shape[1])
    return np.asarray(stored_sums + np.einsum("ij,ij,ij->j", zero_counts, centers, centers))
