"""The SphericalKMeans estimator."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from pykmeans.algorithms.cosine import (
    compute_cosine_cost,
    label_unit_rows,
    normalize_input,
)
from pykmeans.algorithms.draws import draw_starts, is_array_init
from pykmeans.arrays.types import Centers, FloatArray, LocalRows
from pykmeans.backends.jobs import FitJob, Observer, concatenate_centers
from pykmeans.backends.protocol import LocalBackend
from pykmeans.estimators.base import Solution
from pykmeans.estimators.centroid import diagnose_empty_clusters, get_fit_attributes
from pykmeans.estimators.cosine_inference import CosineInferenceModel
from pykmeans.estimators.observers import observe_steps
from pykmeans.public_names import export_class
from pykmeans.validation.fixed_centers import validate_fixed_centers
from pykmeans.validation.inputs import ValidatedInput, require_enough_rows
from pykmeans.validation.parameters import validate_count, validate_non_negative, validate_verbose


@export_class
class SphericalKMeans(CosineInferenceModel):
    """k-means by cosine distance, for embeddings and other rows whose norm is irrelevant.

    A row of zeros has a cosine of 0 with every center, as in scikit-learn. It therefore moves no
    center, is at distance 1 from all of them, and gets label 0 by the tie rule.

    Parameters
    ----------
    n_clusters : int, default=8
    init : str, array or callable, default="k-means++"
        As in `KMeans`, on the rows scaled to unit length.
    fixed_centers : array of shape (f, n_features) or None, default=None
        As in `KMeans`. Each is scaled to unit length, unless it has that already.
    n_init : int or "auto", default="auto"
    max_iter : int, default=1000
    tol : float, default=1e-4
        As in `KMeans`.
    random_state : int, RandomState, Generator or None, default=None
    verbose : int, default=0
        As in `KMeans`.
    n_threads : int or None, default=None
    backend : {"rust", "reference"}, default="rust"

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        Of unit length.
    labels_ : ndarray of shape (n_samples,)
        After `partial_fit`, labels and inertia are those of its batch.
    inertia_ : float
        The weighted sum of 1 − cos to the centers.
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> model = SphericalKMeans(2, init="first").fit([[3, 4], [-1, 0], [30, 40], [-50, 0]])
    >>> model.cluster_centers_.round(3).tolist(), model.labels_.tolist()
    ([[0.6, 0.8], [-1.0, 0.0]], [0, 1, 0, 1])
    """

    _accepts_sparse = True
    # By cluster: the length of the weighted sum of its unit rows. `fit` estimates it.
    _sum_lengths: FloatArray
    # For pickles without these parameters.
    verbose = 0
    fixed_centers: Any = None

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        fixed_centers: Any = None,
        n_init: int | str = "auto",
        max_iter: int = 1000,
        tol: float = 1e-4,
        random_state: Any = None,
        verbose: int = 0,
        n_threads: int | None = None,
        backend: str = "rust",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.fixed_centers = fixed_centers
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.verbose = verbose
        self.n_threads = n_threads
        self.backend = backend

    @classmethod
    def from_centers(cls, centers: Any, **options: Any) -> Self:
        """A codebook of the directions of `centers`, as in `KMeans.from_centers`.

        >>> SphericalKMeans.from_centers([[2, 0], [0, 5]]).predict([[1, 3]]).tolist()
        [1]
        """
        model = cls._create_from_centers(centers, options)
        require_directions(model.cluster_centers_, "centers")
        unit_centers, _ = model._select_backend().normalize_rows(model.cluster_centers_)
        model._commit({"cluster_centers_": unit_centers})
        return model

    def partial_fit(self, X: Any, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Add each row to its nearest cluster, whose center is the mean direction of all its rows.

        On a model without centers this is `fit`. If it fails, the model is unchanged.
        """
        if not hasattr(self, "cluster_centers_"):
            return self.fit(X, y, sample_weight)
        self._fit(X, sample_weight, self._solve_next_batch, is_update=True)
        return self

    def _solve(self, backend: LocalBackend, data: ValidatedInput[LocalRows]) -> Solution:
        """Cluster the rows, scaled to unit length, by cosine; return the fitted attributes."""
        k = validate_count("n_clusters", self.n_clusters)
        max_iter = validate_count("max_iter", self.max_iter)
        tol = validate_non_negative("tol", self.tol)
        verbose = validate_verbose(self.verbose)
        rows, weights, zero_rows, zero_row_cost = normalize_input(backend, data)
        require_enough_rows(rows, k)
        if weights is not None and not weights.any():
            raise ValueError(
                "Every row of X with positive weight is all zeros, so none has a direction."
            )
        fixed = validate_fixed_directions(self.fixed_centers, backend, data, k)
        starts = draw_starts(
            rows, weights, k, self.init, self.n_init, self.random_state, fixed=fixed
        )
        if is_array_init(self.init):
            name = "init" if fixed is None else "the centers from fixed_centers and init"
            require_directions(concatenate_centers(starts[0]), name)
        with observe_steps("Spherical k-means", len(starts), max_iter, verbose) as observer:
            job = FitJob(k, starts, max_iter, tol, convert_observer(observer, zero_row_cost))
            result = backend.fit_spherical(rows, weights, job)
        result.labels[zero_rows] = 0
        cluster_weights = np.bincount(result.labels, weights, k)
        with np.errstate(all="ignore"):
            sum_lengths = cluster_weights * max(1 - result.inertia / 2 / cluster_weights.sum(), 0)
        attributes = get_fit_attributes(result) | {
            "inertia_": result.inertia / 2 + zero_row_cost,
            "_sum_lengths": sum_lengths,
            "_fixed_centers": fixed,
        }
        warnings = diagnose_empty_clusters(backend, rows, weights, k, result.empty_clusters)
        return Solution(attributes, warnings)

    def _solve_next_batch(self, backend: LocalBackend, data: ValidatedInput[LocalRows]) -> Solution:
        """For `partial_fit`: add `data` to the clusters, and return the new attributes."""
        centers, unit_rows = self._get_centers().copy(), normalize_input(backend, data)
        lengths = np.array(getattr(self, "_sum_lengths", np.zeros(len(centers))), np.float64)
        fixed = validate_fixed_directions(self.fixed_centers, backend, data, len(centers))
        fixed_count = 0 if fixed is None else len(fixed)
        if fixed is not None:
            centers = np.vstack([fixed, centers[fixed_count:]])
        if unit_rows.weights is None or unit_rows.weights.any():
            updater = backend.create_minibatch_updater(centers)
            updater.accumulate_batch(unit_rows.rows, None, unit_rows.weights)
            batch_weights = np.array(updater.running_sums.get_weights())
            with np.errstate(all="ignore"):
                sums = centers * lengths[:, None] + updater.get_centers() * batch_weights[:, None]
                new_lengths = np.linalg.norm(sums, axis=1)
            if not np.isfinite(new_lengths).all():
                raise ValueError("The total weight of a cluster overflows. Rescale sample_weight.")
            is_moved = (batch_weights > 0) & (new_lengths > 0)
            is_moved[:fixed_count] = False
            centers[is_moved] = sums[is_moved] / new_lengths[is_moved, None]
            lengths = np.where(batch_weights > 0, new_lengths, lengths)
        attributes = {
            "cluster_centers_": centers,
            "labels_": label_unit_rows(backend, unit_rows.rows, unit_rows.zero_rows, centers),
            "inertia_": compute_cosine_cost(backend, unit_rows, centers),
            "n_iter_": None,
            "converged_": None,
            "_sum_lengths": lengths,
            "_fixed_centers": fixed,
        }
        return Solution(attributes)


