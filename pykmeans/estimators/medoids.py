"""The KMedoids estimator."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pykmeans.algorithms.clara import MetricRows, fit_medoids
from pykmeans.algorithms.cosine import convert_to_cosine_distances
from pykmeans.algorithms.draws import validate_start_count
from pykmeans.algorithms.generators import resolve_generator
from pykmeans.algorithms.medoid_starts import validate_fixed_medoids, validate_medoid_init
from pykmeans.arrays import scratch
from pykmeans.arrays.checks import require_in_range
from pykmeans.arrays.sparse_rows import SparseRows
from pykmeans.arrays.sphere import convert_chords_to_angles
from pykmeans.arrays.types import (
    DenseRows,
    Indices,
    Labels,
    LocalRows,
    densify_rows,
    get_center_dtype,
)
from pykmeans.backends.protocol import LocalBackend
from pykmeans.estimators.base import Solution
from pykmeans.estimators.centroid import CentroidModel, diagnose_labels
from pykmeans.estimators.nearest_centers import find_nearest_euclidean
from pykmeans.public_names import export_class
from pykmeans.validation.inputs import AcceptedInput, ValidatedInput, require_enough_rows
from pykmeans.validation.metrics import prepare_rows_for_metric, validate_metric
from pykmeans.validation.parameters import raise_parameter_error, validate_count

# Under these metrics, the Euclidean distances of the prepared rows order the medoids.
SEARCHABLE_METRICS = ("euclidean", "sqeuclidean", "cosine", "correlation", "haversine")
# A longer chord ends near the antipode, where its angle has over 100 times its rounding error.
MAX_ACCURATE_CHORD = 1.9999


def get_accepted_input(metric: str) -> AcceptedInput:
    """The input formats for `metric`. The range of the values is checked later."""
    return AcceptedInput("dense" if metric == "precomputed" else "any", checks_weight_range=True)


def require_memory_for_distances(row_count: int) -> None:
    """Raise MemoryError unless the float64 distances between `row_count` rows fit in memory."""
    byte_count = 8 * row_count**2
    if byte_count > scratch.MAX_UNCHECKED_BYTES and byte_count > scratch.read_available_memory():
        raise MemoryError(
            f"The distances between {row_count:,} rows take {byte_count:,} bytes, which is more "
            "than is available. Lower sample_size."
        )


@export_class
class KMedoids(CentroidModel):
    """k-medoids by FasterPAM: the centers are rows of X, under any distance.

    As with PAM, no swap of a free medoid for another row lowers the cost of the result.

    Parameters
    ----------
    n_clusters : int, default=8
    metric : str, default="euclidean"
        "euclidean", "sqeuclidean", "manhattan", "chebyshev", "cosine", "correlation", "hamming",
        "jaccard", "haversine" or "precomputed". With "haversine", rows are (latitude, longitude) in
        radians, and distances are great-circle angles in radians. With "precomputed", `fit` takes a
        symmetric distance matrix, and the other methods take the distances from new rows to the
        training rows. X may be sparse, except with "correlation" and "precomputed".
    fixed_centers : list of row indices or None, default=None
        These rows of X are the first medoids, in this order, and are never swapped. They count
        towards `n_clusters`, and may have zero weight.
    init : "random", "build" or a list of row indices, default="random"
        "build" is PAM's greedy start, which takes longer than the swaps do. A list may omit the
        indices of `fixed_centers`.
    n_init : int or "auto", default="auto"
        The number of runs. "auto" is 1, or 3 if X has more than `sample_size` rows.
    max_iter : int, default=100
        The maximum number of passes over the rows in a run.
    sample_size : int, default=8000
        If X has more rows, each run uses a sample of this size that includes the best medoids so
        far, and is evaluated on all rows. The sample favors small and distant clusters, and is
        weighted to compensate. The distance matrix takes 8 × sample_size² bytes. It does not apply
        to "precomputed".
    random_state : int, RandomState, Generator or None, default=None
    n_threads : int or None, default=None
    backend : {"rust", "reference"}, default="rust"

    Attributes
    ----------
    medoid_indices_ : ndarray of shape (n_clusters,)
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The rows of X at `medoid_indices_`.
    labels_ : ndarray of shape (n_samples,)
    inertia_ : float
        The weighted sum of distances to the medoids.
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> model = KMedoids(2, init="build").fit([[0], [1], [3], [10], [12], [13]])
    >>> sorted(model.medoid_indices_.tolist()), model.inertia_
    ([1, 4], 6.0)
    """

    medoid_indices_: Indices
    # The canonical name of the metric of the fit.
    _metric: str

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: str = "euclidean",
        fixed_centers: ArrayLike | None = None,
        init: Any = "random",
        n_init: int | str = "auto",
        max_iter: int = 100,
        sample_size: int = 8000,
        random_state: Any = None,
        n_threads: int | None = None,
        backend: str = "rust",
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.fixed_centers = fixed_centers
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.sample_size = sample_size
        self.random_state = random_state
        self.n_threads = n_threads
        self.backend = backend

    def predict(self, X: Any) -> Labels:
        """The index of each row's nearest medoid; the lowest index wins a tie."""
        query, medoids = self._prepare_query(X)
        return query.evaluate_medoids(medoids)[0]

    def transform(self, X: Any) -> DenseRows:
        """The distance from each row to each medoid."""
        query, medoids = self._prepare_query(X)
        return query.compute_distances(query.rows, medoids)

    def score(self, X: Any, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """Minus the weighted sum of distances to the nearest medoids."""
        query, medoids = self._prepare_query(X, sample_weight)
        return -float(query.evaluate_medoids(medoids)[1].sum())

    def find_nearest_centers(self, X: Any, m: int = 1) -> tuple[DenseRows, Labels]:
        """The distances to each row's m nearest medoids, and their indices, nearest first.

        The metric must be "euclidean", "sqeuclidean", "cosine", "correlation" or "haversine".
        """
        m = validate_count("m", m, maximum=len(self._get_centers()))
        if self._metric not in SEARCHABLE_METRICS:
            raise ValueError(
                f"find_nearest_centers does not take metric={self._metric!r}. Use transform."
            )
        query, medoids = self._prepare_query(X)
        centers = densify_rows(medoids).astype(np.float64)
        distances, indices = find_nearest_euclidean(query.backend, query.rows, centers, m)
        match self._metric:
            case "sqeuclidean":
                distances = distances**2
            case "cosine" | "correlation":
                distances = convert_to_cosine_distances(distances, zero_rows=[])
            case "haversine":
                is_antipodal = distances[:, -1] > MAX_ACCURATE_CHORD
                distances = convert_chords_to_angles(distances)
                antipodal_query = query._replace(rows=query.rows[is_antipodal])
                nearest = antipodal_query.find_nearest_medoids(medoids, m)
                distances[is_antipodal], indices[is_antipodal] = nearest
        return distances, indices

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64"]
        tags.input_tags.pairwise = self.metric == "precomputed"
        tags.input_tags.sparse = self.metric not in ("correlation", "precomputed")
        return tags

    def _migrate_state(self) -> None:
        """Give `fixed_centers` its default in a pickle that predates the parameter."""
        self.fixed_centers = getattr(self, "fixed_centers", None)

    def _get_accepted_input(self) -> AcceptedInput:
        return get_accepted_input(self.metric)

    def _solve(self, backend: LocalBackend, data: ValidatedInput[LocalRows]) -> Solution:
        """Run FasterPAM, on samples above `sample_size` rows; return the fitted attributes."""
        k, metric = validate_count("n_clusters", self.n_clusters), validate_metric(self.metric)
        max_iter = validate_count("max_iter", self.max_iter)
        sample_size = validate_count("sample_size", self.sample_size)
        rows, weights = data.rows, data.weights
        if metric == "precomputed":
            backend.require_distance_matrix(rows, symmetric=True)
            sample_size = len(rows)
        else:
            require_memory_for_distances(min(len(rows), sample_size))
            rows = prepare_rows_for_metric(backend, rows, metric)
        require_enough_rows(rows, k)
        if sample_size < k:
            raise_parameter_error("sample_size", sample_size, f"at least n_clusters={k}")
        fixed_medoids = validate_fixed_medoids(self.fixed_centers, len(rows), k)
        init = validate_medoid_init(self.init, fixed_medoids, len(rows), weights, k)
        run_count = validate_start_count(self.n_init) or (3 if len(rows) > sample_size else 1)

        metric_rows = MetricRows(backend, rows, weights, metric)
        generator = resolve_generator(self.random_state)
        best = fit_medoids(
            metric_rows, k, init, fixed_medoids, run_count, sample_size, max_iter, generator
        )
        attributes = {
            "_metric": metric,
            "medoid_indices_": best.medoids,
            "cluster_centers_": densify_rows(data.rows[best.medoids]).astype(
                get_center_dtype(data.rows)
            ),
            "labels_": best.labels,
            "inertia_": float(best.row_costs.sum()),
            "n_iter_": best.n_iter,
            "converged_": best.converged,
        }
        return Solution(attributes, diagnose_labels(backend, rows, weights, k, best.labels))

    def _prepare_query(
        self, X: Any, sample_weight: ArrayLike | None = None
    ) -> tuple[MetricRows, LocalRows]:
        """Validate new rows `X`; return them as `MetricRows`, and the medoids to compare with."""
        backend: LocalBackend = self._select_backend()
        self._require_fitted("cluster_centers_")
        metric = self._metric
        accepted = get_accepted_input(metric)
        (rows, weights, *_), centers = self._validate_query(backend, X, sample_weight, accepted)
        if metric != "precomputed":
            rows = prepare_rows_for_metric(backend, rows, metric, is_training=False)
            medoids = SparseRows(centers) if isinstance(rows, SparseRows) else centers
            medoids = prepare_rows_for_metric(backend, medoids, metric, is_training=False)
            return MetricRows(backend, rows, weights, metric), medoids
        require_in_range(rows, is_training=False)
        if rows.min() < 0:
            row, column = np.unravel_index(rows.argmin(), rows.shape)
            raise ValueError(f"X has a negative distance at row {row}, column {column}.")
        return MetricRows(backend, rows, weights, metric), self.medoid_indices_
