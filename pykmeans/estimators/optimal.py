"""The estimator `OptimalKMeans`, and the function `lower_bound`."""

from dataclasses import asdict
from typing import Any

from numpy.typing import ArrayLike

from pykmeans.algorithms.generators import resolve_generator
from pykmeans.arrays.types import Centers, DenseRows, Weights
from pykmeans.backends.protocol import LocalBackend
from pykmeans.estimators.base import Solution
from pykmeans.estimators.centroid import diagnose_labels
from pykmeans.estimators.global_kmeans import GlobalKMeans
from pykmeans.estimators.nearest_centers import NearestCentersModel
from pykmeans.optimal.branch_and_cut import GAP_TOLERANCE
from pykmeans.optimal.deadline import SolverBudget
from pykmeans.optimal.solve import BoundedSolution, solve_with_bound
from pykmeans.public_names import export_class
from pykmeans.validation.inputs import (
    AcceptedInput,
    ValidatedInput,
    require_enough_rows,
    validate_input,
)
from pykmeans.validation.parameters import (
    validate_count,
    validate_non_negative,
    validate_string_option,
)

METHODS = ("auto", "branch-and-bound", "semidefinite")


@export_class
class OptimalKMeans(NearestCentersModel):
    """The k-means clustering of minimum inertia, or the best one found and a lower bound.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of centers, at most the number of rows.
    time_limit : float or None, default=60
        Seconds after which the best clustering and bound so far are returned. The seeding
        and a few passes over the data always finish.
    method : {"auto", "branch-and-bound", "semidefinite"}, default="auto"
        "auto" uses dynamic programming for one column, branch and bound if that finishes within
        a fixed amount of work, and otherwise the semidefinite relaxation: on all the data up to
        2,000 distinct rows, and on subsets above that. "branch-and-bound" is exact, and accepts
        at most 512 distinct rows.
    random_state : int, RandomState, Generator or None, default=0
        Seeds the heuristic that finds the first clustering for the relaxation.
    n_threads : int or None, default=None
        None means ``OMP_NUM_THREADS`` if that is set, else all usable cores.
    backend : {"rust", "reference"}, default="rust"
        "reference" runs the exact methods in pure Python, with identical results. With several
        columns it enumerates all partitions of at most 12 distinct rows. It ignores `time_limit`.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_samples,)
        Always equal to ``predict(X)``.
    inertia_ : float
        The weighted sum of squared distances to the centers, rounded once.
    lower_bound_ : float
        A lower bound on the inertia of every clustering of the rows.
    gap_ : float
        1 − lower bound / inertia, before the centers are rounded. The exact methods give 0.
    optimal_ : bool
        Whether `gap_` is below 1e-4.
    method_ : str
        The method that gave the bound: "trivial", "dynamic-programming", "branch-and-bound",
        "semidefinite", "subsets", "spectral" or "none".
    work_ : dict
        The relaxation's counts of "nodes", "steps" and "eigendecompositions".
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only for data whose column names are all strings.

    Examples
    --------
    >>> model = OptimalKMeans(2).fit([[0, 0], [0, 2], [9, 0], [9, 4]])
    >>> model.labels_.tolist(), model.inertia_, model.optimal_
    ([0, 0, 1, 1], 10.0, True)
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        time_limit: float | None = 60.0,
        method: str = "auto",
        random_state: Any = 0,
        n_threads: int | None = None,
        backend: str = "rust",
    ) -> None:
        self.n_clusters = n_clusters
        self.time_limit = time_limit
        self.method = method
        self.random_state = random_state
        self.n_threads = n_threads
        self.backend = backend

    def _get_accepted_input(self) -> AcceptedInput:
        return AcceptedInput(checks_finite=True)

    def _solve(self, backend: LocalBackend, data: ValidatedInput[DenseRows]) -> Solution:
        """Search for the optimal clustering; return its attributes, with the lower bound."""
        result, budget = self._run_solver(backend, data)
        rows, weights, centers = data.rows, data.weights, result.centers
        labels = backend.predict(rows, centers)
        attributes = {
            "cluster_centers_": centers,
            "lower_bound_": result.lower_bound,
            "gap_": result.gap,
            "method_": result.method,
            "labels_": labels,
            "inertia_": backend.compute_inertia(rows, weights, centers, labels),
            "optimal_": result.gap < GAP_TOLERANCE,
            "work_": asdict(budget.counters),
        }
        return Solution(attributes, diagnose_labels(backend, rows, weights, len(centers), labels))

    def _run_solver(
        self, backend: LocalBackend, data: ValidatedInput[DenseRows]
    ) -> tuple[BoundedSolution, SolverBudget]:
        """Return the best centers and lower bound within `time_limit`, and the `SolverBudget`."""
        k = validate_count("n_clusters", self.n_clusters)
        is_unlimited = self.time_limit is None
        budget = SolverBudget.from_timeout(
            None if is_unlimited else validate_non_negative("time_limit", self.time_limit)
        )
        method = validate_string_option("method", self.method, METHODS)
        generator = resolve_generator(self.random_state, is_temporary=False)
        require_enough_rows(data.rows, k)

        def run_heuristic(rows: DenseRows, weights: Weights, timeout_seconds: float) -> Centers:
            time_limit = None if is_unlimited else timeout_seconds
            model = GlobalKMeans(
                k, time_limit=time_limit, random_state=generator, n_threads=self.n_threads
            )
            return model.fit(rows, sample_weight=weights).cluster_centers_

        result = solve_with_bound(
            backend, data.rows, data.weights, k, method, run_heuristic, budget
        )
        return result, budget


def lower_bound(
    X: Any,
    k: int,
    *,
    sample_weight: ArrayLike | None = None,
    time_limit: float | None = 10.0,
    random_state: Any = 0,
    n_threads: int | None = None,
) -> float:
    """A lower bound on the inertia of every clustering of X into k clusters.

    A model's inertia can decrease by at most the fraction
    ``1 - lower_bound(X, k) / model.inertia_``. The result is `lower_bound_` of `OptimalKMeans`,
    and a longer `time_limit` can make it tighter.

    >>> round(lower_bound([[0, 0], [0, 2], [9, 0], [9, 4]], 2), 9)
    10.0
    """
    options = {"time_limit": time_limit, "random_state": random_state, "n_threads": n_threads}
    model = OptimalKMeans(validate_count("k", k), **options)
    backend = model._select_backend()
    accepted = AcceptedInput(checks_finite=True, reads_names=False)
    result, _ = model._run_solver(backend, validate_input(X, sample_weight, accepted, backend))
    return result.lower_bound
