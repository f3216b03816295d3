"""Fits k-means for each k of a range, for `choose_k`."""

import math
import warnings
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from pykmeans.algorithms.generators import RandomGenerator
from pykmeans.algorithms.groups.principal_axes import project_on_principal_axes
from pykmeans.algorithms.means import compute_means
from pykmeans.algorithms.sampling import draw_coreset
from pykmeans.arrays.residuals import compute_residual_norms
from pykmeans.arrays.types import Centers, DenseRows, FloatArray, Weights, get_center_dtype
from pykmeans.backends.protocol import LocalBackend
from pykmeans.estimators.global_kmeans import GlobalKMeans
from pykmeans.estimators.kmeans import KMeans
from pykmeans.estimators.spherical import SphericalKMeans
from pykmeans.thread_limit import limit_blas_threads


class SampleSizeRule(NamedTuple):
    min_rows: int
    rows_per_cluster: int

    def compute_size(self, max_k: int) -> int:
        """The number of rows to sample for up to `max_k` clusters, which is at least `min_rows`."""
        return max(self.min_rows, self.rows_per_cluster * max_k)


SEARCH_SAMPLE = SampleSizeRule(10_000, 100)
# The `effort` of GlobalKMeans. The scores need the right clusters, not the exact minimum inertia.
SEARCH_EFFORT = 0.1
# k centers span k − 1 dimensions, so the search needs few more principal axes than that.
EXTRA_AXIS_COUNT = 6
MIN_PROJECTED_COLUMNS, MAX_PROJECTED_COLUMNS = 100, 4096


class FitSeries:
    """Fits `rows`, which have unit length if `is_cosine`. `options` go to the estimators."""

    def __init__(
        self,
        backend: LocalBackend,
        rows: DenseRows,
        weights: Weights,
        is_cosine: bool,
        generator: RandomGenerator,
        options: dict[str, Any],
    ) -> None:
        self.backend, self.rows, self.weights = backend, rows, weights
        self.is_cosine, self.generator, self.options = is_cosine, generator, options
        # The rows of the global search, and their coordinates on principal axes if they are wide.
        self.sample_rows, self.sample_weights = rows, weights
        self.projection: DenseRows | None = None

    def iterate_fits(
        self, k_values: list[int], group_centers: Centers
    ) -> Iterator[tuple[KMeans | SphericalKMeans, FloatArray]]:
        """For each of `k_values`, yield a fitted model and each row's distance to its center.

        `k_values` ascends from 1. Each fit starts from a global search on a coreset. It starts
        again from the previous centers plus the rows of highest cost, if those have a lower
        inertia. So the inertia never increases with k, and a small distant cluster that the coreset
        misses is still found. The fit with one cluster for each group starts from `group_centers`,
        because the lowest inertia can split a large group and lose a small one.
        """
        rows, weights, extended_centers, previous_inertia = self.rows, self.weights, None, math.inf
        for k, next_k in pairwise([*k_values, k_values[-1]]):
            # The table already shows too few distinct rows, as an inertia of zero.
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                is_given = k in (1, len(group_centers))
                model = self.fit_from_centers(
                    group_centers[:k] if is_given else self.search_centers(k)
                )
                if (
                    extended_centers is not None
                    and (k != len(group_centers) or model.inertia_ > previous_inertia)
                    and self.compute_inertia(extended_centers) < model.inertia_
                ):
                    model = self.fit_from_centers(extended_centers)
            distances = compute_residual_norms(rows, model.cluster_centers_, model.labels_)
            previous_inertia = model.inertia_
            yield model, distances
            costs = distances**2 if weights is None else weights * distances**2
            if k == 1 < next_k:
                self.draw_search_sample(costs, k_values[-1])
            highest_cost_indices = np.argpartition(-costs, next_k - k)[: next_k - k]
            extended_centers = np.vstack(
                [model.cluster_centers_, rows[np.sort(highest_cost_indices)]]
            )

    def fit_from_centers(self, centers: DenseRows) -> KMeans | SphericalKMeans:
        """A model that is fitted to all rows, from the initial `centers`."""
        # The model keeps `init`, which must not be a view of rows in a scratch file.
        init = centers.copy()
        if self.is_cosine:
            # The mean of opposite rows has no direction.
            init[~init.any(axis=1)] = self.rows[0]
        model_class = SphericalKMeans if self.is_cosine else KMeans
        return model_class(len(init), init=init, **self.options).fit(
            self.rows, sample_weight=self.weights
        )

    def compute_inertia(self, centers: Centers) -> float:
        """The inertia of all rows against `centers`, in the models' own distance."""
        return self.backend.compute_inertia(self.rows, self.weights, centers) / (1 + self.is_cosine)

    def draw_search_sample(self, costs: FloatArray, max_k: int) -> None:
        """Select the rows of the global search for up to `max_k` clusters, by their `costs`."""
        n, d = self.rows.shape
        if n > (size := SEARCH_SAMPLE.compute_size(max_k)):
            weights = np.ones(n) if self.weights is None else self.weights
            indices, self.sample_weights = draw_coreset(weights, costs, size, self.generator)
            self.sample_rows = self.rows[indices]
        axis_count = max_k + EXTRA_AXIS_COUNT
        if max(MIN_PROJECTED_COLUMNS, 2 * axis_count) < d <= MAX_PROJECTED_COLUMNS:
            # BLAS rounds differently on different thread counts.
            with limit_blas_threads(1):
                projection = project_on_principal_axes(
                    self.sample_rows.astype(np.float64), axis_count
                )
            self.projection = np.ascontiguousarray(projection) if projection.size else None

    def search_centers(self, k: int) -> Centers:
        """The k centers that a global search finds on the sample."""
        rows, weights = self.sample_rows, self.sample_weights
        search = GlobalKMeans(k, effort=SEARCH_EFFORT, random_state=self.generator, **self.options)
        search.fit(rows if self.projection is None else self.projection, sample_weight=weights)
        if self.projection is None:
            return search.cluster_centers_
        defaults = rows[:k].astype(get_center_dtype(rows))
        return compute_means(self.backend, rows, weights, search.labels_, defaults)
