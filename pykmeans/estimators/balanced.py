"""The BalancedKMeans estimator."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pykmeans.algorithms.draws import draw_starts
from pykmeans.arrays.types import Centers, DenseRows, Labels, Weights
from pykmeans.backends.jobs import FitJob, FitResult, LoadLimits
from pykmeans.backends.protocol import LocalBackend
from pykmeans.estimators.base import Solution
from pykmeans.estimators.centroid import diagnose_empty_clusters, get_fit_attributes
from pykmeans.estimators.cosine_inference import CosineInferenceModel
from pykmeans.estimators.observers import observe_steps
from pykmeans.estimators.spherical import (
    convert_observer,
    require_directions,
    validate_fixed_directions,
)
from pykmeans.public_names import export_class
from pykmeans.reference.balanced import FINAL_TARGET_RATIO, LabelingNotFoundError
from pykmeans.validation.fixed_centers import validate_fixed_centers
from pykmeans.validation.inputs import ValidatedInput, require_enough_rows
from pykmeans.validation.parameters import (
    validate_count,
    validate_non_negative,
    validate_optional_count,
    validate_string_option,
    validate_verbose,
)
from pykmeans.validation.size_limits import convert_to_loads, validate_size_limits


@export_class
class BalancedKMeans(CosineInferenceModel):
    """k-means in which each cluster has a minimum and a maximum size.

    Each step labels the rows by the assignment of least exact cost within the limits. With
    `sample_weight`, the limits are on each cluster's total weight. The labels then keep the limits,
    but are not proved optimal, and `lower_bound_` says how far from it they can be.

    Parameters
    ----------
    n_clusters : int, default=8
        At most 10,000, or 2,000 with `sample_weight`.
    size_min, size_max : number, array of shape (n_clusters,) or None, default=None
        The limits on the size of every cluster, or of each. If both are None, the sizes differ by
        at most one. Total weights are then within 1% of their mean, unless heavy rows prevent it.
    fixed_centers : array of shape (n_fixed, n_features) or None, default=None
        As in `KMeans`. The limits apply to their clusters too.
    metric : {"euclidean", "cosine"}, default="euclidean"
        With "cosine", the distances and the centers are those of `SphericalKMeans`.
    init, n_init, max_iter, tol, random_state, verbose, n_threads, backend
        As in `KMeans`.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_samples,)
        These keep the limits, so they may differ from ``predict(X)``, the nearest centers.
    inertia_ : float
        The cost of `labels_`.
    lower_bound_ : float
        The least cost for these centers if a row could be split between clusters. Without weights
        it equals `inertia_`.
    size_min_, size_max_ : ndarray of shape (n_clusters,)
        The limits that the fit kept.
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> model = BalancedKMeans(2, init="first").fit([[0], [1], [2], [10]])
    >>> model.labels_.tolist(), model.cluster_centers_.tolist()
    ([0, 0, 1, 1], [[0.5], [6.0]])
    >>> model.predict([[1], [2]]).tolist(), model.assign_rows([[1], [2]]).tolist()
    ([0, 0], [0, 1])
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        size_min: Any = None,
        size_max: Any = None,
        fixed_centers: Any = None,
        metric: str = "euclidean",
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int | None = None,
        tol: float = 1e-4,
        random_state: Any = None,
        verbose: int = 0,
        n_threads: int | None = None,
        backend: str = "rust",
    ) -> None:
        self.n_clusters = n_clusters
        self.size_min = size_min
        self.size_max = size_max
        self.fixed_centers = fixed_centers
        self.metric = metric
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.verbose = verbose
        self.n_threads = n_threads
        self.backend = backend

    def assign_rows(
        self,
        X: Any,
        sample_weight: ArrayLike | None = None,
        *,
        size_min: Any = None,
        size_max: Any = None,
    ) -> Labels:
        """Label the rows of X within size limits, as a step of `fit` does. No center moves.

        The limits count these rows only. If neither is given, they are the model's parameters, so
        a model of equal sizes divides X equally.
        """
        backend: LocalBackend = self._select_backend()
        data, centers = self._validate_query(backend, X, sample_weight)
        rows, weights = self._prepare_rows(backend, data), data.weights
        if size_min is None and size_max is None:
            size_min, size_max = self.size_min, self.size_max
        limits = validate_size_limits(size_min, size_max, len(rows), weights, len(centers))
        loads = convert_to_loads(limits, len(rows), weights)
        labels = backend.get_balanced_backend().assign_rows(rows, weights, loads, centers)
        return label_weightless_rows(backend, rows, weights, centers, labels)

    def _is_cosine(self) -> bool:
        """Validate the parameter `metric`, and return whether it is "cosine"."""
        return validate_string_option("metric", self.metric, ("euclidean", "cosine")) == "cosine"

    def _prepare_rows(self, backend: LocalBackend, data: ValidatedInput[Any]) -> Any:
        """The rows of `data`, which for the cosine are scaled to unit length."""
        if not self._is_cosine():
            return data.rows
        require_directions(data.rows, "X")
        return backend.normalize_rows(data.rows)[0]

    def _solve(self, backend: LocalBackend, data: ValidatedInput[Any]) -> Solution:
        """Run Lloyd's algorithm within the limits; return the best run's fitted attributes."""
        k = validate_count("n_clusters", self.n_clusters)
        max_iter = validate_optional_count("max_iter", self.max_iter)
        tol, verbose = validate_non_negative("tol", self.tol), validate_verbose(self.verbose)
        rows, weights, is_cosine = (
            self._prepare_rows(backend, data),
            data.weights,
            self._is_cosine(),
        )
        require_enough_rows(rows, k)
        limits = validate_size_limits(self.size_min, self.size_max, len(rows), weights, k)
        loads = convert_to_loads(limits, len(rows), weights)
        fixed = (
            validate_fixed_directions(self.fixed_centers, backend, data, k)
            if is_cosine
            else validate_fixed_centers(self.fixed_centers, data, k)
        )
        starts = draw_starts(
            rows, weights, k, self.init, self.n_init, self.random_state, fixed=fixed
        )
        solver = backend.get_balanced_backend()
        with observe_steps("Balanced k-means", len(starts), max_iter, verbose) as observer:
            job = FitJob(
                k, starts, max_iter, tol, convert_observer(observer, 0) if is_cosine else observer
            )
            result, lower_bound, has_final_search = solver.fit(rows, weights, loads, is_cosine, job)
        # With tol=0, the centers that can move must stay the means of their rows.
        may_relabel = tol or not result.converged or job.fixed_count == k
        if weights is not None and may_relabel and not has_final_search:
            result = improve_labels(backend, rows, weights, loads, result, lower_bound)
        # Between unit vectors, 1 − cos is half the squared distance.
        cost_factor = 0.5 if is_cosine else 1.0
        attributes = get_fit_attributes(result) | {
            "labels_": label_weightless_rows(backend, rows, weights, result.centers, result.labels),
            "inertia_": cost_factor * result.inertia,
            "lower_bound_": cost_factor * lower_bound,
            "size_min_": limits.size_min,
            "size_max_": limits.size_max,
            "_fixed_centers": fixed,
        }
        warnings = diagnose_empty_clusters(backend, rows, weights, k, result.empty_clusters)
        return Solution(attributes, warnings)


def improve_labels(
    backend: LocalBackend,
    rows: DenseRows,
    weights: Weights,
    loads: LoadLimits,
    result: FitResult,
    lower_bound: float,
) -> FitResult:
    """`result` with cheaper labels, if it is far above `lower_bound` and a long search has any."""
    if result.inertia <= float(FINAL_TARGET_RATIO) * lower_bound:
        return result
    with suppress(LabelingNotFoundError):
        labels = backend.get_balanced_backend().assign_rows(rows, weights, loads, result.centers)
        inertia = backend.compute_inertia(rows, weights, result.centers, labels)
        if inertia < result.inertia:
            return result._replace(labels=labels, inertia=inertia)
    return result


def label_weightless_rows(
    backend: LocalBackend, rows: DenseRows, weights: Weights, centers: Centers, labels: Labels
) -> Labels:
    """Give the rows of weight 0, which no limit counts, their nearest center. Return `labels`."""
    if weights is not None and len(indices := np.flatnonzero(weights == 0)):
        labels[indices] = backend.predict(rows[indices], centers)
    return labels
