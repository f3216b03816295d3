"""X-means and G-means, which find the number of clusters by splitting."""

from collections.abc import Sequence
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from pykmeans.algorithms.draws import draw_starts
from pykmeans.algorithms.generators import resolve_generator
from pykmeans.algorithms.groups.search import find_groups
from pykmeans.arrays.types import DenseRows
from pykmeans.arrays.weights import convert_to_counts
from pykmeans.backends.jobs import FitJob, Start
from pykmeans.backends.protocol import LocalBackend
from pykmeans.estimators.base import Solution
from pykmeans.estimators.nearest_centers import NearestCentersModel
from pykmeans.public_names import export_class
from pykmeans.validation.inputs import (
    IN_RANGE_INPUT,
    AcceptedInput,
    ValidatedInput,
    require_enough_rows,
)
from pykmeans.validation.parameters import validate_count, validate_number

LLOYD_TOLERANCE = 1e-4
START_COUNT = 3


class SplittingModel(NearestCentersModel):
    """A clusterer that gives each separate group of the rows one center."""

    min_clusters: int
    max_clusters: int
    random_state: Any

    def _get_accepted_input(self) -> AcceptedInput:
        return IN_RANGE_INPUT

    def _solve(self, backend: LocalBackend, data: ValidatedInput[DenseRows]) -> Solution:
        """Choose k from `min_clusters` to `max_clusters`, and return the fitted attributes."""
        min_k = validate_count("min_clusters", self.min_clusters)
        max_k = validate_count("max_clusters", self.max_clusters, minimum=min_k)
        rows, weights = data.rows, data.weights
        require_enough_rows(rows, min_k)
        alpha, generator = self._validate_alpha(), resolve_generator(self.random_state)
        groups = find_groups(backend, rows, convert_to_counts(weights), alpha)
        k = min(max(len(groups.members), min_k), max_k)
        starts: Sequence[Start] = (
            [groups.compute_centers(rows, k)]
            if k <= len(groups.members)
            else draw_starts(rows, weights, k, "k-means++", START_COUNT, generator)
        )
        result = backend.fit(rows, weights, FitJob(k, starts, tol=LLOYD_TOLERANCE))
        attributes = {
            "n_clusters_": len(result.centers),
            "cluster_centers_": result.centers,
            "labels_": result.labels,
            "inertia_": result.inertia,
        }
        if min_k < max_k < len(groups.members):
            message = (
                f"X has {len(groups.members)} separate groups, which were merged down to "
                f"max_clusters={max_k}."
            )
            return Solution(attributes, [ConvergenceWarning(message)])
        return Solution(attributes)

    def _validate_alpha(self) -> float | None:
        """The significance level of the test of normality, or None if the search has none."""
        return None


@export_class
class XMeans(SplittingModel):
    """k-means that splits clusters while the Bayesian information criterion improves.

    A split also needs a valley of density between its parts, so the number of clusters is the
    number of separate groups.

    Parameters
    ----------
    min_clusters : int, default=1
    max_clusters : int, default=100
    random_state : int, RandomState, Generator or None, default=None
        Seeds the centers if there are fewer groups than `min_clusters`. It has no other effect.
    n_threads : int or None, default=None
    backend : {"rust", "reference"}, default="rust"

    Attributes
    ----------
    n_clusters_ : int
    cluster_centers_ : ndarray of shape (n_clusters_, n_features)
    labels_ : ndarray of shape (n_samples,)
    inertia_ : float

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> X, _ = make_blobs(600, centers=[[0, 0], [9, 0], [0, 9], [9, 9]], random_state=0)
    >>> XMeans(random_state=0).fit(X).n_clusters_
    4
    """

    def __init__(
        self,
        *,
        min_clusters: int = 1,
        max_clusters: int = 100,
        random_state: Any = None,
        n_threads: int | None = None,
        backend: str = "rust",
    ) -> None:
        self.min_clusters = min_clusters
        self.max_clusters = max_clusters
        self.random_state = random_state
        self.n_threads = n_threads
        self.backend = backend


@export_class
class GMeans(SplittingModel):
    """k-means that splits a cluster only if it fails the Anderson-Darling test of normality.

    A split must also meet the conditions of `XMeans`, so a skewed cluster stays whole.

    Parameters
    ----------
    min_clusters : int, default=1
    max_clusters : int, default=100
    alpha : float, default=1e-4
        The significance level of the test, from 1e-20 to 0.1. It bounds the probability of
        splitting a Gaussian of 30 rows or more.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the centers if there are fewer groups than `min_clusters`. It has no other effect.
    n_threads : int or None, default=None
    backend : {"rust", "reference"}, default="rust"

    Attributes
    ----------
    n_clusters_ : int
    cluster_centers_ : ndarray of shape (n_clusters_, n_features)
    labels_ : ndarray of shape (n_samples,)
    inertia_ : float

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> X, _ = make_blobs(600, centers=[[0, 0], [9, 0], [0, 9], [9, 9]], random_state=0)
    >>> GMeans(random_state=0).fit(X).n_clusters_
    4
    """

    def __init__(
        self,
        *,
        min_clusters: int = 1,
        max_clusters: int = 100,
        alpha: float = 1e-4,
        random_state: Any = None,
        n_threads: int | None = None,
        backend: str = "rust",
    ) -> None:
        self.min_clusters = min_clusters
        self.max_clusters = max_clusters
        self.alpha = alpha
        self.random_state = random_state
        self.n_threads = n_threads
        self.backend = backend

    def _validate_alpha(self) -> float:
        return validate_number("alpha", self.alpha, 1e-20, 0.1)
