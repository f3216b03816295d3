"""The KMedians estimator."""

from typing import Any

from pykmeans.arrays.types import DenseRows, Weights, get_center_dtype
from pykmeans.backends.jobs import Variant, VariantState
from pykmeans.estimators.variant import VariantModel
from pykmeans.public_names import export_class


@export_class
class KMedians(VariantModel):
    """Clustering by Manhattan distance, with the result of exact arithmetic.

    A center is the median of its rows in each column, so it is robust to outliers.

    Parameters
    ----------
    n_clusters : int, default=8
    init : str, array or callable, default="k-means++"
        As in `KMeans`, but "k-means++" draws by the Manhattan distance, because a squared distance
        would favor outliers.
    n_init : int or "auto", default="auto"
        The number of runs. With "k-means++", "auto" is one run from the best of 10 seedings.
    max_iter : int, default=300
        The maximum number of steps in a run. A run ends earlier if no center moves.
    random_state : int, RandomState, Generator or None, default=None
    n_threads : int or None, default=None
    backend : {"rust", "reference"}, default="rust"

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_samples,)
    inertia_ : float
        The weighted sum of Manhattan distances to the centers, rounded once.
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> model = KMedians(1).fit([[1], [2], [3], [4], [1000]])
    >>> model.cluster_centers_.tolist(), model.inertia_
    ([[3.0]], 1001.0)
    """

    _seeds_by_objective_distance = True

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        random_state: Any = None,
        n_threads: int | None = None,
        backend: str = "rust",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_threads = n_threads
        self.backend = backend

    def _create_variant(self, rows: DenseRows, weights: Weights, k: int) -> Variant:
        return Variant("medians")

    def _unpack_state(self, state: VariantState, rows: DenseRows) -> dict[str, Any]:
        """A dictionary with `state` as `cluster_centers_`, in the precision of `rows`."""
        return {"cluster_centers_": state.astype(get_center_dtype(rows))}
