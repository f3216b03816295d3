"""The initial centers of a fit to rows with missing cells.

A seeding needs complete rows. Imputing column means would scatter each group over many points
between the groups. So a *pilot* fit with surplus clusters comes first, and each missing cell is
imputed from the row's nearest pilot center.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pykmeans.algorithms.draws import (
    SEEDINGS,
    attach_fixed_centers,
    convert_to_probabilities,
    draw_fixed_start,
    draw_repeatedly,
    draw_starts,
    is_array_init,
    validate_start_count,
)
from pykmeans.algorithms.generators import RandomGenerator, resolve_generator
from pykmeans.algorithms.sampling import draw_coreset
from pykmeans.arrays.incomplete_rows import impute_rows
from pykmeans.arrays.residuals import iterate_residuals
from pykmeans.arrays.types import Centers, DenseRows, FloatArray, Indices, Labels, Weights
from pykmeans.backends.jobs import FitJob, FixedStart, Start, concatenate_centers
from pykmeans.backends.protocol import LocalBackend
from pykmeans.validation.parameters import validate_string_option

# The size of the samples on which the pilot is fitted and the seedings are compared.
MIN_SAMPLE_SIZE, SAMPLE_ROWS_PER_CLUSTER = 4_000, 100
PILOT_CLUSTERS_PER_CLUSTER = 2
# The limit on the steps of each fit to a sample.
SAMPLE_STEP_COUNT = 5
# For each of the k-means++ seedings that one start compares: whether it favors complete rows, whose
# position is more certain. Those that do not can find a group that lacks most columns.
FAVORS_COMPLETE_ROWS = (True, True, True, False, False)


def draw_kpod_starts(
    backend: LocalBackend,
    rows: DenseRows,
    weights: Weights,
    k: int,
    init: Any,
    n_init: Any,
    random_state: Any,
    *,
    fixed: Centers | None = None,
) -> list[Start]:
    """The finite initial centers of each of the `n_init` runs on `rows`, which hold NaN.

    Each start begins with the centers `fixed`.
    """
    if is_array_init(init) or (fixed is not None and len(fixed) == k):
        return draw_starts(rows, weights, k, init, n_init, random_state, fixed=fixed)
    if not callable(init):
        validate_string_option("init", init, SEEDINGS)
    start_count, generator = validate_start_count(n_init), resolve_generator(random_state)
    mean_job = FitJob(1, [np.zeros_like(rows[:1])], max_iter=1)
    column_means = backend.get_kpod_backend().fit(rows, weights, mean_job).centers
    seeder = Seeder(backend, rows, weights, k, column_means, generator, fixed)
    pilot_centers = seeder.fit_pilot()
    labels = backend.get_kpod_backend().predict(rows, pilot_centers)
    if init == "k-means++":
        importances = compute_importances(rows, pilot_centers, labels)
        return draw_repeatedly(
            lambda: seeder.select_best_seeding(pilot_centers, labels, importances), start_count or 1
        )
    imputed_rows = impute_rows(rows, pilot_centers, labels)
    return [
        seeder.resolve_start(imputed_rows, weights, k, start)
        for start in draw_starts(imputed_rows, weights, k, init, n_init, generator, fixed=fixed)
    ]


def compute_importances(rows: DenseRows, centers: Centers, labels: Labels) -> FloatArray:
    """The square of each row's largest difference from its center, scaled to at most 1."""
    with np.errstate(over="ignore"):
        blocks = iterate_residuals(rows, centers, labels)
        differences = np.concatenate([np.fmax.reduce(abs(block), axis=1) for block in blocks])
    differences = np.nan_to_num(differences)
    importances: FloatArray = np.square(differences / (differences.max() or 1))
    return importances


