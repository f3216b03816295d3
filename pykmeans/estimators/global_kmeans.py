"""The GlobalKMeans estimator."""

import math
from time import monotonic
from typing import Any

from pykmeans.algorithms.generators import derive_generator
from pykmeans.algorithms.global_search import METHODS, GlobalSearch, run_global_search
from pykmeans.arrays.types import DenseRows
from pykmeans.backends.protocol import LocalBackend
from pykmeans.estimators.base import Solution
from pykmeans.estimators.centroid import diagnose_empty_clusters
from pykmeans.estimators.nearest_centers import NearestCentersModel
from pykmeans.public_names import export_class
from pykmeans.validation.inputs import ValidatedInput, require_enough_rows
from pykmeans.validation.parameters import (
    validate_count,
    validate_non_negative,
    validate_positive,
    validate_string_option,
)


@export_class
class GlobalKMeans(NearestCentersModel):
    """A heuristic search for a lower inertia than restarts reach. It does not prove optimality.

    Parameters
    ----------
    method : {"auto", "incremental", "swap", "vns", "genetic"}, default="auto"
        Global k-means, random swap, variable neighborhood search, or HG-means. "auto" is "vns",
        after breathing k-means on large data.
    effort : float, default=1
        Multiplies the number of trials.
    time_limit : float or None, default=None
        Seconds after which the best clustering so far is returned, which then depends on the
        machine. The seeding always finishes.
    n_clusters, random_state, n_threads, backend
        As in `KMeans`.

    Attributes
    ----------
    converged_ : bool
        False only if `time_limit` expired.
    cluster_centers_, labels_, inertia_, n_features_in_, feature_names_in_
        As in `KMeans`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> round(GlobalKMeans(5, random_state=0).fit(load_iris().data).inertia_, 4)
    46.4462
    """

    def __init__(
        self,
        n_clusters: int = 8,
        method: str = "auto",
        *,
        effort: float = 1,
        time_limit: float | None = None,
        random_state: Any = None,
        n_threads: int | None = None,
        backend: str = "rust",
    ) -> None:
        self.n_clusters = n_clusters
        self.method = method
        self.effort = effort
        self.time_limit = time_limit
        self.random_state = random_state
        self.n_threads = n_threads
        self.backend = backend

    def _solve(self, backend: LocalBackend, data: ValidatedInput[DenseRows]) -> Solution:
        """Search by `method` within `effort` and `time_limit`; return the fitted attributes."""
        k = validate_count("n_clusters", self.n_clusters)
        method = validate_string_option("method", self.method, METHODS)
        effort = validate_positive("effort", self.effort)
        deadline = math.inf
        if self.time_limit is not None:
            deadline = monotonic() + validate_non_negative("time_limit", self.time_limit)
        rows, weights = data.rows, data.weights
        require_enough_rows(rows, k)

        generator = derive_generator(self.random_state)
        search = GlobalSearch(backend, rows, weights, k, effort, deadline, generator)
        result = run_global_search(search, method)
        attributes = {
            "cluster_centers_": result.centers,
            "labels_": result.labels,
            "inertia_": result.inertia,
            "converged_": search.has_time_left(),
        }
        warnings = diagnose_empty_clusters(backend, rows, weights, k, result.empty_clusters)
        return Solution(attributes, warnings)
