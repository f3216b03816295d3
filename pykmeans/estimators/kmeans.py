"""The KMeans estimator."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

from numpy.typing import ArrayLike
from scipy.sparse import issparse

from pykmeans.algorithms.draws import draw_starts, is_array_init
from pykmeans.algorithms.kpod_starts import draw_kpod_starts
from pykmeans.arrays.checks import MissingValueError
from pykmeans.arrays.dask_collections import is_partitioned
from pykmeans.arrays.incomplete_rows import impute_rows
from pykmeans.arrays.types import Centers
from pykmeans.backends.factory import detach_labels, select_backend_for_input
from pykmeans.backends.jobs import FitJob
from pykmeans.backends.protocol import RowQuery, Solver
from pykmeans.estimators.base import Solution
from pykmeans.estimators.centroid import (
    diagnose_empty_clusters,
    get_fit_attributes,
)
from pykmeans.estimators.nearest_centers import NearestCentersModel
from pykmeans.estimators.observers import observe_steps
from pykmeans.estimators.twins import create_centroid_twin
from pykmeans.public_names import export_class
from pykmeans.validation.fixed_centers import validate_fixed_centers
from pykmeans.validation.inputs import (
    ANY_INPUT,
    DENSE_INPUT,
    INCOMPLETE_INPUT,
    AcceptedInput,
    ValidatedInput,
    require_enough_rows,
)
from pykmeans.validation.parameters import (
    validate_count,
    validate_flag,
    validate_non_negative,
    validate_optional_count,
    validate_string_option,
    validate_verbose,
    warn_at_call_site,
)

DENSE_ALGORITHMS = ("macqueen", "hartigan-wong", "hartigan-wong-best")
ALGORITHMS = ("lloyd", "elkan", *DENSE_ALGORITHMS)


@export_class
class KMeans(NearestCentersModel):
    """k-means clustering, with the result of exact arithmetic.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of centers, at most the number of rows.
    init : str, array or callable, default="k-means++"
        How a run starts: "k-means++", "k-means||", "maximin", "bradley-fayyad", "lbg", "random",
        "random-partition", "uniform" or "first"; from these centers; or from the result of
        ``init(X, n_clusters, random_state=...)``.
    fixed_centers : array of shape (f, n_features) or None, default=None
        The first f of the `n_clusters` centers. They take rows, never move, and may end with no
        rows. `init` seeds the others. The columns of a data frame are matched to X by name.
    n_init : int or "auto", default="auto"
        The number of runs; the lowest inertia wins. "auto" is 10 for "random",
        "random-partition", "uniform" and callables, and otherwise 1.
    max_iter : int or None, default=None
        The maximum number of steps in a run. None means no limit; every run terminates.
    tol : float, default=1e-4
        A run stops when the centers' summed squared shift is at most `tol` times the variance
        within clusters, averaged over the columns. With 0 it runs until no center moves.
    algorithm : {"lloyd", "macqueen", "hartigan-wong", "hartigan-wong-best"}, default="lloyd"
        "lloyd" assigns all rows, then updates all centers; "elkan" is a synonym. The others move
        one row at a time and ignore `tol`. Their step is a pass, or for "hartigan-wong-best" a
        move.
    missing : {"error", "keep"}, default="error"
        With "keep", NaN, a null or a masked cell is a missing value: it adds nothing to a
        distance, and a center is the mean of the observed cells (k-POD). It needs dense rows in
        this process, and Lloyd's algorithm.
    random_state : int, RandomState, Generator or None, default=None
        The source of every random draw. An integer selects the same seeds as in scikit-learn.
    verbose : int, default=0
        If positive, print each step's inertia. A long fit also gets a progress bar.
    copy_x : bool, default=True
        Has no effect: the input is never modified.
    n_threads : int or None, default=None
        None means ``OMP_NUM_THREADS`` if that is set, else all usable cores.
    backend : {"rust", "reference"}, default="rust"
        "reference" is pure Python: bit-identical, but much slower.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        float32 for float32 and float16 data, unless that would round `fixed_centers`, else float64.
    labels_ : ndarray of shape (n_samples,)
        Always equal to ``predict(X)``. A Dask array if X is a Dask array or frame.
    inertia_ : float
        The weighted sum of squared distances to the centers, rounded once.
    n_iter_ : int
        The number of steps in the best run.
    converged_ : bool
        False only if `max_iter` stopped that run.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only for data whose column names are all strings.

    Examples
    --------
    >>> model = KMeans(2, random_state=0).fit([[0, 0], [0, 2], [9, 0], [9, 4]])
    >>> model.cluster_centers_.tolist(), model.inertia_
    ([[9.0, 2.0], [0.0, 1.0]], 10.0)
    >>> model.predict([[1, 1], [8, 8]]).tolist()
    [1, 0]
    """

    _accepts_sparse = True
    # For subclasses and pickles without these parameters.
    missing = "error"
    fixed_centers: Any = None

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        fixed_centers: Any = None,
        n_init: int | str = "auto",
        max_iter: int | None = None,
        tol: float = 1e-4,
        algorithm: str = "lloyd",
        missing: str = "error",
        random_state: Any = None,
        verbose: int = 0,
        copy_x: bool = True,
        n_threads: int | None = None,
        backend: str = "rust",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.fixed_centers = fixed_centers
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.algorithm = algorithm
        self.missing = missing
        self.random_state = random_state
        self.verbose = verbose
        self.copy_x = copy_x
        self.n_threads = n_threads
        self.backend = backend

    @classmethod
    def from_centers(cls, centers: Any, **options: Any) -> Self:
        """A codebook: `predict` encodes, and indexing `cluster_centers_` decodes.

        It has no `labels_` or `inertia_` until `fit`, which starts from these centers.

        >>> codebook = KMeans.from_centers([[0.0], [10.0]])
        >>> codebook.cluster_centers_[codebook.predict([[9], [2]])].tolist()
        [[10.0], [0.0]]
        """
        return cls._create_from_centers(centers, options)

    def fit(self, X: Any, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows of X. If this fails, the model is unchanged."""
        if self._keeps_missing_values():
            require_local_dense_input(X)
        elif issparse(X) and self._get_accepted_input() is DENSE_INPUT:
            raise ValueError(f"Sparse X requires algorithm='lloyd', not {self.algorithm!r}.")
        try:
            return super().fit(X, y, sample_weight)
        except MissingValueError as error:
            raise self._suggest_missing_option(error) from None

    def to_sklearn(self) -> Any:
        """A fitted `sklearn.cluster.KMeans` with copies of this model's attributes."""
        if self._keeps_missing_values():
            raise ValueError(
                "missing='keep' has no scikit-learn equivalent. To export the centers for rows "
                "without NaN, call set_params(missing='error') first."
            )
        twin = create_centroid_twin(self, KMeans)
        if self.fixed_centers is not None and is_array_init(self.init):
            # `init` lacks the fixed centers, so scikit-learn's `fit` would reject its shape.
            twin.init = twin.cluster_centers_.copy()
        return twin

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing == "keep"
        tags.input_tags.sparse = not tags.input_tags.allow_nan
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return detach_labels(super().__getstate__())

    def _get_accepted_input(self) -> AcceptedInput:
        """Sparse rows only for Lloyd's algorithm. The others read a sparse frame as dense rows."""
        algorithm = validate_string_option("algorithm", self.algorithm, ALGORITHMS)
        if not self._keeps_missing_values():
            return DENSE_INPUT if algorithm in DENSE_ALGORITHMS else ANY_INPUT
        if algorithm in DENSE_ALGORITHMS:
            raise ValueError(f"missing='keep' requires algorithm='lloyd', not {algorithm!r}.")
        return INCOMPLETE_INPUT

    def _keeps_missing_values(self) -> bool:
        """Validate the parameter `missing`, and return whether it is "keep"."""
        return validate_string_option("missing", self.missing, ("error", "keep")) == "keep"

    def _suggest_missing_option(self, error: MissingValueError) -> ValueError:
        """`error` with a sentence on the parameter `missing`, if this class has that parameter."""
        if "missing" not in self._get_param_names():
            return error
        return ValueError(f"{error} Or set missing='keep' to use the observed cells of dense rows.")

    def score(self, X: Any, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """Minus the weighted sum of squared distances to the nearest centers."""
        return self._dispatch_query(
            X,
            sample_weight,
            partial(super().score, X, y, sample_weight),
            lambda solver, data, centers: -solver.compute_inertia(data.rows, data.weights, centers),
        )

    def _query_rows(self, X: Any, query: RowQuery) -> Any:
        """Return the result of `query` on `X`. With missing="keep", it uses the observed cells."""
        return self._dispatch_query(
            X,
            None,
            partial(super()._query_rows, X, query),
            lambda solver, data, centers: query(solver, data.rows, centers),
        )

    def _dispatch_query[Result](
        self,
        X: Any,
        sample_weight: ArrayLike | None,
        query_complete_rows: Callable[[], Result],
        query_incomplete_rows: Callable[[Solver[Any], ValidatedInput[Any], Centers], Result],
    ) -> Result:
        """The result of `query_complete_rows`, or with missing="keep" of `query_incomplete_rows`.

        The latter gets a solver for the validated `X`, which may have NaN, that and the centers.
        """
        if not self._keeps_missing_values():
            try:
                return query_complete_rows()
            except MissingValueError as error:
                raise self._suggest_missing_option(error) from None
        require_local_dense_input(X)
        backend, accepted = self._select_backend(), INCOMPLETE_INPUT._replace(is_training=False)
        data, centers = self._validate_query(backend, X, sample_weight, accepted)
        solver = backend.get_kpod_backend() if data.has_nan else backend
        return query_incomplete_rows(solver, data, centers)

    def _select_backend(self, X: Any = None) -> Any:
        """The Dask backend if `X` is a Dask collection, else the one that `backend` names."""
        return select_backend_for_input(X, super()._select_backend(), self.algorithm)

    def _validate_job(self) -> FitJob:
        """Validate the parameters of a run, and return a job that still lacks its starts."""
        k = validate_count("n_clusters", self.n_clusters)
        max_iter = validate_optional_count("max_iter", self.max_iter)
        tol = validate_non_negative("tol", self.tol)
        validate_flag("copy_x", self.copy_x)
        if self.algorithm == "elkan" and k == 1:
            message = "algorithm='elkan' doesn't make sense for a single cluster; it means 'lloyd'."
            warn_at_call_site(RuntimeWarning(message))
        is_warm_start = self.algorithm == "macqueen" and not isinstance(self.init, str)
        return FitJob(
            k, [], max_iter, tol, None, "macqueen-warm-start" if is_warm_start else self.algorithm
        )

    def _solve(self, backend: Any, data: ValidatedInput[Any]) -> Solution:
        """Run `algorithm` from each of `n_init` starts; return the best run's fitted attributes."""
        k, _, max_iter, tol, _, algorithm = self._validate_job()
        verbose, rows, weights = validate_verbose(self.verbose), data.rows, data.weights
        require_enough_rows(rows, k)
        fixed = validate_fixed_centers(self.fixed_centers, data, k)
        if fixed is not None and self.algorithm in DENSE_ALGORITHMS:
            raise ValueError(f"fixed_centers requires algorithm='lloyd', not {self.algorithm!r}.")
        seeding = rows, weights, k, self.init, self.n_init, self.random_state
        if data.has_nan:
            solver = backend.get_kpod_backend()
            starts = draw_kpod_starts(backend, *seeding, fixed=fixed)
        else:
            solver, starts = backend, draw_starts(*seeding, fixed=fixed)
        with observe_steps("k-means", len(starts), max_iter, verbose) as observer:
            result = solver.fit(
                rows, weights, FitJob(k, starts, max_iter, tol, observer, algorithm)
            )
        if data.has_nan and result.empty_clusters:
            # Rows that differ only in which cells are missing count as duplicates.
            rows = impute_rows(rows, result.centers, result.labels)
        warnings = diagnose_empty_clusters(backend, rows, weights, k, result.empty_clusters)
        return Solution(get_fit_attributes(result) | {"_fixed_centers": fixed}, warnings)


def require_local_dense_input(X: Any) -> None:
    """Raise ValueError if `X` is sparse or a Dask collection, which missing="keep" cannot read."""
    if issparse(X):
        raise ValueError(
            "missing='keep' does not take sparse X, whose omitted cells are zeros. Pass a dense "
            "array with NaN in the missing cells."
        )
    if is_partitioned(X):
        raise ValueError("missing='keep' does not run on Dask input. Pass X.compute().")
