"""The SelfOrganizingMap estimator."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pykmeans.algorithms import som
from pykmeans.algorithms.draws import is_array_init
from pykmeans.algorithms.generators import resolve_generator
from pykmeans.algorithms.sampling import find_quantile_indices
from pykmeans.arrays.checks import require_in_range
from pykmeans.arrays.types import Centers, DenseRows, FloatArray, Weights, get_center_dtype
from pykmeans.arrays.weights import convert_to_weights
from pykmeans.backends.jobs import GridShape, MapJob
from pykmeans.backends.protocol import LocalBackend
from pykmeans.estimators.base import Solution
from pykmeans.estimators.centroid import get_fit_attributes
from pykmeans.estimators.nearest_centers import NearestCentersModel
from pykmeans.estimators.variant import validate_number_or_auto
from pykmeans.public_names import export_class
from pykmeans.validation.inputs import (
    IN_RANGE_INPUT,
    AcceptedInput,
    ValidatedInput,
    validate_initial_centers,
)
from pykmeans.validation.parameters import (
    raise_parameter_error,
    validate_count,
    validate_flag,
    validate_non_negative,
    validate_string_option,
)

MAX_SIDE, MAX_UNITS, MAX_RADIUS = 10_000, 1_000_000, 1e6
MAX_ORDERING_STEPS = 1_000_000
# The automatic first and last radius, as a fraction of the grid's longer side and of the spacing
# of the rows on the grid.
AUTO_RADIUS_FRACTION = 0.3


@export_class
class SelfOrganizingMap(NearestCentersModel):
    """Kohonen's batch map: k-means on a grid of units, in which neighbors have similar centers.

    The unit in row y and column x of the grid has the label ``y * shape[1] + x``. There may be more
    units than rows of X.

    Parameters
    ----------
    shape : pair of int, default=(10, 10)
        The height and the width of the grid. ``(1, k)`` is a chain.
    radius : float or "auto", default="auto"
        The standard deviation of the Gaussian neighborhood in the first step, in grid steps. "auto"
        is 0.3 times the longer side. At 0, the fit is Lloyd's algorithm.
    final_radius : float or "auto", default="auto"
        At most `radius`. A larger one gives a smoother map, and a smaller one a lower quantization
        error. "auto" is 0.3, times √(units / distinct rows) if there are more units.
    ordering_steps : int, default=16
        The number of steps in which the radius falls to `final_radius`. With 0, the fit
        only refines the map in `init`.
    transfer_rows : bool, default=True
        Whether each step at `final_radius` first moves rows to adjacent units by Hartigan's test,
        which fills empty units and lowers the quantization error. It has no effect at radius 0.
    init : {"pca", "random"} or array of shape (n_units, n_features), default="pca"
        A regular grid in the plane of the first two principal components, or random rows.
    max_iter : int, default=100
        The limit on all steps. The last one is always at `final_radius`.
    tol : float, default=1e-3
        The fit stops when a step at `final_radius` lowers the inertia by at most this fraction.
    random_state : int, RandomState, Generator or None, default=None
        Only for ``init="random"``.
    n_threads : int or None, default=None
    backend : {"rust", "reference"}, default="rust"

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_units, n_features)
    labels_ : ndarray of shape (n_samples,)
    shape_ : pair of int
    final_radius_ : float
    inertia_ : float
        The weighted sum of squared distances to the nearest centers.
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> X = [[20], [0], [11], [1], [21], [10]]
    >>> model = SelfOrganizingMap((1, 3)).fit(X)
    >>> model.predict_positions([[0], [10], [20]]).tolist()
    [[0, 0], [0, 1], [0, 2]]
    >>> model.compute_topographic_error(X)
    0.0
    """

    shape_: GridShape

    def __init__(
        self,
        shape: tuple[int, int] = (10, 10),
        *,
        radius: float | str = "auto",
        final_radius: float | str = "auto",
        ordering_steps: int = 16,
        transfer_rows: bool = True,
        init: Any = "pca",
        max_iter: int = 100,
        tol: float = 1e-3,
        random_state: Any = None,
        n_threads: int | None = None,
        backend: str = "rust",
    ) -> None:
        self.shape = shape
        self.radius = radius
        self.final_radius = final_radius
        self.ordering_steps = ordering_steps
        self.transfer_rows = transfer_rows
        self.init = init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_threads = n_threads
        self.backend = backend

    def predict_positions(self, X: Any) -> NDArray[np.int32]:
        """The grid row and column of each row's nearest unit, in an array of shape (n, 2)."""
        return np.column_stack(np.divmod(self.predict(X), self.shape_[1]))

    def compute_quantization_error(self, X: Any, sample_weight: ArrayLike | None = None) -> float:
        """The weighted mean of the Euclidean distance from each row to its nearest center."""
        return compute_row_average(self.find_nearest_centers(X)[0][:, 0], sample_weight)

    def compute_topographic_error(self, X: Any, sample_weight: ArrayLike | None = None) -> float:
        """The weighted fraction of rows whose two nearest units are not adjacent on the grid.

        Diagonal neighbors are adjacent.
        """
        units = self.find_nearest_centers(X, min(2, len(self._get_centers())))[1]
        grid_distances = np.ptp(np.divmod(units, self.shape_[1]), axis=2).max(axis=0)
        return compute_row_average(grid_distances > 1, sample_weight)

    def compute_u_matrix(self) -> FloatArray:
        """The mean distance from each unit's center to those of its up to 8 adjacent units.

        The result has the shape of the grid. High values are borders between clusters.
        """
        return som.compute_u_matrix(self._get_centers().reshape(*self.shape_, -1))

    def _get_accepted_input(self) -> AcceptedInput:
        return IN_RANGE_INPUT

    def _solve(self, backend: LocalBackend, data: ValidatedInput[Any]) -> Solution:
        job = self._create_job(backend, data.rows, data.weights)
        result = backend.fit_map(data.rows, data.weights, job)
        grid_attributes = {"shape_": job.shape, "final_radius_": job.final_radius}
        return Solution(get_fit_attributes(result) | grid_attributes)

    def _create_job(self, backend: LocalBackend, rows: DenseRows, weights: Weights) -> MapJob:
        """The validated parameters, with each "auto" resolved, and the initial centers."""
        shape = validate_grid_shape(self.shape)
        radius = validate_number_or_auto("radius", self.radius, 0, MAX_RADIUS)
        limit = MAX_RADIUS if radius is None else radius
        final_radius = validate_number_or_auto("final_radius", self.final_radius, 0, limit)
        if final_radius is None:
            # Without this, the units around an isolated row would all move onto that row.
            unit_count = math.prod(shape)
            spacing = math.sqrt(unit_count / backend.count_distinct_rows(rows, weights, unit_count))
            final_radius = min(AUTO_RADIUS_FRACTION * max(spacing, 1), limit)
        if radius is None:
            radius = max(AUTO_RADIUS_FRACTION * max(shape), final_radius)
        max_iter = validate_count("max_iter", self.max_iter)
        steps = validate_count("ordering_steps", self.ordering_steps, 0, MAX_ORDERING_STEPS)
        radii = som.list_ordering_radii(radius, final_radius, min(steps, max_iter - 1))
        tol = validate_non_negative("tol", self.tol)
        has_transfers = validate_flag("transfer_rows", self.transfer_rows) and final_radius > 0
        centers = self._create_initial_centers(rows, weights, shape)
        return MapJob(centers, shape, radii, final_radius, has_transfers, max_iter, tol)

    def _create_initial_centers(
        self, rows: DenseRows, weights: Weights, shape: GridShape
    ) -> Centers:
        """The centers that the parameter `init` selects."""
        generator = resolve_generator(self.random_state)
        if is_array_init(self.init):
            centers = validate_initial_centers(self.init, rows, math.prod(shape))
            require_in_range(centers, name="init", is_training=False)
            return centers
        masses = np.ones(len(rows)) if weights is None else weights
        if validate_string_option("init", self.init, ("pca", "random")) == "pca":
            return som.spread_on_principal_plane(rows, masses, shape)
        indices = find_quantile_indices(masses, generator.random(math.prod(shape)))
        return rows[indices].astype(get_center_dtype(rows))


def validate_grid_shape(shape: Any) -> GridShape:
    """The parameter `shape` as a height and a width. Raises ValueError if it is no such pair."""
    sides = shape.tolist() if isinstance(shape, np.ndarray) else shape
    if not isinstance(sides, tuple | list) or len(sides) != 2:
        raise_parameter_error("shape", shape, "a height and a width, such as (10, 10)")
    height, width = (validate_count(f"shape[{i}]", sides[i], maximum=MAX_SIDE) for i in range(2))
    if height * width > MAX_UNITS:
        raise_parameter_error("shape", shape, f"a grid of at most {MAX_UNITS:,} units")
    return height, width


def compute_row_average(values: NDArray[Any], sample_weight: ArrayLike | None) -> float:
    """The mean of `values`, which has an entry for each row, under the user's `sample_weight`."""
    weights = convert_to_weights(sample_weight, values)
    weights = None if weights is None else weights / weights.max()
    return float(np.average(values.astype(np.float64), weights=weights))
