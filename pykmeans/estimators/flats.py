"""The KFlats estimator."""

import sys
from typing import Any

import numpy as np

# The extension calls this LAPACK, which must be loaded before its threads can be limited.
import scipy.linalg  # noqa: F401

from pykmeans.algorithms.draws import validate_start_count
from pykmeans.algorithms.flat_starts import FlatSeeder
from pykmeans.algorithms.generators import RandomGenerator
from pykmeans.arrays.types import Centers, DenseRows, FloatArray, Weights
from pykmeans.backends.jobs import Variant, VariantState
from pykmeans.backends.protocol import LocalBackend
from pykmeans.estimators.base import Solution
from pykmeans.estimators.variant import VariantModel
from pykmeans.public_names import export_class
from pykmeans.thread_limit import limit_blas_threads
from pykmeans.validation.inputs import ValidatedInput
from pykmeans.validation.parameters import validate_count

# Entries of a basis vector tie for its largest magnitude within this fraction.
SIGN_TOLERANCE = 1e-6


def normalize_signs(vectors: FloatArray) -> FloatArray:
    """`vectors`, each negated if its first entry of the largest magnitude is negative."""
    magnitudes = np.abs(vectors)
    is_largest = magnitudes >= (1 - SIGN_TOLERANCE) * magnitudes.max(axis=-1, keepdims=True)
    leading_entries = np.take_along_axis(vectors, is_largest.argmax(-1, keepdims=True), -1)
    # Adding zero turns -0.0 into 0.0.
    return np.where(leading_entries < 0, -vectors, vectors) + 0.0


@export_class
class KFlats(VariantModel):
    """Clustering around lines, planes or flats of higher dimension (Tseng's k q-flats).

    A row belongs to the nearest flat, and each flat is the total least squares fit of its rows.

    Parameters
    ----------
    n_clusters : int, default=8
    n_dims : int, default=1
        The dimension of each flat, below the number of columns: 1 for lines, 2 for planes, and 0
        for k-means.
    init : str, array or callable, default="k-means++"
        "k-means++" selects among flats that fit the neighborhoods of rows. Any other value gives
        centers as in `KMeans`, and the first flats fit the rows nearest to them.
    n_init : int or "auto", default="auto"
        The number of runs. With "k-means++", "auto" continues the best short run on a sample.
    max_iter : int, default=300
    tol : float, default=1e-6
        A run stops when a step lowers the objective by at most this fraction.
    random_state : int, RandomState, Generator or None, default=None
    n_threads : int or None, default=None
    backend : {"rust", "reference"}, default="rust"

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The mean of each cluster, which lies on its flat.
    components_ : ndarray of shape (n_clusters, n_dims, n_features)
        Each flat's orthonormal basis, by descending variance. A vector's largest entry is positive.
        If a cluster's rows span fewer than `n_dims` dimensions, the remaining vectors are zero.
    labels_ : ndarray of shape (n_samples,)
    inertia_ : float
        The weighted sum of squared distances to the nearest flats.
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> X = [[x, 0] for x in range(-9, 10, 2)] + [[0, y] for y in range(-9, 10, 2)]
    >>> model = KFlats(2, 1, random_state=0).fit(X)
    >>> sorted(model.components_.round(3).tolist())
    [[[0.0, 1.0]], [[1.0, 0.0]]]
    >>> sorted(model.transform([[30, 4]])[0].round(3).tolist())
    [4.0, 30.0]
    """

    components_: FloatArray

    def __init__(
        self,
        n_clusters: int = 8,
        n_dims: int = 1,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-6,
        random_state: Any = None,
        n_threads: int | None = None,
        backend: str = "rust",
    ) -> None:
        self.n_clusters = n_clusters
        self.n_dims = n_dims
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_threads = n_threads
        self.backend = backend

    def transform(self, X: Any) -> DenseRows:
        """The Euclidean distance from each row to each flat."""
        squared_distances = self._compute_scores(X)
        return np.sqrt(squared_distances, out=squared_distances)

    def _solve(self, backend: LocalBackend, data: ValidatedInput[Any]) -> Solution:
        # The last bits of LAPACK's results depend on the number of BLAS threads.
        with limit_blas_threads(1):
            return super()._solve(backend, data)

    def _create_variant(self, rows: DenseRows, weights: Weights, k: int) -> Variant:
        dimension = validate_count("n_dims", self.n_dims, minimum=0)
        if dimension >= rows.shape[1]:
            raise ValueError(
                f"n_dims={dimension} must be less than the number of columns, but X has "
                f"n_features={rows.shape[1]}. Such a flat would contain every row."
            )
        return Variant("flats", (dimension,))

    def _get_screening_size(self) -> int:
        """No limit if `n_dims` is positive, because `FlatSeeder` draws its own samples."""
        return sys.maxsize if self.n_dims else super()._get_screening_size()

    def _draw_initial_centers(
        self,
        backend: LocalBackend,
        rows: DenseRows,
        weights: Weights,
        variant: Variant,
        init: Any,
        n_init: int | str,
        generator: RandomGenerator,
    ) -> list[Centers]:
        """The initial flats of each run. A row is a center, followed by its basis vectors."""
        k, dimension = int(self.n_clusters), int(self.n_dims)
        if not (dimension and isinstance(init, str) and init == "k-means++"):
            starts = super()._draw_initial_centers(
                backend, rows, weights, variant, init, n_init, generator
            )
            return [np.pad(start, [(0, 0), (0, dimension * rows.shape[1])]) for start in starts]
        weights = np.ones(len(rows)) if weights is None else weights
        seeder = FlatSeeder(backend, rows, weights, k, dimension, generator)
        if run_count := validate_start_count(n_init):
            return [*seeder.draw_sample().draw_states(run_count)]
        return [seeder.search_state()]

    def _unpack_state(self, state: VariantState, rows: DenseRows) -> dict[str, Any]:
        """A dictionary of the `cluster_centers_` and the `components_` in `state`."""
        flats = state.reshape(len(state), -1, rows.shape[1])
        return {
            "cluster_centers_": flats[:, 0].copy(),
            "components_": normalize_signs(flats[:, 1:]),
        }

    def _pack_state(self) -> VariantState:
        """Each fitted center followed by its basis vectors, with a row per cluster."""
        flats = np.concatenate([self.cluster_centers_[:, None], self.components_], axis=1)
        return np.ascontiguousarray(flats.reshape(len(flats), -1), np.float64)
