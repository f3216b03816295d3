"""The control flow of a mini-batch fit: sampling, reassignment, drift and early stopping."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from pykmeans.algorithms.draws import convert_to_probabilities
from pykmeans.algorithms.generators import RandomGenerator
from pykmeans.algorithms.recluster import find_better_centers, stack_points
from pykmeans.arrays.types import Centers, Indices, LocalRows, Weights
from pykmeans.backends.protocol import LocalBackend, RunningSums
from pykmeans.migrations import rename_to_current

# Takes a count and a limit, and draws that many distinct integers below the limit.
type IndexSampler = Callable[[int, int], Indices]
# Low-weight clusters are checked for reassignment every `ROWS_BETWEEN_REASSIGNMENTS` × k rows.
ROWS_BETWEEN_REASSIGNMENTS = 10
# A reassigned center starts this fraction of the way from a high-weight center to a row.
SEED_ROW_FRACTION = 1 / 16
# A batch has drifted if its mean cost is above this multiple of that of the earlier batches.
DRIFT_COST_RATIO = 1.5
# A drift is ignored until its inertia is this fraction of the mean inertia of a cluster.
MIN_DRIFT_INERTIA = 1 / 4
# Sampling noise changes the mean cost of b rows by less than this fraction, divided by √b.
BATCH_COST_NOISE = 8


@dataclass
class MiniBatchState:
    """What a model stores between batches, besides its centers."""

    running_sums: RunningSums
    step_count: int = 0
    rows_since_reassignment: int = 0
    total_inertia: float = 0.0
    """The sum over all batches, each against the centers of its step."""
    total_weight: float = 0.0
    drift_inertia: float = 0.0
    """The sum over the consecutive batches, up to the latest, that have drifted."""
    rejected_drift_inertia: float = 0.0
    """The value of `drift_inertia` when reclustering last found no better centers."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(rename_to_current(type(self), state))


class Batch(NamedTuple):
    """The rows of one step: `rows[indices]`, or all of `rows` with their `weights`."""

    rows: LocalRows
    indices: Indices | None
    weights: Weights
    size: int
    mean_weight: float
    inertia: float
    """Against the centers before the step."""

    @property
    def mean_cost(self) -> float:
        """The inertia divided by the total weight."""
        return self.inertia / self.size / self.mean_weight

    def list_weighted_indices(self) -> Indices:
        """The indices in `rows` of the batch's rows of positive weight."""
        if self.indices is not None:
            return self.indices
        return np.arange(self.size) if self.weights is None else np.flatnonzero(self.weights)


