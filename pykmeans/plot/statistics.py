"""The means of clusters, and the profile that compares them with the mean of all rows."""

from typing import Any

import numpy as np
from scipy import sparse

from pykmeans.arrays.scaling import compute_moments
from pykmeans.arrays.types import Weights
from pykmeans.plot.inputs import Array, PlotInput
from pykmeans.segments.conditions import list_category_names
from pykmeans.tables.statistics import compute_cluster_means, sum_category_weights


def compute_centroids(rows: Any, labels: Array, weights: Weights, k: int) -> Array:
    """The mean of the dense or sparse `rows` in each of `k` clusters, or NaN without a cell."""
    if not sparse.issparse(rows):
        return compute_cluster_means(rows, labels, weights, k)
    weights = np.ones(len(labels)) if weights is None else weights
    totals = np.bincount(labels, weights, k)
    membership = sparse.csr_array((weights, (labels, np.arange(len(labels)))), (k, len(labels)))
    means: Array = (membership @ rows).toarray() / np.where(totals > 0, totals, np.nan)[:, None]
    return means


def compute_profile(data: PlotInput, k: int) -> tuple[Array, list[str]]:
    """The z-score of each of `k` clusters for each column or category, and the names of those."""
    table, labels = data.table, data.labels
    weights = None if data.weights is None else data.weights / data.weights.max()
    if labels.min() < 0:
        weights = (labels >= 0) * (1.0 if weights is None else weights)
    values = table.values
    means, deviations = (
        compute_sparse_moments(values, weights)
        if sparse.issparse(values)
        else compute_moments(values, weights=weights)
    )
    z_scores = standardize_means(compute_centroids(values, labels, weights, k), means, deviations)
    blocks, names = list(z_scores.T[:, :, None]), [[name] for name in table.column_names]
    for index, column in enumerate(table.columns):
        if column.kind == "category":
            totals = sum_category_weights(table, index, labels, weights, k)
            categories = list_category_names(column)
            codes = [
                code for code in np.flatnonzero(totals.any(axis=0)) if categories[code] is not None
            ]
            codes.sort(key=lambda code: str(categories[code]))
            blocks[index] = standardize_categories(totals)[:, codes]
            names[index] = [f"{column.name} = {categories[code]}" for code in codes]
    return np.hstack(blocks), [name for block_names in names for name in block_names]


def standardize_categories(totals: Array) -> Array:
    """The z-scores of the categories' indicators, from their `totals` of weight in each cluster."""
    with np.errstate(invalid="ignore"):
        fractions = totals.sum(axis=0) / totals.sum()
        cluster_fractions = totals / totals.sum(axis=1, keepdims=True)
        deviations = np.sqrt(fractions * (1 - fractions))
    return standardize_means(cluster_fractions, fractions, deviations)


def standardize_means(cluster_means: Array, means: Array, deviations: Array) -> Array:
    """`cluster_means` minus `means`, divided by `deviations`. It is 0 for a constant column."""
    z_scores: Array = (cluster_means - means) / np.where(deviations > 0, deviations, np.inf)
    return z_scores


def compute_sparse_moments(rows: Any, weights: Weights) -> tuple[Array, Array]:
    """The mean and the standard deviation of each column of the sparse `rows`."""
    if weights is not None:
        rows, weights = rows[weights > 0], weights[weights > 0]
    entries, (row_count, column_count) = sparse.coo_array(rows, dtype=np.float64), rows.shape
    fractions = np.full(row_count, 1 / row_count) if weights is None else weights / weights.sum()
    means, entry_fractions = fractions @ entries, fractions[entries.row]
    entry_squares = entry_fractions * (entries.data - means[entries.col]) ** 2
    zero_fractions = (1 - np.bincount(entries.col, entry_fractions, column_count)).clip(0)
    zero_fractions[np.bincount(entries.col, minlength=column_count) == row_count] = 0
    variances = np.bincount(entries.col, entry_squares, column_count) + zero_fractions * means**2
    is_constant = entries.min(axis=0).toarray() == entries.max(axis=0).toarray()
    return means, np.sqrt(variances) * ~is_constant
