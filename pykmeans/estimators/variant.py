"""The base classes of the estimators whose objective is a `Variant`."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pykmeans.algorithms.draws import draw_starts
from pykmeans.algorithms.generators import RandomGenerator, resolve_generator
from pykmeans.algorithms.plusplus import select_plusplus_seeds
from pykmeans.algorithms.restarts import minimize_with_restarts
from pykmeans.algorithms.sampling import draw_row_coreset
from pykmeans.arrays.checks import require_in_range
from pykmeans.arrays.types import Centers, DenseRows, FloatArray, Labels, Weights
from pykmeans.backends.jobs import (
    Evaluation,
    FitJob,
    KeyedSeeding,
    PlusPlusDraws,
    Start,
    Variant,
    VariantResult,
    VariantState,
    concatenate_centers,
)
from pykmeans.backends.protocol import LocalBackend
from pykmeans.estimators.base import BaseModel, Solution
from pykmeans.estimators.centroid import CentroidModel, diagnose_labels
from pykmeans.validation.inputs import AcceptedInput, ValidatedInput, require_enough_rows
from pykmeans.validation.parameters import (
    raise_parameter_error,
    validate_count,
    validate_non_negative,
    validate_number,
)

# How many k-means++ seedings the default start compares, and after how many steps of k-means.
SCREENED_SEEDING_COUNT, SCREENING_STEP_COUNT = 10, 10
# The size of the sample on which they are compared.
MIN_SCREENING_ROWS, SCREENING_ROWS_PER_CLUSTER = 4_000, 100


def validate_number_or_auto(
    name: str, value: object, minimum: float, maximum: float, *, exclude_minimum: bool = False
) -> float | None:
    """The parameter `name` as a number from `minimum` to `maximum`, or None if it is "auto"."""
    if not isinstance(value, str):
        return validate_number(name, value, minimum, maximum, exclude_minimum=exclude_minimum)
    if value != "auto":
        raise_parameter_error(name, value, "a number or 'auto'")
    return None


def is_default_start(init: Any, n_init: int | str) -> bool:
    """Whether `init` and `n_init` have their defaults, with which seedings are compared."""
    return isinstance(init, str) and (init, n_init) == ("k-means++", "auto")


class VariantSearch(NamedTuple):
    """The data, the starts and the stopping rule that all runs of one fit share."""

    backend: LocalBackend
    rows: DenseRows
    weights: Weights
    initial_centers: list[Centers]
    max_iter: int
    tol: float
    sample: tuple[DenseRows, Weights]
    """Rows and weights that represent the data in a choice between runs. They may be all."""


class ObjectiveModel(BaseModel):
    """Evaluates a fitted variant on new rows."""

    _variant: Variant

    def _get_max_power(self) -> float:
        """The highest exponent in the objective, which limits the range of valid values."""
        return 2

    def _get_accepted_input(self) -> AcceptedInput:
        """Dense rows and weights in a range where the objective's powers cannot overflow."""
        return AcceptedInput(max_power=self._get_max_power(), checks_weight_range=True)

    def _pack_state(self) -> VariantState:
        """The fitted parameters as the array that the backends take, with a row per cluster."""
        raise NotImplementedError

    def _get_variant(self) -> Variant:
        """The objective of the fitted model."""
        return self._variant

    def _get_feature_count(self) -> int:
        """The number of columns that the model takes. Raises NotFittedError before a fit."""
        self._require_fitted("_variant")
        return self.n_features_in_

    def _validate_new_rows(
        self, backend: LocalBackend, X: Any, sample_weight: ArrayLike | None
    ) -> tuple[DenseRows, Weights]:
        """The rows of `X` and their weights, validated against the fit."""
        feature_count = self._get_feature_count()
        accepted = self._get_accepted_input()._replace(is_training=False)
        data = self._validate_new_input(X, sample_weight, accepted, backend, feature_count)
        return data.rows, data.weights

    def _evaluate_objective(self, X: Any, sample_weight: ArrayLike | None = None) -> Evaluation:
        """The labels and the cost of `X` under the fitted parameters."""
        backend: LocalBackend = self._select_backend()
        rows, weights = self._validate_new_rows(backend, X, sample_weight)
        return backend.evaluate_objective(rows, weights, self._get_variant(), self._pack_state())

    def _assign_labels(self, X: Any) -> Labels:
        """The label of each row of `X` under the fitted parameters."""
        backend: LocalBackend = self._select_backend()
        rows, _ = self._validate_new_rows(backend, X, None)
        return backend.assign_by_objective(rows, self._get_variant(), self._pack_state())

    def _compute_scores(self, X: Any) -> FloatArray:
        """Each row's distance to each cluster or, in a soft variant, its membership of it."""
        backend: LocalBackend = self._select_backend()
        rows, _ = self._validate_new_rows(backend, X, None)
        return backend.compute_scores(rows, self._get_variant(), self._pack_state())


