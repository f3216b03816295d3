"""The initial parameters of a Gaussian mixture, and the comparison of runs from them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from pykmeans.algorithms.draws import compute_default_trials, draw_plusplus_uniforms, draw_start
from pykmeans.algorithms.generators import RandomGenerator
from pykmeans.algorithms.mixture_state import (
    get_covariance_shape,
    has_covariance_matrices,
    pack_mixture,
    unpack_mixture,
)
from pykmeans.algorithms.sampling import find_quantile_indices
from pykmeans.algorithms.scikit_learn_kmeans import MAX_ITER, TOL, fit_with_total_variance_tolerance
from pykmeans.arrays import scratch
from pykmeans.arrays.types import DenseRows, FloatArray, Labels, Weights, get_center_dtype
from pykmeans.arrays.variances import compute_column_variances
from pykmeans.backends.jobs import FitJob, Variant, VariantResult, VariantState
from pykmeans.backends.protocol import LocalBackend

INIT_METHODS = ("kmeans", "k-means++", "random", "random_from_data")
RESCALED_SEEDING_COUNT, COLUMN_SAMPLE_SIZE = 10, 2000
# A smaller gain in mean log-likelihood keeps the run that scikit-learn would return.
MIN_RESCALED_GAIN = 0.05
# Limits the stretch of a column, so that whitening still resolves the others.
MIN_VARIANCE = 1e-4
# Whitening drops a direction whose variance is below this fraction of the greatest.
MIN_EIGENVALUE_RATIO = 1e-12


def get_final_cost(run: VariantResult) -> float:
    """Minus the `lower_bound_` of `run`: its cost before the last step, if it made any."""
    return run.history[-1] if run.history else run.cost


@dataclass
class MixtureSeeder:
    """Draws initial states of the mixture `variant` with k components, for the weighted `rows`."""

    backend: LocalBackend
    rows: DenseRows
    weights: Weights
    variant: Variant
    k: int
    generator: RandomGenerator

    def draw_state(self, method: str) -> VariantState:
        """The packed weights, means and covariances from `method`, one of `INIT_METHODS`."""
        rows, weights, k, generator = self.rows, self.weights, self.k, self.generator
        if method in ("kmeans", "k-means++"):
            draws = draw_plusplus_uniforms(k, compute_default_trials(k), generator)
            seed_rows = rows[self.backend.select_seed_rows(rows, weights, draws)]
            if method == "k-means++":
                return self.create_state(seed_rows)
            seeds = seed_rows.astype(get_center_dtype(rows))
            fit = fit_with_total_variance_tolerance(self.backend, rows, weights, seeds)
            return self.estimate_state(fit.labels, fit.centers)
        if method == "random":
            # All parts of a random partition have the global mean, a saddle point that stalls EM.
            return self.cluster_scaled_rows(rows, "random-partition", 1)
        if weights is None:
            # Without probabilities, `choice` draws the rows that scikit-learn does.
            return self.create_state(rows[generator.choice(len(rows), k, replace=False)])
        return self.create_state(draw_start("random", rows, weights, k, generator))

    def draw_rescaled_states(self) -> Iterator[VariantState]:
        """States from k-means on rows that are rescaled in ways to which the mixture is invariant.

        On the original rows, every k-means run may split the same direction of high variance.
        """
        if self.variant.name == "spherical":
            return
        scaled_rows = self.standardize_rows()
        yield self.cluster_scaled_rows(scaled_rows, "k-means++", RESCALED_SEEDING_COUNT)
        self.stretch_clustered_columns(scaled_rows)
        yield self.cluster_scaled_rows(scaled_rows, "k-means++", RESCALED_SEEDING_COUNT)
        if has_covariance_matrices(self.variant.name):
            self.whiten_rows(scaled_rows)
            yield self.cluster_scaled_rows(scaled_rows, "k-means++", RESCALED_SEEDING_COUNT)

    def is_clearly_better(self, run: VariantResult, incumbent: VariantResult) -> bool:
        """Whether `run` has a much higher likelihood, and not by collapsing on repeated values."""
        if get_final_cost(run) > get_final_cost(incumbent) - MIN_RESCALED_GAIN:
            return False
        return self.count_collapsed_axes(run.state) <= self.count_collapsed_axes(incumbent.state)

    def count_collapsed_axes(self, state: VariantState) -> int:
        """The number of the covariances' eigenvalues of which `reg_covar` is at least half."""
        _, _, variances = unpack_mixture(self.variant.name, state, self.rows.shape[1])
        if has_covariance_matrices(self.variant.name):
            variances = np.linalg.eigvalsh(variances)
        return int(np.count_nonzero(variances <= 2 * self.variant.parameters[0]))

    def create_state(self, means: Any) -> VariantState:
        """The state with `means`, equal weights, and `reg_covar` as every variance."""
        (covariance_type, (reg_covar,)), d = self.variant, self.rows.shape[1]
        covariance = reg_covar * (np.eye(d) if has_covariance_matrices(covariance_type) else 1)
        covariances = np.broadcast_to(covariance, get_covariance_shape(covariance_type, self.k, d))
        return pack_mixture(covariance_type, 1 / self.k, means, covariances)

    def estimate_state(self, labels: Labels, default_means: DenseRows) -> VariantState:
        """The most likely state given `labels`. An empty component gets its `default_means`."""
        state = self.create_state(default_means)
        return self.backend.estimate_mixture(self.rows, self.weights, self.variant, state, labels)

    def cluster_scaled_rows(self, scaled_rows: DenseRows, init: str, n_init: int) -> VariantState:
        """The state from the labels of the best of `n_init` k-means runs on `scaled_rows`."""
        k, weights = self.k, self.weights
        starts = [draw_start(init, scaled_rows, weights, k, self.generator) for _ in range(n_init)]
        fit = self.backend.fit(scaled_rows, weights, FitJob(k, starts, MAX_ITER, TOL))
        return self.estimate_state(fit.labels, np.repeat(self.rows[:1], k, axis=0))

    def standardize_rows(self) -> FloatArray:
        """A copy of the rows in which each column is centered on a row and has variance 1 or 0."""
        rows, weights = self.rows, self.weights
        scales = np.sqrt(compute_column_variances(rows, weights))
        scales[scales == 0] = np.inf
        origin = rows[0 if weights is None else weights.argmax()].astype(np.float64)
        scaled_rows = scratch.allocate_array(rows.shape, np.float64)
        for block in scratch.iterate_blocks(rows.shape):
            scaled_rows[block] = (rows[block] - origin) / scales
        return scaled_rows

    def stretch_clustered_columns(self, scaled_rows: FloatArray) -> None:
        """Divide each standardized column, in place, by the deviation within its own k clusters.

        A column that has groups then outweighs one that has none.
        """
        k, weights = self.k, np.ones(len(scaled_rows)) if self.weights is None else self.weights
        sample_size = max(k, min(COLUMN_SAMPLE_SIZE, len(scaled_rows)))
        sample = scaled_rows[find_quantile_indices(weights, self.generator.random(sample_size))]
        draws = draw_plusplus_uniforms(k, compute_default_trials(k), self.generator)
        job = FitJob(k, [draws], MAX_ITER, TOL)
        inertias = [
            self.backend.fit(column[:, None].copy(), None, job).inertia for column in sample.T
        ]
        variances = np.array(inertias) / len(sample)
        # A column of at most k distinct values has no variance within its clusters.
        scaled_rows /= np.sqrt(np.where(variances > 0, np.maximum(variances, MIN_VARIANCE), 1))

    def whiten_rows(self, scaled_rows: FloatArray) -> None:
        """Transform `scaled_rows` in place, so that their covariance matrix is a projection."""
        n, d = scaled_rows.shape
        state = self.backend.estimate_mixture(
            scaled_rows,
            self.weights,
            Variant("full", (0.0,)),
            np.zeros((1, 1 + d + d * d)),
            np.zeros(n, np.int32),
        )
        variances, axes = np.linalg.eigh(unpack_mixture("full", state, d)[2][0])
        variances[variances <= MIN_EIGENVALUE_RATIO * variances[-1]] = np.inf
        axes /= np.sqrt(variances)
        for block in scratch.iterate_blocks(scaled_rows.shape):
            scaled_rows[block] = scaled_rows[block] @ axes
