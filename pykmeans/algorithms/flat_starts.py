"""The initial flats of k q-flats: greedy k-means++ over flats that fit local neighborhoods.

The local fits follow Zhang, Szlam, Wang and Lerman (2012), doi:10.1007/s11263-012-0535-6.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import Self

import numpy as np

from pykmeans.algorithms.generators import RandomGenerator
from pykmeans.algorithms.sampling import draw_coreset, draw_row_coreset, find_quantile_indices
from pykmeans.arrays.types import DenseRows, FloatArray, Indices, Weights
from pykmeans.backends.jobs import Variant, VariantResult, VariantState
from pykmeans.backends.protocol import LocalBackend

# The default start compares this many seedings, and then improves the best on this many samples.
SEEDING_COUNT, SAMPLE_COUNT = 3, 2
# A swap redraws up to this many flats, because two or three often share as many groups.
MAX_SWAP_SIZE = 3
# The search on a sample ends after this many swaps in a row fail, or this many in all.
MAX_FAILED_SWAPS, MAX_SWAPS = 8, 24
SCREENING_MAX_ITER, SCREENING_TOL = 30, 1e-3
# A sample has at least this many rows: in all, for each flat, and for each point that defines one.
MIN_SAMPLE_ROWS, SAMPLE_ROWS_PER_FLAT, SAMPLE_ROWS_PER_POINT = 1_000, 100, 10
# A swap must lower the cost by this fraction. Otherwise rounding would choose between equal runs.
MIN_SWAP_GAIN = 1e-6
# The trials for one flat surround this many rows.
TRIAL_ROW_COUNT = 3
# The logarithms of a row's neighborhood sizes, as fractions of the way from least to largest.
NEIGHBORHOOD_SCALES = np.linspace(0, 1, 4)
# A neighborhood is resampled to this many rows, plus two for each point that defines a flat.
RESAMPLED_ROW_COUNT = 16
# A neighborhood omits the rows that earlier flats explain: those whose squared distance to them is
# below this fraction of that of the drawn row.
MIN_DISTANCE_RATIO = 0.05


@dataclass
class FlatSeeder:
    """Draws k flats of `dimension` basis vectors for the weighted `rows`.

    A flat is a row of a state: a point, followed by the basis vectors.
    """

    backend: LocalBackend
    rows: DenseRows
    weights: FloatArray
    k: int
    dimension: int
    generator: RandomGenerator

    def search_state(self) -> VariantState:
        """The best flats of short runs on samples: from new seedings, and then from swaps."""
        sample = self.draw_sample()
        runs = map(sample.run_from_state, sample.draw_states(SEEDING_COUNT))
        state = min(runs, key=attrgetter("cost")).state
        for _ in range(SAMPLE_COUNT):
            state = self.draw_sample(state).swap_flats(state)
        return state

    def draw_sample(self, state: VariantState | None = None) -> Self:
        """A seeder for a coreset of the rows, in which every weight is positive.

        It favors rows that are far from the flats `state` or in a small cluster of theirs, so that
        it includes rare groups whether or not they have a flat.
        """
        rows_per_flat = max(SAMPLE_ROWS_PER_FLAT, SAMPLE_ROWS_PER_POINT * (self.dimension + 1))
        size = max(MIN_SAMPLE_ROWS, self.k * rows_per_flat)
        indices = np.flatnonzero(self.weights)
        weights: Weights = self.weights[indices]
        if len(indices) <= 2 * size:
            rows = self.rows[indices]
        elif state is None:
            rows, weights = draw_row_coreset(self.rows, self.weights, size, self.generator)
        else:
            arguments = self.rows, self.weights, self.variant, state
            labels, costs, total_cost = self.backend.evaluate_objective(*arguments)
            labels, weights = labels[indices], self.weights[indices]
            importances = weights / np.bincount(labels, weights)[labels] / self.k
            importances += weights * costs[indices] / (total_cost or 1)
            drawn, weights = draw_coreset(weights, importances, size, self.generator)
            rows = self.rows[indices[drawn]]
        return replace(self, rows=np.asarray(rows, np.float64), weights=np.asarray(weights))

    def swap_flats(self, state: VariantState) -> VariantState:
        """Improve `state` by short runs, each from the best so far with a few flats redrawn."""
        best, last_success = self.run_from_state(state), -1
        for index in range(MAX_SWAPS):
            if self.k == 1 or index > last_success + MAX_FAILED_SWAPS:
                break
            kept_flats = self.remove_flats(best, 1 + index % min(MAX_SWAP_SIZE, self.k - 1))
            run = self.run_from_state(self.complete_state(kept_flats, index % 2 == 0))
            if run.cost < (1 - MIN_SWAP_GAIN) * best.cost:
                if run.cost < (1 - SCREENING_TOL) * best.cost:
                    last_success = index
                best = run
        return best.state

    def remove_flats(self, run: VariantResult, count: int) -> list[FloatArray]:
        """The flats of `run` without `count` random ones, preferably those that save least cost."""
        nearest, second = np.partition(self.compute_distances(run.state), 1, axis=0)[:2]
        savings = np.bincount(run.labels, self.weights * (second - nearest), self.k)
        order = np.argsort(savings * self.generator.random(self.k) ** 2, kind="stable")
        return list(run.state[order[count:]])

    def run_from_state(self, state: VariantState) -> VariantResult:
        """A short run from `state`."""
        return self.backend.minimize_objective(
            self.rows, self.weights, self.variant, state, SCREENING_MAX_ITER, SCREENING_TOL
        )

    def draw_states(self, count: int) -> list[VariantState]:
        """`count` independent seedings."""
        return [self.complete_state([], index % 2 == 0) for index in range(count)]

    def complete_state(self, flats: list[FloatArray], is_robust: bool) -> VariantState:
        """Extend `flats` to k, each time by the trial that leaves the least cost.

        The trials surround rows that are drawn by their squared distance to the earlier flats. If
        `is_robust`, the cost sums the roots of the distances instead of their squares, which favors
        a flat that fits one group closely over a flat that passes between several.
        """
        min_distances = np.full(len(self.rows), np.inf)
        if flats:
            min_distances = self.compute_distances(np.array(flats)).min(axis=0)
        while len(flats) < self.k:
            masses = self.weights * min_distances if flats else self.weights
            masses = masses if masses.any() else self.weights
            indices = find_quantile_indices(masses, self.generator.random(TRIAL_ROW_COUNT))
            trials = self.create_trials(indices, flats, min_distances)
            # Row t holds what `min_distances` becomes if trial t is selected.
            trial_minima = np.minimum(self.compute_distances(trials), min_distances, order="C")
            costs = np.sqrt(np.sqrt(trial_minima)) if is_robust else trial_minima
            best_trial = (costs @ self.weights).argmin()
            flats.append(trials[best_trial])
            min_distances = trial_minima[best_trial]
        return np.array(flats)

    def create_trials(
        self, indices: Indices, flats: list[FloatArray], min_distances: FloatArray
    ) -> VariantState:
        """Flats near the rows `indices`, given the earlier `flats` and squared distances to them.

        A small neighborhood avoids other groups, and a large one extends beyond the noise. Close
        parallel groups share every neighborhood, so one more trial for each row copies a basis.
        """
        points, point_count = self.rows[indices], self.dimension + 1
        distances = self.backend.compute_scores(self.rows, Variant("flats", (0,)), points).T
        is_eligible = min_distances >= MIN_DISTANCE_RATIO * min_distances[indices, None]
        orders = np.where(is_eligible, distances, np.inf).argsort(axis=1)
        counts = is_eligible.sum(axis=1, keepdims=True)
        ratios = np.maximum(counts / ((self.k - len(flats)) * (point_count + 1)), 1)
        sizes = np.minimum((point_count + 1) * ratios**NEIGHBORHOOD_SCALES, counts).round()
        sample_size = RESAMPLED_ROW_COUNT + 2 * point_count
        ranks = sizes.astype(int)[..., None] * np.arange(sample_size) // sample_size
        neighbors = np.take_along_axis(orders, ranks.reshape(len(points), -1), axis=1)
        local_flats = self.fit_flats(self.rows[neighbors.reshape(-1, sample_size)])
        parallel_flats = np.tile(flats[-1] if flats else self.global_flat, (len(points), 1))
        parallel_flats[:, : points.shape[1]] = points
        return np.vstack([local_flats, parallel_flats])

    def fit_flats(self, groups: FloatArray) -> VariantState:
        """The least-squares flat of each matrix in `groups`, all by one call of the SVD."""
        centers = groups.mean(axis=1, keepdims=True)
        axes = np.linalg.svd(groups - centers, full_matrices=False).Vh[:, : self.dimension]
        return np.hstack([centers, axes]).reshape(len(groups), -1)

    def compute_distances(self, state: VariantState) -> FloatArray:
        """The squared distance from each flat of `state` to each row."""
        return self.backend.compute_scores(self.rows, self.variant, state).T

    @property
    def variant(self) -> Variant:
        """The objective that the flats minimize."""
        return Variant("flats", (self.dimension,))

    @cached_property
    def global_flat(self) -> FloatArray:
        """The least-squares flat of all rows."""
        state = np.zeros((1, (1 + self.dimension) * self.rows.shape[1]))
        return self.run_from_state(state).state.ravel()
