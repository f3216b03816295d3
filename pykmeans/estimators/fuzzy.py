"""The FuzzyCMeans estimator."""

from typing import Any

from pykmeans.arrays.types import DenseRows, Weights
from pykmeans.backends.jobs import Variant
from pykmeans.estimators.soft_variant import SoftVariantModel
from pykmeans.estimators.variant import validate_number_or_auto
from pykmeans.public_names import export_class


@export_class
class FuzzyCMeans(SoftVariantModel):
    """Fuzzy c-means: each row has a membership u of every cluster; see `predict_proba`.

    Parameters
    ----------
    n_clusters : int, default=8
    m : float or "auto", default="auto"
        The fuzziness, above 1 and at most 20. Near 1 the result is that of k-means. "auto" is the
        first of 2, 1.5, 1.25, … at which no centers merge.
    init : str, array or callable, default="k-means++"
        As in `KMeans`. A seeding is followed by one step of k-means.
    n_init : int or "auto", default="auto"
        The number of runs. With "k-means++", "auto" is one run from the best of 10 seedings.
    max_iter : int, default=300
    tol : float, default=1e-6
        A run stops when a step changes the objective by less than this fraction.
    random_state : int, RandomState, Generator or None, default=None
    n_threads : int or None, default=None
    backend : {"rust", "reference"}, default="rust"

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_samples,)
        The nearest center, which has the greatest membership.
    m_ : float
        The fuzziness of the fit.
    inertia_ : float
        The weighted sum of u^m × squared distance, over rows and clusters.
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> model = FuzzyCMeans(2, init=[[0], [10]]).fit([[0], [0], [10], [10]])
    >>> model.predict_proba([[0], [5], [7.5]]).round(3).tolist()
    [[1.0, 0.0], [0.5, 0.5], [0.1, 0.9]]
    """

    _exponent_name = "m"

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        m: float | str = "auto",
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-6,
        random_state: Any = None,
        n_threads: int | None = None,
        backend: str = "rust",
    ) -> None:
        self.n_clusters = n_clusters
        self.m = m
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_threads = n_threads
        self.backend = backend

    def _create_variant(self, rows: DenseRows, weights: Weights, k: int) -> Variant:
        """The fuzzy c-means objective, with the validated exponent `m`, which is 2 for "auto"."""
        m = validate_number_or_auto("m", self.m, 1, 20, exclude_minimum=True)
        return Variant("fuzzy", (m or 2.0,))