class VariantModel(ObjectiveModel, CentroidModel):
    """A clusterer that minimizes the objective from `_create_variant`, with restarts.

    If a cluster has more parameters than its center, a subclass also overrides
    `_create_initial_state`, `_unpack_state` and `_pack_state`.
    """

    n_clusters: int
    init: Any
    n_init: int | str
    max_iter: int
    random_state: Any
    # Whether "k-means++" draws by the objective's own distance, and not by the squared Euclidean.
    _seeds_by_objective_distance = False
    # Additional default runs from plain seedings, as screening by k-means may favor noise columns.
    _unscreened_run_count = 0

    def predict(self, X: Any) -> Labels:
        """The index of each row's nearest center; the lowest index wins a tie."""
        return self._assign_labels(X)

    def transform(self, X: Any) -> DenseRows:
        """The objective's distance from each row to each center."""
        return self._compute_scores(X)

    def score(self, X: Any, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """Minus the objective on these rows."""
        return -self._evaluate_objective(X, sample_weight).cost

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64"]
        return tags

    def _create_variant(self, rows: DenseRows, weights: Weights, k: int) -> Variant:
        """Validate the objective's parameters; return a `Variant` of its name and their values."""
        raise NotImplementedError

    def _create_initial_state(self, centers: Centers) -> VariantState:
        """The array of cluster parameters, a row per cluster, for a run starting at `centers`."""
        return centers.astype(np.float64)

    def _unpack_state(self, state: VariantState, rows: DenseRows) -> dict[str, Any]:
        """Convert `state`, the array of cluster parameters, to fitted attributes by name.

        `rows` give the precision of the centers.
        """
        return {"cluster_centers_": state}

    def _pack_state(self) -> VariantState:
        """The fitted centers as the contiguous float64 array that the backends take."""
        return np.ascontiguousarray(self.cluster_centers_, np.float64)

    def _solve(self, backend: LocalBackend, data: ValidatedInput[Any]) -> Solution:
        rows, weights = data.rows, data.weights
        variant = self._create_variant(rows, weights, validate_count("n_clusters", self.n_clusters))
        return self._minimize_variant(backend, rows, weights, variant, self.init, self.n_init)

    def _minimize_variant(
        self,
        backend: LocalBackend,
        rows: DenseRows,
        weights: Weights,
        variant: Variant,
        init: Any,
        n_init: int | str,
    ) -> Solution:
        """Minimize the objective `variant` `n_init` times; return the best run's attributes."""
        k = validate_count("n_clusters", self.n_clusters)
        max_iter = validate_count("max_iter", self.max_iter)
        tol = validate_non_negative("tol", getattr(self, "tol", 0.0))
        require_enough_rows(rows, k)
        generator, sample = resolve_generator(self.random_state), (rows, weights)
        if is_default_start(init, n_init):
            sample = draw_row_coreset(rows, weights, self._get_screening_size(), generator)
        initial_centers = self._draw_initial_centers(
            backend, *sample, variant, init, n_init, generator
        )
        variant, best = self._run_search(
            VariantSearch(backend, rows, weights, initial_centers, max_iter, tol, sample), variant
        )
        attributes = {
            "_variant": variant,
            **self._unpack_state(best.state, rows),
            "labels_": best.labels,
            "inertia_": best.cost,
            "n_iter_": best.n_iter,
            "converged_": best.converged,
        }
        return Solution(attributes, diagnose_labels(backend, rows, weights, k, best.labels))

    def _get_screening_size(self) -> int:
        """The number of rows in the sample on which seedings are compared."""
        return max(MIN_SCREENING_ROWS, SCREENING_ROWS_PER_CLUSTER * int(self.n_clusters))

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
        """The initial centers of each run.

        With the default `init` and `n_init` a run starts from the best of several seedings.
        """
        k = int(self.n_clusters)
        is_screened = is_default_start(init, n_init)
        start_count = SCREENED_SEEDING_COUNT if is_screened else n_init
        starts = draw_starts(rows, weights, k, init, start_count, generator)

        def compute_distances(sample: DenseRows, centers: Centers) -> FloatArray:
            return backend.compute_scores(sample, variant, self._create_initial_state(centers))

        def convert_start_to_centers(start: Start) -> Centers:
            if isinstance(start, PlusPlusDraws) and self._seeds_by_objective_distance:
                start = select_plusplus_seeds(rows, weights, start, compute_distances)
            elif isinstance(start, PlusPlusDraws | KeyedSeeding):
                start = backend.fit(rows, weights, FitJob(k, [start], max_iter=1)).centers
            centers = concatenate_centers(start)
            require_in_range(centers, self._get_max_power(), "init", is_training=False)
            return centers

        def compute_cost_after_step(centers: Centers) -> float:
            state = self._create_initial_state(centers)
            return backend.minimize_objective(rows, weights, variant, state, 1, 0.0).cost

        if not is_screened:
            return [convert_start_to_centers(start) for start in starts]
        if self._seeds_by_objective_distance:
            return [min(map(convert_start_to_centers, starts), key=compute_cost_after_step)]
        unscreened = map(convert_start_to_centers, starts[: self._unscreened_run_count])
        screened = backend.fit(rows, weights, FitJob(k, starts, SCREENING_STEP_COUNT)).centers
        return [*unscreened, screened]

    def _minimize_from_centers(self, search: VariantSearch, variant: Variant) -> VariantResult:
        """Minimize `variant` from each of `search.initial_centers`; return the best run."""
        backend, rows, weights, initial_centers, max_iter, tol, _ = search
        states = map(self._create_initial_state, initial_centers)
        return minimize_with_restarts(backend, rows, weights, variant, states, max_iter, tol)

    def _run_search(self, search: VariantSearch, variant: Variant) -> tuple[Variant, VariantResult]:
        """The fitted objective and its best run. It is `variant`, unless a parameter is "auto"."""
        return variant, self._minimize_from_centers(search, variant)
