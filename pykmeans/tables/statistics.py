"""Weighted statistics of a table's columns by cluster. Missing cells and rows labeled −1 are
skipped."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pykmeans.arrays import scratch
from pykmeans.arrays.types import FloatArray, Labels, Weights
from pykmeans.tables.schema import CodedTable


def iterate_labeled_blocks(
    shape: tuple[int, ...], labels: Labels | None, weights: Weights
) -> Iterator[tuple[slice, NDArray[np.intp], FloatArray]]:
    """Yield each block of the rows of `shape`, its labels and its weights.

    A row labeled −1 gets label 0 and weight 0. Without `labels`, every label is 0.
    """
    for rows in scratch.iterate_blocks(shape, 1 << 18):
        block_labels = np.zeros(rows.stop - rows.start) if labels is None else labels[rows]
        block_weights = (block_labels >= 0) * (1.0 if weights is None else weights[rows])
        yield rows, np.maximum(block_labels, 0).astype(np.intp), block_weights


def sum_cluster_weights(labels: Labels, weights: Weights, k: int) -> FloatArray:
    """The total weight of each of the `k` clusters."""
    if weights is None:
        return count_cluster_rows(labels, k).astype(np.float64)
    totals = np.zeros(k)
    for _, block_labels, block_weights in iterate_labeled_blocks(labels.shape, labels, weights):
        totals += np.bincount(block_labels, block_weights, k)
    return totals


def count_cluster_rows(labels: Labels, k: int) -> NDArray[np.intp]:
    """The number of rows in each of the `k` clusters."""
    counts = np.zeros(k + 1, np.intp)
    # One call of `np.bincount` would copy all the int32 labels to int64.
    for rows in scratch.iterate_blocks(labels.shape):
        counts += np.bincount(labels[rows] + np.intp(1), minlength=k + 1)
    return counts[1:]


def sum_category_weights(
    table: CodedTable, column_index: int, labels: Labels | None, weights: Weights, k: int
) -> FloatArray:
    """The total weight of each code of a categorical or boolean column, with a row per cluster."""
    column, codes = table.columns[column_index], table.values[:, column_index]
    code_count = 2 if column.kind == "boolean" else len(column.categories)
    totals = np.zeros(k * code_count)
    for rows, block_labels, block_weights in iterate_labeled_blocks(codes.shape, labels, weights):
        is_known = codes[rows] < code_count
        cells = block_labels * code_count + np.where(is_known, codes[rows], 0).astype(np.intp)
        totals += np.bincount(cells, block_weights * is_known, len(totals))
    return totals.reshape(k, code_count)


def compute_cluster_means(
    values: NDArray[Any], labels: Labels | None, weights: Weights, k: int
) -> FloatArray:
    """The mean of each column of `values` in each cluster, or NaN where it has no cell."""
    from scipy.sparse import csc_array

    sums, totals = np.zeros((2, k, values.shape[1]))
    for rows, block_labels, block_weights in iterate_labeled_blocks(values.shape, labels, weights):
        block = values[rows].astype(np.float64, copy=False)
        shape = k, len(block)
        membership = csc_array((block_weights, block_labels, np.arange(len(block) + 1)), shape)
        if (is_observed := np.isfinite(block)).all():
            totals += np.bincount(block_labels, block_weights, k)[:, None]
        else:
            block = np.where(is_observed, block, 0)
            totals += membership @ is_observed
        sums += membership @ block
    return np.asarray(sums / np.where(totals > 0, totals, np.nan))
