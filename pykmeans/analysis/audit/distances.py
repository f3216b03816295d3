"""The metrics of KMedoids between rows of one dense or sparse matrix, in NumPy and SciPy."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse
from scipy.spatial.distance import cdist

from pykmeans.analysis.audit.base import EPSILON
from pykmeans.arrays.norms import normalize_rows
from pykmeans.arrays.sphere import convert_to_unit_vectors
from pykmeans.arrays.types import FloatArray, Indices
from pykmeans.validation.metrics import validate_coordinates

# From each metric to SciPy's name of the distance that it is derived from.
BASE_METRICS = {
    "euclidean": "sqeuclidean",
    "sqeuclidean": "sqeuclidean",
    "cosine": "sqeuclidean",
    "correlation": "sqeuclidean",
    "manhattan": "cityblock",
    "chebyshev": "chebyshev",
    "hamming": "hamming",
    "jaccard": "hamming",
}


class RowDistances:
    """The distances between `rows` under `metric`. `absolute_error` bounds their cancellation."""

    def __init__(self, rows: Any, metric: str) -> None:
        self.metric, self.points, self.absolute_error = metric, rows, 1e-300
        if metric == "correlation":
            # Subtracting the first column is exact for a row with a large offset.
            self.points = np.subtract(rows, rows[:, :1], dtype=np.float64)
            self.points -= self.points.mean(axis=1, keepdims=True)
        if metric in ("cosine", "correlation"):
            self.points = normalize_rows(self.points)
            self.absolute_error = EPSILON * (rows.shape[1] + 8)
        elif metric == "haversine":
            self.points = convert_to_unit_vectors(validate_coordinates(rows))
            self.absolute_error = 8 * EPSILON
        elif metric == "jaccard":
            # A comparison may sort a sparse matrix in place, so it gets a copy.
            self.points = (rows.copy() != 0).astype(np.float64)
            self.set_sizes = self.points.sum(axis=1)

    def compute_distances(self, indices: Indices | slice, targets: Indices) -> FloatArray:
        """The distance from each of the rows `indices` to each of the rows `targets`."""
        if self.metric == "precomputed":
            return np.asarray(self.points[:, targets][indices], np.float64)
        if self.metric == "haversine":
            vectors, others = self.points[indices], self.points[targets]
            return np.asarray(2 * np.arctan2(cdist(vectors, others), cdist(vectors, -others)))
        compute = compute_sparse_distances if issparse(self.points) else cdist
        distances: FloatArray = compute(
            self.points[indices], self.points[targets], BASE_METRICS[self.metric]
        )
        match self.metric:
            case "euclidean":
                return np.sqrt(distances)
            case "cosine" | "correlation":
                return distances / 2
            case "jaccard":
                mismatches = distances * self.points.shape[1]
                sizes = np.add.outer(self.set_sizes[indices], self.set_sizes[targets])
                return np.asarray(mismatches / np.maximum((sizes + mismatches) / 2, 1))
        return distances


def compute_sparse_distances(rows: Any, targets: Any, metric: str) -> FloatArray:
    """SciPy's `cdist` for CSR matrices, for a value of `BASE_METRICS`.

    For each target, only its own columns are made dense. The other entries differ from zero.
    """
    compute_terms = {"sqeuclidean": np.square, "hamming": np.sign}.get(metric, np.abs)
    terms = compute_terms(np.abs(rows.data, dtype=np.float64))
    distances = np.empty((rows.shape[0], targets.shape[0]))
    for j in range(targets.shape[0]):
        span = slice(*targets.indptr[j : j + 2])
        columns, values = targets.indices[span], targets.data[span].astype(np.float64)
        inside = compute_terms(np.abs(rows[:, columns].toarray() - values))
        outside_terms = np.where(np.isin(rows.indices, columns), 0, terms)
        outside = csr_array((outside_terms, rows.indices, rows.indptr), rows.shape, copy=True)
        if metric == "chebyshev":
            distances[:, j] = np.maximum(inside.max(1, initial=0), outside.max(axis=1).toarray())
        else:
            distances[:, j] = inside.sum(axis=1) + outside.sum(axis=1)
    return distances / rows.shape[1] if metric == "hamming" else distances