class MiniBatchDriver:
    """Runs steps from `centers` and a copy of `state`, so that the arguments never change."""

    def __init__(
        self,
        backend: LocalBackend,
        centers: Centers,
        state: MiniBatchState | None,
        reassignment_ratio: float,
        sample_indices: IndexSampler,
    ) -> None:
        running_sums = state.running_sums if state else None
        self.updater = backend.create_minibatch_updater(centers, running_sums)
        self.backend, self.initial_centers, self.initial_state = backend, centers, state
        running_sums = self.updater.running_sums
        self.state = replace(state or MiniBatchState(running_sums), running_sums=running_sums)
        self.reassignment_interval = ROWS_BETWEEN_REASSIGNMENTS * len(centers)
        self.reassignment_ratio, self.sample_indices = reassignment_ratio, sample_indices

    def run_step(self, rows: LocalRows, indices: Indices | None, weights: Weights) -> float:
        """Update the centers with `rows[indices]`, or with all rows and their `weights`.

        Returns the batch's inertia against the previous centers, divided by its total weight.
        """
        batch = self.accumulate_batch(rows, indices, weights)
        self.reassign_clusters(batch)
        return batch.mean_cost

    def run_stream_step(self, rows: LocalRows, weights: Weights) -> float:
        """Like `run_step` on all of `rows`, which need not be distributed like the earlier rows.

        The driver must have been created from a `state`, and must take no other step.
        """
        previous, state = self.initial_state, self.state
        if not previous:
            raise ValueError("The model has no running sums to continue from. Call fit again.")
        batch = self.accumulate_batch(rows, None, weights)
        drift_cost = DRIFT_COST_RATIO * previous.total_inertia
        if batch.mean_cost * previous.total_weight <= drift_cost:
            state.drift_inertia = state.rejected_drift_inertia = 0.0
            self.reassign_clusters(batch, previous.running_sums)
        elif self.reassignment_ratio:
            state.drift_inertia += batch.inertia
            min_inertia = MIN_DRIFT_INERTIA * previous.total_inertia / len(self.initial_centers)
            # Exponential backoff, so that a drift that no centers fit better costs few attempts.
            if state.drift_inertia > max(min_inertia, 2 * state.rejected_drift_inertia):
                return self.recluster_batch(batch, previous).mean_cost
        return batch.mean_cost

    def accumulate_batch(self, rows: LocalRows, indices: Indices | None, weights: Weights) -> Batch:
        """Add `rows[indices]`, or all rows, to their nearest clusters, and count the step."""
        state, size = self.state, len(rows if indices is None else indices)
        inertia = self.updater.accumulate_batch(rows, indices, weights)
        mean_weight = 1.0 if weights is None else math.fsum(weights / size) or float(weights.max())
        state.step_count += 1
        state.rows_since_reassignment += size
        state.total_inertia += inertia
        state.total_weight += size * mean_weight
        return Batch(rows, indices, weights, size, mean_weight, inertia)

    def recluster_batch(self, batch: Batch, previous: MiniBatchState) -> Batch:
        """Replace the step on `batch` by k-means on it and the earlier centers, if that is better.

        Returns `batch`, with its inertia against the new centers if they were replaced.
        """
        state = self.state
        state.rejected_drift_inertia = state.drift_inertia
        points = stack_points(self.initial_centers, batch.rows)
        center_weights = previous.running_sums.get_weights()
        row_weights = np.ones(batch.size) if batch.weights is None else batch.weights
        # The batch stands for the whole drift, whose earlier rows are no longer available.
        with np.errstate(over="ignore", invalid="ignore"):
            scaled_weights = row_weights * (state.drift_inertia / batch.inertia)
        weights = np.append(center_weights, scaled_weights)
        if not np.isfinite(weights).all():
            return batch
        stepped_centers = self.updater.get_centers()
        centers = find_better_centers(self.backend, points, weights, stepped_centers)
        if centers is None:
            return batch
        self.updater = self.backend.create_minibatch_updater(centers)
        self.updater.accumulate_batch(points, None, np.append(center_weights, row_weights))
        _, inertia = self.updater.evaluate_rows(batch.rows, batch.weights)
        state.running_sums = self.updater.running_sums
        state.total_inertia = previous.total_inertia + inertia
        state.drift_inertia = state.rejected_drift_inertia = 0.0
        return batch._replace(inertia=inertia)

    def reassign_clusters(self, batch: Batch, previous_sums: RunningSums | None = None) -> None:
        """If it is due, reseed each low-weight cluster that is cheap to remove, from `batch`.

        Removing a cluster costs its weight times its squared distance to the nearest high-weight
        center. That must be below the mean cluster inertia, so a small distant cluster is kept.
        With the `previous_sums` from before `batch`, its weight must be low in `batch` too.
        """
        state, ratio = self.state, min(self.reassignment_ratio, 1)
        if state.rows_since_reassignment < self.reassignment_interval or not ratio:
            return
        state.rows_since_reassignment = 0
        weights = np.array(state.running_sums.get_weights())
        is_low_weight = weights < ratio * weights.max()
        if not is_low_weight.any() or weights.max() == math.inf:
            return
        if previous_sums:
            added_weights = weights - previous_sums.get_weights()
            is_low_weight &= added_weights < ratio * added_weights.max()
            if not is_low_weight.any():
                return
        rows, indices = batch.rows, batch.list_weighted_indices()
        mean_cost, mean_weight = batch.mean_cost, batch.mean_weight
        candidates = np.flatnonzero(is_low_weight).tolist()
        cost_limit = mean_cost * math.fsum(weights / len(weights))
        # The seed counts as one row, because a rare cluster may not have received any yet.
        candidate_weights = [weight + mean_weight for weight in weights[is_low_weight].tolist()]
        clusters = self.updater.find_reassignable_clusters(
            candidates, candidate_weights, cost_limit
        )[: len(indices) // 2]
        if not clusters:
            return
        # Each splits a high-weight cluster: it starts near that center, in the direction of a row.
        # In high dimension, a center at the row itself would attract no other row.
        seed_indices = indices[self.sample_indices(len(clusters), len(indices))]
        # The new cluster gets the lowest high weight, so that it is not reassigned again at once.
        new_weight = float(weights[~is_low_weight].min())
        seed_weights = [SEED_ROW_FRACTION * new_weight, (1 - SEED_ROW_FRACTION) * new_weight]
        if any(seed_weights):
            self.updater.reset_clusters(rows, seed_indices, candidates, clusters, seed_weights)


@dataclass
class EarlyStopping:
    """An exponential moving average of the batch cost. `smoothing` is the newest weight."""

    smoothing: float
    max_stalled_steps: int | None
    smoothed_cost: float = math.nan
    min_cost: float = math.inf
    stalled_steps: int = 0

    def record_cost(self, step: int, batch_cost: float) -> None:
        """Add `batch_cost` to the moving average, and count the steps since its last minimum.

        `step` counts from 1.
        """
        # The first batch is measured against the seeds, so it does not enter the average.
        if step <= 2 or self.smoothing == 1:
            self.smoothed_cost = batch_cost
        else:
            kept_cost = self.smoothed_cost * (1 - self.smoothing)
            self.smoothed_cost = kept_cost + batch_cost * self.smoothing
        if step > 1:
            self.stalled_steps = 0 if self.smoothed_cost < self.min_cost else self.stalled_steps + 1
            self.min_cost = min(self.min_cost, self.smoothed_cost)

    def has_stalled(self) -> bool:
        """Whether the average cost has had no new minimum for `max_stalled_steps` steps."""
        return self.max_stalled_steps is not None and self.stalled_steps >= self.max_stalled_steps


def has_rare_costly_rows(mean_cost: float, min_batch_cost: float, batch_size: int) -> bool:
    """Whether rows that a batch can miss hold much of `mean_cost`, the mean over all rows.

    If so, the sample for the seeding may have missed them too.
    """
    return mean_cost > min_batch_cost * (1 + BATCH_COST_NOISE / math.sqrt(batch_size))


def draw_distinct_indices(generator: RandomGenerator, count: int, limit: int) -> Indices:
    """`count` random integers below `limit`, drawn without replacement."""
    return generator.choice(limit, count, replace=False)


def create_batch_sampler(
    row_count: int, weights: Weights, generator: RandomGenerator
) -> Callable[[int], Indices]:
    """A function that draws a given number of row indices by weight, with replacement."""
    if weights is None:
        return lambda count: (generator.random(count) * row_count).astype(np.intp)
    cumulative = np.cumsum(convert_to_probabilities(weights))
    return lambda count: cumulative.searchsorted(generator.random(count) * cumulative[-1], "right")
