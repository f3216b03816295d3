"""The MiniBatchKMeans estimator."""

import math
from contextlib import ExitStack
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from pykmeans.algorithms.draws import draw_starts, is_array_init
from pykmeans.algorithms.generators import (
    RandomGenerator,
    get_generator_state,
    resolve_generator,
    set_generator_state,
)
from pykmeans.algorithms.minibatch import (
    EarlyStopping,
    MiniBatchDriver,
    MiniBatchState,
    create_batch_sampler,
    draw_distinct_indices,
    has_rare_costly_rows,
)
from pykmeans.arrays.checks import is_finite, require_finite
from pykmeans.arrays.convert import convert_to_dense
from pykmeans.arrays.types import Indices, LocalRows
from pykmeans.backends.jobs import FitJob
from pykmeans.backends.protocol import LocalBackend
from pykmeans.estimators.base import Solution
from pykmeans.estimators.centroid import compute_total_weight, diagnose_labels
from pykmeans.estimators.nearest_centers import NearestCentersModel
from pykmeans.estimators.twins import create_centroid_twin, set_minibatch_state
from pykmeans.public_names import export_class
from pykmeans.validation.inputs import ValidatedInput, require_enough_rows
from pykmeans.validation.parameters import (
    validate_count,
    validate_flag,
    validate_non_negative,
    validate_optional_count,
    validate_verbose,
    warn_at_call_site,
)


class RunOptions(NamedTuple):
    """The validated parameters of one run."""

    k: int
    batch_size: int
    init_size: int
    max_passes: int
    max_stalled_steps: int | None
    tol: float
    reassignment_ratio: float
    verbose: bool