@dataclass
class Seeder:
    """Seeds k clusters of the incomplete `rows` from samples of them."""

    backend: LocalBackend
    rows: DenseRows
    weights: Weights
    k: int
    column_means: Centers
    generator: RandomGenerator
    fixed: Centers | None

    def fit_pilot(self) -> Centers:
        """More than k centers, so that nearly every group of rows has one, fitted to a sample."""
        _, sample, weights = self.draw_sample(np.zeros(len(self.rows)))
        imputed_rows = np.where(np.isnan(sample), self.column_means, sample)
        count = min(PILOT_CLUSTERS_PER_CLUSTER * self.k, len(sample))
        seeds = self.seed_plusplus(imputed_rows, favor_complete_rows(sample, weights), count, None)
        return self.fit_sample(sample, weights, [seeds])

    def select_best_seeding(
        self, pilot_centers: Centers, labels: Labels, importances: FloatArray
    ) -> Start:
        """The centers with the least inertia on a sample, of short runs from several seedings.

        `labels` are those of all rows under `pilot_centers`.
        """
        indices, sample, weights = self.draw_sample(importances)
        imputed_rows = impute_rows(sample, pilot_centers, labels[indices])
        favored_weights = favor_complete_rows(sample, weights)
        starts = [
            self.seed_plusplus(
                imputed_rows, favored_weights if is_favoring else weights, self.k, self.fixed
            )
            for is_favoring in FAVORS_COMPLETE_ROWS
        ]
        return attach_fixed_centers(self.fit_sample(sample, weights, starts), self.k, self.fixed)

    def draw_sample(self, importances: FloatArray) -> tuple[Indices, DenseRows, FloatArray]:
        """The indices, cells and weights of a sample that favors the rows of high `importances`.

        A small table is its own sample. A column that the sample does not observe gets its mean.
        """
        weights = np.ones(len(self.rows)) if self.weights is None else self.weights
        indices, weights = np.arange(len(weights)), convert_to_probabilities(weights)
        size = max(MIN_SAMPLE_SIZE, SAMPLE_ROWS_PER_CLUSTER * self.k)
        if np.count_nonzero(weights) > size:
            indices = np.flatnonzero(weights)
            costs = weights[indices] * importances[indices]
            drawn, weights = draw_coreset(weights[indices], costs, size, self.generator)
            indices = indices[drawn]
        sample = self.rows[indices]
        is_unobserved = np.isnan(sample[weights > 0]).all(axis=0)
        return indices, np.where(is_unobserved, self.column_means, sample), weights

    def seed_plusplus(
        self, imputed_rows: DenseRows, weights: FloatArray, count: int, fixed: Centers | None
    ) -> Start:
        """`count` centers, which begin with `fixed`, from a k-means++ seeding of `imputed_rows`."""
        start = draw_fixed_start("k-means++", imputed_rows, weights, count, self.generator, fixed)
        return self.resolve_start(imputed_rows, weights, count, start)

    def resolve_start(
        self, imputed_rows: DenseRows, weights: Weights, count: int, start: Start
    ) -> Start:
        """`start` if it holds centers, else the `count` means after one step from its seeding."""
        if isinstance(start.free if isinstance(start, FixedStart) else start, np.ndarray):
            return start
        job = FitJob(count, [start], max_iter=1)
        centers = self.backend.fit(imputed_rows, weights, job).centers
        return attach_fixed_centers(centers, count, job.fixed_centers)

    def fit_sample(self, sample: DenseRows, weights: FloatArray, starts: list[Start]) -> Centers:
        """The centers of the best short run on the incomplete rows `sample`, from `starts`."""
        job = FitJob(len(concatenate_centers(starts[0])), starts, SAMPLE_STEP_COUNT)
        return self.backend.get_kpod_backend().fit(sample, weights, job).centers


def favor_complete_rows(rows: DenseRows, weights: FloatArray) -> FloatArray:
    """`weights` times the fourth power of each row's fraction of observed cells."""
    # The last bits of `np.power` depend on the CPU.
    favored_weights: FloatArray = weights * np.square(np.square((~np.isnan(rows)).mean(axis=1)))
    return favored_weights
