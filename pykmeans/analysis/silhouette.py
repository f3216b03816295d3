"""The silhouette coefficient, computed from all pairs of rows without a distance matrix."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from pykmeans.algorithms.generators import RandomGenerator, resolve_generator
from pykmeans.arrays.sparse_rows import SparseRows
from pykmeans.arrays.types import DenseRows, FloatArray, Indices, Labels, LocalRows, densify_rows
from pykmeans.backends.protocol import LocalBackend
from pykmeans.validation.categories import encode_labels, validate_labels
from pykmeans.validation.inputs import AcceptedInput, validate_input
from pykmeans.validation.metrics import prepare_rows_for_metric, validate_metric
from pykmeans.validation.parameters import validate_backend, validate_optional_count

SILHOUETTE_INPUT = AcceptedInput("any", reads_names=False)
# The fewest rows from which a mean distance within a cluster can be computed.
MIN_SAMPLED_CLUSTER_SIZE = 2

# `SampleSilhouette` keeps the distances of wide rows if they are no more than this many.
MIN_SHARED_COLUMNS, MAX_SHARED_DISTANCES = 32, 1 << 23


def silhouette_samples(
    X: Any,
    labels: ArrayLike,
    *,
    metric: str = "euclidean",
    n_threads: int | None = None,
    backend: str = "rust",
) -> FloatArray:
    """The silhouette coefficient of each row, from −1 to 1.

    The coefficient is (b − a) / max(a, b), where a is the row's mean distance to the other rows of
    its cluster, and b is its mean distance to the rows of the nearest other cluster. It is 0 in a
    cluster of one row.

    X may be dense or sparse. `metric` is "euclidean", "sqeuclidean", "manhattan", "chebyshev",
    "cosine", "correlation", "hamming", "jaccard", "haversine" if the rows are (latitude, longitude)
    in radians, or "precomputed" if X is a square matrix of distances. Labels may be numbers or
    strings.

    >>> silhouette_samples([[0], [2], [10], [50]], ["a", "a", "b", "c"]).tolist()
    [0.8, 0.75, 0.0, 0.0]
    """
    return compute_silhouettes(X, labels, metric, n_threads, backend)


def silhouette_score(
    X: Any,
    labels: ArrayLike,
    *,
    metric: str = "euclidean",
    sample_size: int | None = None,
    random_state: Any = None,
    n_threads: int | None = None,
    backend: str = "rust",
) -> float:
    """The mean of `silhouette_samples`, on a random sample of `sample_size` rows if that is given.

    For the same `random_state`, the sample is the same as scikit-learn's. If it has fewer than two
    rows of some cluster, more of that cluster's rows enter the distances, but not the mean.

    >>> silhouette_score([[0], [2], [10], [50]], [0, 0, 1, 2])
    0.3875
    """
    sample_size = validate_optional_count("sample_size", sample_size)
    coefficients = compute_silhouettes(
        X, labels, metric, n_threads, backend, sample_size, random_state
    )
    return float(coefficients.mean())


def compute_silhouettes(
    X: Any,
    labels: ArrayLike,
    metric: str,
    n_threads: int | None,
    backend: str,
    sample_size: int | None = None,
    random_state: Any = None,
) -> FloatArray:
    """Validate the arguments, and return the coefficient of each row, or of each sampled row."""
    local_backend, metric = validate_backend(backend, n_threads), validate_metric(metric)
    rows = validate_input(X, None, SILHOUETTE_INPUT, local_backend).rows
    distinct_labels, encoded_labels = encode_labels(validate_labels(labels, len(rows)))
    if not 1 < len(distinct_labels) < len(rows):
        raise ValueError(
            f"Number of labels is {len(distinct_labels)}. Valid values are 2 to n_samples - 1 "
            f"(inclusive), and X has {len(rows)} rows."
        )
    is_undefined = np.zeros(len(rows), bool)
    if metric == "precomputed":
        rows = densify_distance_matrix(rows)
        local_backend.require_distance_matrix(rows, symmetric=False)
    elif metric == "cosine":
        rows, zero_rows = normalize_with_zero_rows(local_backend, rows)
        is_undefined[zero_rows] = True
    else:
        rows = prepare_rows_for_metric(local_backend, rows, metric)
    if sample_size is not None:
        indices = draw_covering_sample(encoded_labels, sample_size, resolve_generator(random_state))
        rows = rows[np.ix_(indices, indices)] if metric == "precomputed" else rows[indices]
        encoded_labels, is_undefined = encoded_labels[indices], is_undefined[indices]
    coefficients = local_backend.compute_silhouettes(rows, encoded_labels, metric)
    coefficients[is_undefined] = 0
    return coefficients[:sample_size]


def densify_distance_matrix(matrix: LocalRows) -> LocalRows:
    """`matrix` as a dense array if it is square. Any other shape is rejected later."""
    return densify_rows(matrix) if matrix.shape[0] == matrix.shape[1] else matrix


def normalize_with_zero_rows(backend: LocalBackend, rows: LocalRows) -> tuple[LocalRows, list[int]]:
    """`rows` scaled to unit length, and the indices of those that are all zeros.

    The zero rows get a 1 in a new column, which puts them at cosine distance 1 from all others.
    """
    unit_rows, zero_rows = backend.normalize_rows(rows.astype(np.float64, copy=False))
    if not zero_rows:
        return unit_rows, zero_rows
    column = np.zeros((len(rows), 1))
    column[zero_rows] = 1
    if isinstance(unit_rows, SparseRows):
        return SparseRows(sparse.hstack([unit_rows, sparse.csr_array(column)])), zero_rows
    return np.hstack([unit_rows, column]), zero_rows


def draw_covering_sample(labels: Labels, size: int, generator: RandomGenerator) -> Indices:
    """`size` random row indices, followed by those that give each cluster two rows, if it has two.

    Without them, a missed cluster would be no row's nearest, and a cluster's only sampled row would
    have a coefficient of 0.
    """
    order = generator.permutation(len(labels))
    positions_by_cluster = np.argsort(labels[order], kind="stable")
    cluster_sizes = np.bincount(labels)
    ranks = np.arange(len(labels)) - np.repeat(
        cluster_sizes.cumsum() - cluster_sizes, cluster_sizes
    )
    positions = np.sort(positions_by_cluster[ranks < MIN_SAMPLED_CLUSTER_SIZE])
    return np.concatenate([order[:size], order[positions[positions >= size]]])


class SampleSilhouette:
    """The mean silhouette of several labelings of the same `rows`, for `choose_k`.

    For the metric "cosine" the rows must have unit length.
    """

    def __init__(self, backend: LocalBackend, rows: DenseRows, metric: str) -> None:
        self.backend, self.rows, self.metric = backend, rows, metric
        if len(rows) ** 2 <= MAX_SHARED_DISTANCES and rows.shape[1] >= MIN_SHARED_COLUMNS:
            self.rows, self.metric = backend.compute_distances(rows, rows, metric), "precomputed"
            np.fill_diagonal(self.rows, 0)

    def compute_mean(self, labels: Labels) -> float:
        """The mean silhouette, or NaN if `labels` has one cluster or one for each row."""
        distinct_labels, encoded_labels = encode_labels(labels)
        if not 1 < len(distinct_labels) < len(labels):
            return math.nan
        return float(
            self.backend.compute_silhouettes(self.rows, encoded_labels, self.metric).mean()
        )