@export_class
class MiniBatchKMeans(NearestCentersModel):
    """k-means from small random batches. Each center is the mean of the rows assigned to it.

    Parameters
    ----------
    max_iter : int, default=100
        The limit on the rows drawn, as a multiple of the number of rows in X.
    batch_size : int, default=1024
        The number of rows in a step of `fit`. They are drawn by weight, with replacement.
    compute_labels : bool, default=True
        Whether to label all rows at the end. Without it `inertia_` is an estimate, and rare rows
        that the seeding missed go undetected.
    tol : float, default=0.0
        If positive, stop when the centers' summed squared shift is at most `tol` times the
        batch's variance within clusters.
    max_no_improvement : int or None, default=10
        Stop after this many steps without a new minimum of the smoothed cost.
    init_size : int or None, default=None
        The sample size for the seeding. None means 3 × max(`batch_size`, `n_clusters`), and a
        second run that is seeded from all rows if rare rows hold much of the first run's inertia.
        In `partial_fit`, None means the whole first batch.
    n_init : int or "auto", default="auto"
        The number of seedings, compared after one Lloyd step. "auto" is 3 where `KMeans` has 10.
    reassignment_ratio : float, default=0.01
        A cluster with less than this fraction of the highest weight is reseeded to split a
        high-weight one, unless removing it adds more than the mean inertia of a cluster. Small
        distant clusters are therefore kept. 0 also turns off merging in `partial_fit`.
    n_clusters, init, verbose, random_state, n_threads, backend
        As in `KMeans`.

    Attributes
    ----------
    n_steps_ : int
        The number of batches processed.
    n_iter_ : int
        The number of rows that `fit` drew, divided by the number in X and rounded up.
    cluster_centers_, labels_, inertia_, n_features_in_, feature_names_in_
        As in `KMeans`. After `partial_fit`, labels and inertia are those of its batch.

    Examples
    --------
    >>> model = MiniBatchKMeans(2, init=[[0], [9]]).partial_fit([[1], [8]]).partial_fit([[2]])
    >>> model.cluster_centers_.tolist()
    [[1.5], [8.0]]
    """

    _accepts_sparse = True
    _state: MiniBatchState
    # The name of the backend whose running sums `_state` holds.
    _state_backend: str
    _generator: RandomGenerator

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        max_iter: int = 100,
        batch_size: int = 1024,
        verbose: int = 0,
        compute_labels: bool = True,
        random_state: Any = None,
        tol: float = 0.0,
        max_no_improvement: int | None = 10,
        init_size: int | None = None,
        n_init: int | str = "auto",
        reassignment_ratio: float = 0.01,
        n_threads: int | None = None,
        backend: str = "rust",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.verbose = verbose
        self.compute_labels = compute_labels
        self.random_state = random_state
        self.tol = tol
        self.max_no_improvement = max_no_improvement
        self.init_size = init_size
        self.n_init = n_init
        self.reassignment_ratio = reassignment_ratio
        self.n_threads = n_threads
        self.backend = backend

    def partial_fit(self, X: Any, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Take one step with all of X as the batch. The first call seeds, and needs k rows.

        The batches may arrive in any order: if one fits the centers much worse than the earlier
        ones did, clusters merge to free centers for it. If this fails, the model is unchanged.
        """
        if not hasattr(self, "cluster_centers_"):
            self._fit(X, sample_weight, self._solve_first_batch)
            return self
        # The generator may be the caller's own, so a copy cannot replace it. Its state is restored.
        with ExitStack() as rollback:
            self._fit(X, sample_weight, partial(self._solve_next_batch, rollback), is_update=True)
            rollback.pop_all()
        return self

    def to_sklearn(self) -> Any:
        """A fitted `sklearn.cluster.MiniBatchKMeans`, whose `partial_fit` continues this fit."""
        twin = create_centroid_twin(self, MiniBatchKMeans, "n_steps_")
        if hasattr(self, "_state"):
            set_minibatch_state(twin, self._state)
        return twin

    def _validate_options(self) -> RunOptions:
        """Validate all parameters but those of the seeding, and fill in the default `init_size`."""
        validate_flag("compute_labels", self.compute_labels)
        k = validate_count("n_clusters", self.n_clusters)
        batch_size = validate_count("batch_size", self.batch_size)
        return RunOptions(
            k,
            batch_size,
            validate_optional_count("init_size", self.init_size) or 3 * max(batch_size, k),
            validate_count("max_iter", self.max_iter),
            validate_optional_count("max_no_improvement", self.max_no_improvement, minimum=0),
            validate_non_negative("tol", self.tol),
            validate_non_negative("reassignment_ratio", self.reassignment_ratio),
            validate_verbose(self.verbose),
        )

    def _solve(self, backend: LocalBackend, data: ValidatedInput[LocalRows]) -> Solution:
        """Make one run, and a second if rare rows matter; return the better one's attributes."""
        options, rows = self._validate_options(), data.rows
        generator = resolve_generator(self.random_state, is_temporary=False)
        attributes, min_batch_cost = self._run_steps(backend, data, options, generator)
        if not self.compute_labels:
            return Solution(attributes)
        mean_cost = attributes["inertia_"] / compute_total_weight(data)
        if (
            self.init_size is None
            and options.init_size < len(rows)
            and not is_array_init(self.init)
            and has_rare_costly_rows(mean_cost, min_batch_cost, options.batch_size)
        ):
            # Rare rows need a seeding that sees them, and clusters of low weight.
            options = options._replace(init_size=len(rows), reassignment_ratio=0.0)
            second_attributes, _ = self._run_steps(backend, data, options, generator)
            attributes = min(attributes, second_attributes, key=itemgetter("inertia_"))
        warnings = diagnose_labels(backend, rows, data.weights, options.k, attributes["labels_"])
        return Solution(attributes, warnings)

    def _run_steps(
        self,
        backend: LocalBackend,
        data: ValidatedInput[LocalRows],
        options: RunOptions,
        generator: RandomGenerator,
    ) -> tuple[dict[str, Any], float]:
        """Seed the centers, and step on random batches until `max_iter` or an early stop.

        Returns the fitted attributes, and the lowest mean cost of a batch.
        """
        driver = self._seed_driver(backend, data, options, generator)
        tol, verbose = options.tol, options.verbose
        rows, weights, n = data.rows, data.weights, len(data.rows)
        batch_size = min(options.batch_size, n)
        sample_batch = create_batch_sampler(n, weights, generator)
        stopping = EarlyStopping(min(1, 2 * batch_size / (n + 1)), options.max_stalled_steps)
        max_steps, min_batch_cost = options.max_passes * n // batch_size, math.inf
        for step in range(1, max_steps + 1):
            previous_centers = driver.updater.get_centers() if tol and step > 1 else None
            cost = driver.run_step(rows, sample_batch(batch_size), None)
            min_batch_cost = min(min_batch_cost, cost)
            stopping.record_cost(step, cost)
            stop_reason = "lack of improvement in inertia" if stopping.has_stalled() else None
            if previous_centers is not None:
                centers = driver.updater.get_centers()
                center_indices = np.arange(len(centers), dtype=np.int32)
                shift = backend.compute_inertia(centers, None, previous_centers, center_indices)
                if shift <= tol * cost / data.feature_count:
                    stop_reason = "small centers change"
            if verbose:
                print(f"Minibatch step {step}/{max_steps}: mean batch inertia {cost}.")
            if stop_reason:
                break
        if verbose and stop_reason:
            print(f"Converged ({stop_reason}) at step {step}/{max_steps}.")

        attributes = self._collect_attributes(driver, generator, data, stopping.smoothed_cost)
        attributes["n_iter_"] = math.ceil(step * batch_size / n)
        return attributes, min_batch_cost

    def _solve_first_batch(
        self, backend: LocalBackend, data: ValidatedInput[LocalRows]
    ) -> Solution:
        """For the first `partial_fit`: seed from `data`, take one step, return the attributes."""
        generator = resolve_generator(self.random_state, is_temporary=False)
        options = self._validate_options()
        if self.init_size is None:
            # Rare rows that a sample missed would raise the cost by which drift is detected.
            options = options._replace(init_size=max(options.init_size, len(data.rows)))
        driver = self._seed_driver(backend, data, options, generator)
        cost = driver.run_step(data.rows, None, data.weights)
        return Solution(self._collect_attributes(driver, generator, data, cost))

    def _solve_next_batch(
        self, rollback: ExitStack, backend: LocalBackend, data: ValidatedInput[LocalRows]
    ) -> Solution:
        """For a later `partial_fit`: take one step on a copy, and return the new attributes.

        Unwinding `rollback` undoes the random draws.
        """
        ratio = self._validate_options().reassignment_ratio
        if self.backend != self._state_backend:
            raise ValueError(
                f"backend={self.backend!r} cannot continue a model that was fitted with "
                f"backend={self._state_backend!r}."
            )
        centers = convert_to_dense(self.cluster_centers_, "cluster_centers_")
        if centers.dtype == np.float32 and data.rows.dtype == np.float64:
            with np.errstate(over="ignore"):
                require_finite(data.rows.astype(np.float32), "X, as this model's float32,")
        generator = self._generator

        def sample_indices(count: int, limit: int) -> Indices:
            rollback.callback(set_generator_state, generator, get_generator_state(generator))
            return draw_distinct_indices(generator, count, limit)

        driver = MiniBatchDriver(backend, centers, self._state, ratio, sample_indices)
        cost = driver.run_stream_step(data.rows, data.weights)
        return Solution(self._collect_attributes(driver, generator, data, cost))

    def _seed_driver(
        self,
        backend: LocalBackend,
        data: ValidatedInput[LocalRows],
        options: RunOptions,
        generator: RandomGenerator,
    ) -> MiniBatchDriver:
        """Seed the centers on `init_size` sampled rows; return a `MiniBatchDriver` at step 0."""
        k, init_size = options.k, options.init_size
        rows, weights = data.rows, data.weights
        require_enough_rows(rows, k)
        # A sample or a batch may miss a NaN, and would report it at the wrong row.
        if not is_finite(rows):
            require_finite(rows)
        if init_size < k:
            message = f"init_size={init_size} should be larger than n_clusters={k}. Using {3 * k}."
            warn_at_call_site(RuntimeWarning(message))
            init_size = 3 * k

        if init_size < len(rows):
            indices = create_batch_sampler(len(rows), weights, generator)(init_size)
            rows, weights = rows[indices], None
        starts = draw_starts(rows, weights, k, self.init, self.n_init, generator, auto_count=3)
        if is_array_init(self.init):
            centers = np.asarray(starts[0])
        else:
            centers = backend.fit(rows, weights, FitJob(k, starts, max_iter=1)).centers
        sample_indices = partial(draw_distinct_indices, generator)
        return MiniBatchDriver(backend, centers, None, options.reassignment_ratio, sample_indices)

    def _collect_attributes(
        self,
        driver: MiniBatchDriver,
        generator: RandomGenerator,
        data: ValidatedInput[LocalRows],
        mean_cost: float,
    ) -> dict[str, Any]:
        """The fitted attributes by name, after labeling all rows if `self.compute_labels` is true.

        Otherwise the inertia is estimated as `mean_cost` times the total weight.
        """
        labels = None
        if self.compute_labels:
            labels, inertia = driver.updater.evaluate_rows(data.rows, data.weights)
        else:
            # A zero cost stays zero even if the total weight overflows.
            inertia = mean_cost and mean_cost * compute_total_weight(data)
        return {
            "labels_": labels,
            "inertia_": inertia,
            "cluster_centers_": driver.updater.get_centers(),
            "n_steps_": driver.state.step_count,
            "_state": driver.state,
            "_state_backend": self.backend,
            "_generator": generator,
        }
