"""Converts rows of a table to the numeric, complete points that the plots draw and measure."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from pykmeans.arrays.incomplete_rows import impute_rows
from pykmeans.arrays.norms import normalize_rows
from pykmeans.arrays.sparse_rows import SparseRows
from pykmeans.arrays.types import densify_rows
from pykmeans.plot.inputs import Array, PlotInput
from pykmeans.plot.statistics import compute_centroids
from pykmeans.tables.encoding import Encoding


class Points(NamedTuple):
    """Dense or sparse `rows` without NaN, and each cluster's center among them."""

    rows: Array
    labels: Array
    weights: Array
    centers: Array
    names: list[str]
    """Of the columns of `rows`."""


def encode_points(data: PlotInput, indices: Array, weights: Array) -> Points:
    """The rows `indices`, of the given `weights`, as the model sees them.

    A missing cell takes the value of the row's own center.
    """
    values, labels, segmenter = data.table.values[indices], data.labels[indices], data.segmenter
    if segmenter and data.metric == "mismatch":
        rows, names = encode_one_hot(data, values, segmenter.model_.gamma_)
    else:
        encoding = resolve_encoding(data)
        rows, names = encoding.encode_rows(values), encoding.feature_names
    if segmenter and data.metric != "mismatch":
        centers = segmenter._get_centers()
    else:
        centers = compute_centroids(rows, labels, weights, labels.max() + 1)
    if not sparse.issparse(rows) and np.isnan(rows).any():
        rows = impute_rows(rows, np.nan_to_num(centers), labels)
    return Points(rows, labels, weights, centers, names)


def locate_points(data: PlotInput, indices: Array, weights: Array) -> Points:
    """The points to draw for the rows `indices`. Up to two columns are in their original units."""
    if data.segmenter and data.is_geographic:
        rows, centers = data.table.values[indices], data.segmenter.cluster_centers_
        return Points(rows, data.labels[indices], weights, centers, data.table.column_names)
    points = encode_points(data, indices, weights)
    rows, centers = points.rows, points.centers
    if rows.shape[1] > 2:
        if data.metric == "cosine":
            rows, centers = normalize_rows(rows), normalize_rows(centers)
    elif data.metric != "mismatch":
        if data.metric == "cosine":
            # A center is only a direction, so it is drawn at the mean length of the rows.
            mean_length = np.average(np.linalg.norm(rows, axis=1), weights=weights)
            centers = normalize_rows(centers) * mean_length
        rows, centers = map(resolve_encoding(data).unscale_centers, (rows, centers))
    return points._replace(rows=rows, centers=centers)


def resolve_encoding(data: PlotInput) -> Encoding:
    """The model's encoding with the table's column names. For labels, it scales nothing."""
    if data.segmenter is None:
        if data.has_only_numbers():
            # The scaling "none" reads no values, so they may be sparse.
            empty_table = data.table._replace(values=np.empty((0, len(data.table.columns))))
            return Encoding.fit(empty_table, "none", None, keeps_codes=True)
        return Encoding.fit(data.table, "none", data.weights, keeps_codes=False)
    encoding = data.segmenter._encoding
    pairs = zip(encoding.columns, data.table.column_names, strict=True)
    return replace(encoding, columns=[column._replace(name=name) for column, name in pairs])


def encode_one_hot(data: PlotInput, values: Array, gamma: float) -> tuple[Any, list[str]]:
    """The table's rows `values` with a column for each category, and the names of the columns.

    The squared Euclidean distance between two rows is their distance under `KModes` with `gamma`.
    """
    blocks, names, row_count = [], [], len(values)
    encoded_columns = resolve_encoding(data).encode_rows(values).T
    for column, cells in zip(data.table.columns, encoded_columns, strict=True):
        if column.kind == "number":
            blocks.append(sparse.csr_array(cells[:, None]))
            names.append(column.name)
            continue
        codes, positions = np.unique(cells.astype(np.intp), return_inverse=True)
        # Two rows of different categories differ in two columns.
        entries = np.full(row_count, math.sqrt(gamma / 2))
        blocks.append(sparse.csr_array((entries, (np.arange(row_count), positions))))
        names += [column.name] * len(codes)
    rows = SparseRows(sparse.hstack(blocks, "csr"))
    return densify_rows(rows) if len(names) <= 2 else rows, names
