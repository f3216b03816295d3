"""The KModes estimator."""

from typing import Any

from numpy.typing import ArrayLike, NDArray

from pykmeans.algorithms.draws import is_array_init
from pykmeans.arrays.checks import require_in_range
from pykmeans.arrays.frames import is_frame
from pykmeans.arrays.types import DenseRows, Weights
from pykmeans.arrays.variances import compute_column_variances
from pykmeans.backends.jobs import Variant, VariantState
from pykmeans.backends.protocol import LocalBackend
from pykmeans.estimators.base import Solution
from pykmeans.estimators.variant import VariantModel
from pykmeans.public_names import export_class
from pykmeans.validation.categories import (
    MixedColumns,
    convert_frame_to_array,
    convert_to_columns,
    list_categories,
)
from pykmeans.validation.category_encoder import Categories, CategoryEncoder, find_categories
from pykmeans.validation.feature_names import check_feature_names, read_feature_names
from pykmeans.validation.inputs import AcceptedInput, ValidatedInput
from pykmeans.validation.parameters import validate_number, validate_string_option

CATEGORICAL_INPUT = AcceptedInput("categorical", checks_weight_range=True)


@export_class
class KModes(VariantModel):
    """Clustering of categories (k-modes), or of categories and numbers (k-prototypes), with the
    result of exact arithmetic.

    The distance is the squared Euclidean distance in the numeric columns, plus `gamma` for each
    category that differs. A category that was not in the training data differs from every center.
    Timestamps and durations are numeric columns, in days.

    Parameters
    ----------
    n_clusters : int, default=8
    categorical : "auto", "all", or a list of column indices or names, default="auto"
        "auto" selects the columns of booleans, of a categorical type, or of text that does not
        spell amounts. If X holds only integers, it selects those with at most 20 distinct values.
    gamma : float or None, default=None
        None means the mean variance of the numeric columns, or 1 without any.
    init : "k-means++", "random", "first" or a table, default="k-means++"
        "k-means++" draws by this distance. A table holds values as X does.
    n_init : int or "auto", default="auto"
        "auto" is 10 for the random seedings, because categorical data has many local optima.
    max_iter : int, default=300
    random_state : int, RandomState, Generator or None, default=None
    n_threads : int or None, default=None
    backend : {"rust", "reference"}, default="rust"

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        Means, and the categories of highest weight; the first in sorted order wins a tie.
    categories_ : list
        For each column the sorted categories that occur in a center, or None if it is numeric.
        The model keeps no other value of X.
    gamma_ : float
    labels_ : ndarray of shape (n_samples,)
    inertia_ : float
        The weighted sum of distances to the centers, rounded once.
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> X = [["red", 1.0], ["red", 2.0], ["blue", 3.0], ["blue", 20.0], ["blue", 22.0]]
    >>> model = KModes(2, init=X[::4]).fit(X)
    >>> model.cluster_centers_.tolist()
    [['red', 2.0], ['blue', 21.0]]
    >>> model.predict([["green", 19.0]]).tolist()
    [1]
    """

    categories_: Categories
    _encoded_centers: VariantState
    _seeds_by_objective_distance = True

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        categorical: Any = "auto",
        gamma: float | None = None,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        random_state: Any = None,
        n_threads: int | None = None,
        backend: str = "rust",
    ) -> None:
        self.n_clusters = n_clusters
        self.categorical = categorical
        self.gamma = gamma
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_threads = n_threads
        self.backend = backend

    @property
    def cluster_centers_(self) -> NDArray[Any]:  # type: ignore[override]
        """Each cluster's modes as the original category values, and its numeric columns' means."""
        return self._get_encoder().decode_centers(self._encoded_centers)

    def __getstate__(self) -> dict[str, Any]:
        """The attributes to pickle. A slice of a frame may hold the categories of all its rows."""
        state: dict[str, Any] = super().__getstate__()
        return state | {"init": convert_frame_to_array(self.init)} if is_frame(self.init) else state

    def _get_encoder(self) -> CategoryEncoder:
        """The encoder whose codes the fitted centers have."""
        # A model from version 0.1.0 has no kinds, and "objects" accepts any.
        kinds: Any = getattr(self, "_column_kinds", ["objects"] * len(self.categories_))
        return CategoryEncoder(self.categories_, kinds)

    def _get_accepted_input(self) -> AcceptedInput:
        return CATEGORICAL_INPUT

    def _solve(self, backend: LocalBackend, data: ValidatedInput[MixedColumns]) -> Solution:
        """Encode the categories as integers, run k-modes, and return the fitted attributes."""
        table, weights = data.rows, data.weights
        encoder = CategoryEncoder(find_categories(self.categorical, table), table.kinds)
        rows, numeric_count = encoder.encode_rows(table), encoder.categories.count(None)
        if numeric_count:
            names = encoder.reorder_names(table)
            require_in_range(rows[:, :numeric_count], column_names=names)
        gamma = 1.0
        if self.gamma is not None:
            gamma = validate_number("gamma", self.gamma, 0, 1e200, exclude_minimum=True)
        elif numeric_count:
            gamma = float(compute_column_variances(rows[:, :numeric_count], weights).mean()) or 1.0

        init, n_init = self.init, self.n_init
        if is_array_init(init):
            init_columns = convert_to_columns(init, "init")
            if data.feature_names is not None and init_columns.names:
                check_feature_names(read_feature_names(init), data.feature_names, "KModes")
            init = encoder.encode_rows(init_columns, "init", rejects_unknown=True)
        elif validate_string_option("init", init, ("k-means++", "random", "first")) != "first":
            n_init = 10 if n_init == "auto" else n_init
        variant = Variant("modes", (numeric_count, gamma))
        solution = self._minimize_variant(backend, rows, weights, variant, init, n_init)

        # Any other category differs from every center, so the model need not reveal it.
        centers = solution.attributes["_encoded_centers"]
        center_encoder = encoder.restrict_to_centers(centers)
        attributes = {
            "_encoded_centers": encoder.recode_centers(centers, center_encoder),
            "_column_kinds": table.kinds,
            "categories_": center_encoder.categories,
            "gamma_": gamma,
        }
        return Solution(solution.attributes | attributes, solution.warnings)

    def _unpack_state(self, state: VariantState, rows: DenseRows) -> dict[str, Any]:
        """A dictionary with `state` as `_encoded_centers`: centers with categories as codes."""
        return {"_encoded_centers": state}

    def _pack_state(self) -> VariantState:
        """The array of fitted centers, with their categories as integer codes."""
        require_in_range(self._encoded_centers, name="cluster_centers_", is_training=False)
        return self._encoded_centers

    def _validate_new_rows(
        self, backend: LocalBackend, X: Any, sample_weight: ArrayLike | None
    ) -> tuple[DenseRows, Weights]:
        """The rows of `X` with their categories encoded as in the fit, and their weights."""
        table: Any
        table, weights = super()._validate_new_rows(backend, X, sample_weight)
        rows = (encoder := self._get_encoder()).encode_rows(table)
        require_in_range(rows, is_training=False, column_names=encoder.reorder_names(table))
        return rows, weights

    def _encode_with_centers(self, X: Any) -> tuple[DenseRows, VariantState]:
        """The encoded rows of `X` and the centers, with a separate code for each category of `X`.

        A mode that `X` lacks gets a code above those.
        """
        table: Any
        table, _ = super()._validate_new_rows(self._select_backend(), X, None)
        fitted_encoder = self._get_encoder()
        pairs = zip(table.columns, self.categories_, strict=True)
        categories = [modes and list_categories(column) for column, modes in pairs]
        encoder = fitted_encoder._replace(categories=categories)
        rows = encoder.encode_rows(table)
        return rows, fitted_encoder.recode_centers(self._encoded_centers, encoder)
