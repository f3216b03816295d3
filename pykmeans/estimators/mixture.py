"""The GaussianMixture estimator."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from pykmeans.algorithms.draws import MAX_STARTS
from pykmeans.algorithms.generators import resolve_generator
from pykmeans.algorithms.mixture_starts import INIT_METHODS, MixtureSeeder, get_final_cost
from pykmeans.algorithms.mixture_state import COVARIANCE_TYPES, pack_mixture, unpack_mixture
from pykmeans.arrays.types import DenseRows, FloatArray, Labels
from pykmeans.backends.jobs import Variant, VariantResult, VariantState
from pykmeans.backends.protocol import LocalBackend
from pykmeans.estimators.base import Solution
from pykmeans.estimators.mixture_density import DERIVED_ATTRIBUTES, MixtureDensity
from pykmeans.estimators.mixture_parameters import (
    convert_to_covariances,
    validate_initial_weights,
    validate_means,
)
from pykmeans.estimators.twins import create_twin, set_mixture_components
from pykmeans.public_names import export_class
from pykmeans.validation.inputs import ValidatedInput
from pykmeans.validation.parameters import (
    validate_count,
    validate_flag,
    validate_non_negative,
    validate_string_option,
    validate_verbose,
)


@export_class
class GaussianMixture(MixtureDensity):
    """A mixture of Gaussians, fitted by EM from a k-means result. It takes scikit-learn's
    parameters and has its attributes, always in float64, and `fit` takes weights too.

    Parameters
    ----------
    n_components : int, default=1
    covariance_type : {"full", "tied", "diag", "spherical"}, default="full"
    tol : float, default=1e-3
        A run stops when a step changes the mean log-likelihood by less than this.
    reg_covar : float, default=1e-6
        Added to every variance, so that a component of identical rows is not singular.
    max_iter : int, default=100
    n_init : int, default=1
        The number of runs; the greatest `lower_bound_` wins. Above 1, up to three more runs start
        from k-means on rescaled columns, so that a column of high variance hides no clusters.
    init_params : {"kmeans", "k-means++", "random", "random_from_data"}, default="kmeans"
        The initial components: k-means clusters, k-means++ seeds, a random partition that k-means
        refines, or random rows.
    weights_init, means_init, precisions_init : array or None, default=None
        Each replaces that part of the start.
    warm_start : bool, default=False
        Whether a fit starts from the result of the previous fit.
    verbose : int, default=0
        If positive, print the log-likelihood at every `verbose_interval`-th step after each run.
    verbose_interval : int, default=10
    random_state : int, RandomState, Generator or None, default=None
    n_threads : int or None, default=None
    backend : {"rust", "reference"}, default="rust"

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
    means_ : ndarray of shape (n_components, n_features)
    covariances_, precisions_, precisions_cholesky_ : ndarray
        Of shape (k, d, d), (d, d), (k, d) or (k,), by `covariance_type`. To define a model without
        a fit, assign `weights_`, `means_` and any of these three. The last one assigned is used.
    lower_bounds_ : list of float
        The mean log-likelihood before each step. `lower_bound_` is the last.
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> X = [[-1], [1], [96], [100], [100], [104]]
    >>> model = GaussianMixture(2, random_state=1).fit(X)
    >>> model.means_.round(3).tolist(), model.covariances_.ravel().round(3).tolist()
    ([[100.0], [0.0]], [8.0, 1.0])
    """

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float = 1e-6,
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: ArrayLike | None = None,
        means_init: ArrayLike | None = None,
        precisions_init: ArrayLike | None = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        random_state: Any = None,
        n_threads: int | None = None,
        backend: str = "rust",
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.random_state = random_state
        self.n_threads = n_threads
        self.backend = backend

    def fit(self, X: Any, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the mixture to the rows of X. If this fails, the model is unchanged."""
        self._fit(X, sample_weight)
        return self

    def fit_predict(
        self, X: Any, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Labels:
        """Fit, and return each row's most probable component."""
        labels: Labels = self._fit(X, sample_weight).labels
        return labels

    def to_sklearn(self) -> Any:
        """A fitted `sklearn.mixture.GaussianMixture` with copies of this model's components."""
        d, covariance_type = self._get_feature_count(), self._get_variant().name
        names = "converged_", "n_iter_", "lower_bound_", "lower_bounds_"
        twin = create_twin(self, GaussianMixture, *names)
        components = unpack_mixture(covariance_type, self._pack_state(), d)
        set_mixture_components(twin, covariance_type, *components)
        return twin

    def _solve(self, backend: LocalBackend, data: ValidatedInput[DenseRows]) -> Solution:
        """Run expectation-maximization from each start; return the best run's fitted attributes."""
        k = validate_count("n_components", self.n_components)
        covariance_type = validate_string_option(
            "covariance_type", self.covariance_type, COVARIANCE_TYPES
        )
        variant = Variant(covariance_type, (validate_non_negative("reg_covar", self.reg_covar),))
        tol = validate_non_negative("tol", self.tol)
        max_iter = validate_count("max_iter", self.max_iter, minimum=0)
        n_init = validate_count("n_init", self.n_init, maximum=MAX_STARTS)
        validate_string_option("init_params", self.init_params, INIT_METHODS)
        verbose = validate_verbose(self.verbose)
        interval = validate_count("verbose_interval", self.verbose_interval)
        rows, weights, d = data.rows, data.weights, data.feature_count
        if len(rows) < max(k, 2):
            raise ValueError(
                f"Expected n_samples >= n_components and n_samples >= 2, but got "
                f"n_components={k}, n_samples={len(rows)}."
            )

        def run_from_state(state: VariantState) -> VariantResult:
            run = backend.minimize_objective(rows, weights, variant, state, max_iter, tol)
            for step in range(0, run.n_iter if verbose else 0, interval):
                print(f"Iteration {step + 1}, mean log-likelihood {-run.history[step]}.")
            return run

        if validate_flag("warm_start", self.warm_start) and hasattr(self, "means_"):
            best = run_from_state(self._get_warm_state(covariance_type, k, d))
            # The first step is compared with the last of the previous fit, so max_iter=1 converges.
            previous_cost = -getattr(self, "lower_bound_", -np.inf)
            if best.n_iter == 1 and abs(best.history[0] - previous_cost) < tol:
                best = best._replace(converged=True)
        else:
            generator = resolve_generator(self.random_state)
            seeder = MixtureSeeder(backend, rows, weights, variant, k, generator)
            best = self._run_restarts(seeder, n_init, run_from_state)

        component_weights, means, covariances = unpack_mixture(covariance_type, best.state, d)
        attributes = dict.fromkeys(DERIVED_ATTRIBUTES) | {
            "_variant": variant,
            "weights_": component_weights,
            "means_": means,
            "covariances_": covariances,
            "lower_bounds_": [-cost for cost in best.history],
            "lower_bound_": -get_final_cost(best),
            "n_iter_": best.n_iter,
            "converged_": best.converged,
        }
        warnings = []
        if max_iter and not best.converged:
            message = (
                "Best performing initialization did not converge. Try different init parameters, "
                f"or increase max_iter, tol, or check for degenerate data. max_iter is {max_iter}."
            )
            warnings.append(ConvergenceWarning(message))
        return Solution(attributes, warnings, best.labels)

    def _get_warm_state(self, covariance_type: str, k: int, d: int) -> VariantState:
        """The current parameters, which must be k components of `covariance_type` in d columns."""
        previous_type, previous_shape = self._get_variant().name, np.shape(self.means_)
        if (previous_type, previous_shape) != (covariance_type, (k, d)):
            raise ValueError(
                "warm_start needs the covariance_type and the (n_components, n_features) of "
                f"the previous fit, {previous_type!r} and {previous_shape}, "
                f"but got {covariance_type!r} and {(k, d)}."
            )
        return self._pack_state()

    def _run_restarts(
        self,
        seeder: MixtureSeeder,
        n_init: int,
        run_from_state: Callable[[VariantState], VariantResult],
    ) -> VariantResult:
        """The best run from scikit-learn's `n_init` starts, or a far better one from rescaled rows.

        The `*_init` parameters replace their parts of each start.
        """
        covariance_type, d = seeder.variant.name, seeder.rows.shape[1]
        explicit_parts = self._validate_explicit_parts(covariance_type, seeder.k, d)
        if all(part is not None for part in explicit_parts):
            return run_from_state(pack_mixture(covariance_type, *explicit_parts))

        def run_with_explicit_parts(state: VariantState) -> VariantResult:
            pairs = zip(unpack_mixture(covariance_type, state, d), explicit_parts, strict=True)
            parts = [drawn if explicit is None else explicit for drawn, explicit in pairs]
            return run_from_state(pack_mixture(covariance_type, *parts))

        states = (seeder.draw_state(self.init_params) for _ in range(n_init))
        best = min(map(run_with_explicit_parts, states), key=get_final_cost)
        if n_init == 1 or self.means_init is not None:
            return best
        for state in seeder.draw_rescaled_states():
            # A covariance that becomes singular in an additional run does not fail the fit.
            with suppress(ValueError):
                if seeder.is_clearly_better(run := run_with_explicit_parts(state), best):
                    best = run
        return best

    def _validate_explicit_parts(
        self, covariance_type: str, k: int, d: int
    ) -> list[FloatArray | None]:
        """The weights, means and covariances from the `*_init` parameters, each None if unset."""
        weights = means = covariances = None
        if self.weights_init is not None:
            weights = validate_initial_weights(self.weights_init, k)
        if self.means_init is not None:
            means = validate_means("means_init", self.means_init, k, d)
        if self.precisions_init is not None:
            precisions = self.precisions_init
            covariances = convert_to_covariances(
                "precisions_init", precisions, covariance_type, k, d
            )
        return [weights, means, covariances]
