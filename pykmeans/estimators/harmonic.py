"""The KHarmonicMeans estimator."""

from typing import Any

from pykmeans.arrays.types import DenseRows, Weights
from pykmeans.backends.jobs import Variant
from pykmeans.estimators.soft_variant import SoftVariantModel
from pykmeans.estimators.variant import validate_number_or_auto
from pykmeans.public_names import export_class


@export_class
class KHarmonicMeans(SoftVariantModel):
    """k-harmonic means: less sensitive to the start, as rows far from all centers weigh most.

    Parameters
    ----------
    n_clusters : int, default=8
    p : float or "auto", default="auto"
        The exponent of the distances, from 2 to 10. "auto" is 3.5, unless centers merge at it, as
        they do in many columns. The fit is then that of `FuzzyCMeans` with an m below 2, which
        replaces the harmonic mean by a power mean that is closer to the minimum.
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
    p_, m_ : float
        The exponent of the distances, and the fuzziness, which is 2 for the harmonic mean.
    inertia_ : float
        The weighted sum over the rows of the harmonic mean of distance^p to the centers. If `m_`
        is below 2, it is the objective of `FuzzyCMeans`.
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> X = [[0], [1], [10], [11], [20], [21]]
    >>> model = KHarmonicMeans(3, init=[[0], [1], [2]]).fit(X)
    >>> model.cluster_centers_.round(1).ravel().tolist()
    [0.5, 10.5, 20.5]
    """

    _exponent_name = "p"

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        p: float | str = "auto",
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-6,
        random_state: Any = None,
        n_threads: int | None = None,
        backend: str = "rust",
    ) -> None:
        self.n_clusters = n_clusters
        self.p = p
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_threads = n_threads
        self.backend = backend

    @property
    def p_(self) -> float:
        """The exponent of the distances in the fitted objective."""
        return self._variant.parameters[0] if self._variant.name == "harmonic" else 2.0

    def _get_max_power(self) -> float:
        """The validated exponent `p` of the distances, which is 3.5 for "auto"."""
        return validate_number_or_auto("p", self.p, 2, 10) or 3.5

    def _create_variant(self, rows: DenseRows, weights: Weights, k: int) -> Variant:
        """The k-harmonic means objective, with the validated distance exponent `p`."""
        return Variant("harmonic", (self._get_max_power(),))
