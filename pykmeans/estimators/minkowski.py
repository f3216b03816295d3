"""The MinkowskiWeightedKMeans estimator."""

from typing import Any

import numpy as np

from pykmeans.algorithms.smoothing import select_smoothing
from pykmeans.arrays.types import Centers, DenseRows, FloatArray, Weights, get_center_dtype
from pykmeans.arrays.variances import compute_column_variances
from pykmeans.backends.jobs import Variant, VariantResult, VariantState
from pykmeans.estimators.variant import VariantModel, VariantSearch, validate_number_or_auto
from pykmeans.public_names import export_class
from pykmeans.validation.parameters import validate_number


@export_class
class MinkowskiWeightedKMeans(VariantModel):
    """k-means in which each cluster learns a weight for each column.

    The distance is the sum over the columns of (weight × |difference|)^p. A cluster's weights sum
    to 1, and are highest in the columns of lowest dispersion. A constant column has weight 0.

    Parameters
    ----------
    n_clusters : int, default=8
    p : float, default=2.0
        The Minkowski exponent, above 1 and at most 10. Lower values make weights more uneven.
    smoothing : float or "auto", default="auto"
        Keeps a column in which a cluster is constant from taking all its weight. Each dispersion
        is raised by this fraction of (total weight / n_clusters) × the columns' mean std^p.
        "auto" is the least of 0.01, 0.1, … 1000 whose clusters reduce the columns' variances
        nearly as much as those of equal feature weights.
    init : str, array or callable, default="k-means++"
        As in `KMeans`. A seeding is followed by one step of k-means. The initial weights are equal.
    n_init : int or "auto", default="auto"
        The number of runs. With "k-means++", "auto" is three runs, and a fourth from the best of
        10 seedings.
    max_iter : int, default=300
        The maximum number of steps in a run. A run ends earlier if no row changes cluster.
    random_state : int, RandomState, Generator or None, default=None
    n_threads : int or None, default=None
    backend : {"rust", "reference"}, default="rust"

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    feature_weights_ : ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_samples,)
    inertia_ : float
        The weighted sum of distances to the centers, plus what smoothing adds to the dispersions.
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> model = MinkowskiWeightedKMeans(1, smoothing=0).fit([[-1, -3], [1, 3]])
    >>> model.feature_weights_.round(3).tolist()
    [[0.9, 0.1]]
    """

    _unscreened_run_count = 3

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        p: float = 2.0,
        smoothing: float | str = "auto",
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        random_state: Any = None,
        n_threads: int | None = None,
        backend: str = "rust",
    ) -> None:
        self.n_clusters = n_clusters
        self.p = p
        self.smoothing = smoothing
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_threads = n_threads
        self.backend = backend

    def _get_max_power(self) -> float:
        """The validated parameter `p`, the exponent of the Minkowski distance."""
        return validate_number("p", self.p, 1, 10, exclude_minimum=True)

    def _validate_smoothing(self) -> float | None:
        """The validated parameter `smoothing`, or None if it is "auto"."""
        return validate_number_or_auto("smoothing", self.smoothing, 0, 1e6)

    def _create_variant(self, rows: DenseRows, weights: Weights, k: int) -> Variant:
        """The Minkowski objective with the exponent `p`. `_run_search` adds the smoothing."""
        self._validate_smoothing()
        return Variant("minkowski", (self._get_max_power(), 0.0))

    def _run_search(self, search: VariantSearch, variant: Variant) -> tuple[Variant, VariantResult]:
        """The smoothed objective and its best run, in which a constant column has weight 0."""
        rows, weights = search.rows, search.weights
        variances = compute_column_variances(rows, weights)
        is_varying = variances > 0
        if is_varying.all() or not is_varying.any():
            return self._minimize_with_smoothing(search, variances)
        varying_search = search._replace(
            rows=rows.compress(is_varying, axis=1),
            sample=(search.sample[0].compress(is_varying, axis=1), search.sample[1]),
            initial_centers=[centers[:, is_varying] for centers in search.initial_centers],
        )
        variant, run = self._minimize_with_smoothing(varying_search, variances[is_varying])
        state = np.zeros((len(run.state), 2 * len(is_varying)))
        state[:, : len(is_varying)] = rows[0 if weights is None else weights.argmax()]
        state[:, np.tile(is_varying, 2)] = run.state
        return variant, run._replace(state=state)

    def _minimize_with_smoothing(
        self, search: VariantSearch, variances: FloatArray
    ) -> tuple[Variant, VariantResult]:
        """The objective with the given or the selected `smoothing`, and its best run."""
        rows, weights, k = search.rows, search.weights, len(search.initial_centers[0])
        p, total_weight = self._get_max_power(), len(rows) if weights is None else weights.sum()
        mean_dispersion = float(total_weight / k * np.mean(variances ** (p / 2)))

        def create_variant(smoothing: float) -> Variant:
            return Variant("minkowski", (p, smoothing * mean_dispersion))

        sample_search = search._replace(rows=search.sample[0], weights=search.sample[1])

        def minimize(smoothing: float) -> VariantResult:
            return self._minimize_from_centers(sample_search, create_variant(smoothing))

        smoothing = self._validate_smoothing()
        if smoothing is None and variances.any():
            smoothing, run = select_smoothing(*search.sample, variances, minimize)
        else:
            run = minimize(smoothing or 0)
        variant = create_variant(smoothing or 0)
        if len(sample_search.rows) < len(rows):
            run = search.backend.minimize_objective(
                rows, weights, variant, run.state, search.max_iter, search.tol
            )
        return variant, run

    def _create_initial_state(self, centers: Centers) -> VariantState:
        """An array with a row per cluster: its center, followed by equal feature weights."""
        return np.hstack([centers, np.full(centers.shape, 1 / centers.shape[1])])

    def _unpack_state(self, state: VariantState, rows: DenseRows) -> dict[str, Any]:
        """Split the array `state` into the attributes `cluster_centers_` and `feature_weights_`."""
        centers, feature_weights = np.hsplit(state, 2)
        return {
            "cluster_centers_": centers.astype(get_center_dtype(rows)),
            "feature_weights_": feature_weights.copy(),
        }

    def _pack_state(self) -> VariantState:
        """A float64 array with a row per cluster: its center, followed by its feature weights."""
        return np.hstack([self.cluster_centers_, self.feature_weights_], dtype=np.float64)
