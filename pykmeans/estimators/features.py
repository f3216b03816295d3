"""Encodes each row by its distances to the centers.

Coates, Lee and Ng, "An analysis of single-layer networks in unsupervised feature learning" (2011).
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pykmeans.arrays.dask_collections import gather_if_dask
from pykmeans.arrays.types import Centers, DenseRows, get_center_dtype
from pykmeans.backends.protocol import Backend, LocalBackend
from pykmeans.estimators.base import Solution
from pykmeans.estimators.centroid import compute_total_weight
from pykmeans.estimators.kmeans import KMeans
from pykmeans.public_names import export_class
from pykmeans.validation.inputs import ValidatedInput
from pykmeans.validation.parameters import validate_non_negative, validate_string_option

ENCODINGS = ("triangle", "one-hot", "distance", "rbf")
# The distances between centers are computed for this many centers at a time.
CENTERS_PER_BLOCK = 256
# Without this limit, one distant center widens the RBF until all other features equal 1.
MAX_NEIGHBOR_DISTANCE_RATIO = 4


@export_class
class KMeansFeatures(KMeans):
    """k-means whose `transform` gives one feature for each center.

    Parameters
    ----------
    encoding : {"triangle", "one-hot", "distance", "rbf"}, default="triangle"
        With z the distances from a row to the centers: max(0, mean(z) − z); 1 for the nearest
        center and 0 for the others; z itself; or exp(−gamma × z²).
    gamma : float or None, default=None
        For "rbf". None means 1 / (2 s²), where s² is the mean squared distance from a row to its
        center plus that from a center to its nearest center, so that neighboring features overlap.
        A distance between centers counts as at most 4 times the median of those distances.
    n_clusters, init, n_init, max_iter, tol, algorithm, random_state, verbose, n_threads, backend
        As in `KMeans`.

    Attributes
    ----------
    gamma_ : float
        Only for "rbf". The other attributes are those of `KMeans`.

    Examples
    --------
    >>> KMeansFeatures(2, init="first").fit([[0], [10]]).transform([[1], [8]]).tolist()
    [[4.0, 0.0], [0.0, 3.0]]
    """

    copy_x = True

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        encoding: str = "triangle",
        gamma: float | None = None,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int | None = None,
        tol: float = 1e-4,
        algorithm: str = "lloyd",
        random_state: Any = None,
        verbose: int = 0,
        n_threads: int | None = None,
        backend: str = "rust",
    ) -> None:
        self.n_clusters = n_clusters
        self.encoding = encoding
        self.gamma = gamma
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.algorithm = algorithm
        self.random_state = random_state
        self.verbose = verbose
        self.n_threads = n_threads
        self.backend = backend

    def transform(self, X: Any) -> DenseRows:
        """One column for each center, in the chosen encoding."""
        encoding = self._validate_encoding()
        backend: LocalBackend = self._select_backend()
        data, centers = self._validate_query(backend, X)
        rows = data.rows
        if encoding == "one-hot":
            dtype = np.promote_types(get_center_dtype(rows), centers.dtype)
            features = np.zeros((len(rows), len(centers)), dtype)
            features[np.arange(len(rows)), backend.predict(rows, centers)] = 1
            return features
        features = backend.transform(rows, centers)
        if encoding == "triangle":
            np.subtract(features.mean(axis=1, keepdims=True), features, out=features)
            np.maximum(features, 0, out=features)
        elif encoding == "rbf":
            with np.errstate(over="ignore"):
                gamma = getattr(self, "gamma_", None) or self._compute_gamma(centers, 0.0)
                features *= gamma**0.5
                np.square(features, out=features)
            np.exp(np.negative(features, out=features), out=features)
        return features

    def fit_transform(
        self, X: Any, y: object = None, sample_weight: ArrayLike | None = None
    ) -> DenseRows:
        """Fit, and return the features of each row."""
        # `transform` needs local rows, so a large Dask collection is refused before the fit.
        return super().fit_transform(gather_if_dask(X, "X"), y, sample_weight)

    def _solve(self, backend: Backend[Any], data: ValidatedInput[Any]) -> Solution:
        """Fit k-means; return its fitted attributes, with `gamma_` for the "rbf" encoding."""
        encoding = self._validate_encoding()
        solution = super()._solve(backend, data)
        attributes, gamma = solution.attributes, None
        if encoding == "rbf":
            mean_cost = attributes["inertia_"] / compute_total_weight(data)
            gamma = self._compute_gamma(attributes["cluster_centers_"], mean_cost)
        return Solution(attributes | {"gamma_": gamma}, solution.warnings)

    def _compute_gamma(self, centers: Centers, mean_cost: float) -> float:
        """The RBF coefficient: the parameter `gamma`, or else a default based on `mean_cost`.

        `mean_cost` is the rows' mean squared distance to their centers.
        """
        if self.gamma is not None:
            return float(self.gamma)
        backend: LocalBackend = self._select_backend()
        neighbor_distances = np.zeros(len(centers))
        for start in range(0, len(centers) if len(centers) > 1 else 0, CENTERS_PER_BLOCK):
            block = slice(start, start + CENTERS_PER_BLOCK)
            distances = backend.transform(centers[block], centers)
            neighbor_distances[block] = np.partition(distances, 1)[:, 1]
        if len(positive_distances := neighbor_distances[neighbor_distances > 0]):
            max_distance = MAX_NEIGHBOR_DISTANCE_RATIO * np.median(positive_distances)
            np.minimum(neighbor_distances, max_distance, out=neighbor_distances)
        squared_width = mean_cost + float(np.mean(neighbor_distances**2))
        return 0.5 / squared_width if squared_width else 1.0

    def _validate_encoding(self) -> str:
        """Validate `gamma` and `encoding`, and return the latter."""
        if self.gamma is not None:
            validate_non_negative("gamma", self.gamma)
        return validate_string_option("encoding", self.encoding, ENCODINGS)