def validate_fixed_directions(
    value: Any, backend: LocalBackend, data: ValidatedInput[LocalRows], k: int
) -> Centers | None:
    """The parameter `fixed_centers`, scaled to unit length, or None if it has no rows.

    A center that has unit length up to rounding is unchanged.
    """
    if (centers := validate_fixed_centers(value, data, k)) is None:
        return None
    require_directions(centers, "fixed_centers")
    unit_centers = np.asarray(backend.normalize_rows(centers)[0])
    is_unit = np.isclose(centers, unit_centers, 4 * np.finfo(centers.dtype).eps, 0).all(axis=1)
    return np.where(is_unit[:, None], centers, unit_centers)


def require_directions(centers: Centers, name: str) -> None:
    """Raise ValueError, which calls them `name`, if one of `centers` is all zeros."""
    if not (is_nonzero := centers.any(axis=1)).all():
        raise ValueError(
            f"Row {np.argmin(is_nonzero)} of {name} (counting from 0) is all zeros, "
            "so it has no direction."
        )


def convert_observer(observer: Observer | None, zero_row_cost: float) -> Observer | None:
    """An observer of sums of squares between unit vectors, which gives `observer` their 1 − cos."""
    if observer is None:
        return None
    return lambda step, squares, stop_reason: observer(
        step, squares / 2 + zero_row_cost, stop_reason
    )
