"""Restarts of k-medoids, on samples if the distance matrix of all rows would be too large.

Sampling follows CLARA: Kaufman and Rousseeuw, "Finding groups in data" (1990), chapter 3. CLARA's
uniform samples miss small distant clusters, so rows are drawn by their sensitivity instead: the
share of the cost that they can have, estimated from k rows that are called anchors.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pykmeans.algorithms.generators import RandomGenerator
from pykmeans.algorithms.sampling import draw_priority_sample
from pykmeans.arrays import scratch
from pykmeans.arrays.types import FloatArray, Indices, Labels, LocalRows, Weights
from pykmeans.backends.protocol import LocalBackend

# The maximum number of row-to-medoid distances that are in memory at a time.
MAX_BLOCK_DISTANCES = 1 << 19
# The maximum number of passes over all rows to select the first sample's anchors.
MAX_ANCHOR_PASSES = 32


class MetricRows(NamedTuple):
    """Weighted rows and their metric.

    The methods take `medoids` as rows or, if `metric` is "precomputed", as column indices.
    """

    backend: LocalBackend
    rows: LocalRows
    weights: Weights
    metric: str

    def compute_distances(self, rows: LocalRows, medoids: LocalRows) -> FloatArray:
        """The distance from each of `rows` to each of `medoids`."""
        if self.metric == "precomputed":
            return rows[:, medoids].astype(np.float64)
        return self.backend.compute_distances(rows, medoids, self.metric)

    def iterate_distances(self, medoids: LocalRows) -> Iterator[tuple[slice, FloatArray]]:
        """Yield the slice of each block of rows, and that block's distances to `medoids`."""
        for block in scratch.iterate_blocks((len(self.rows), len(medoids)), MAX_BLOCK_DISTANCES):
            yield block, self.compute_distances(self.rows[block], medoids)

    def find_nearest_medoids(self, medoids: LocalRows, m: int) -> tuple[FloatArray, Labels]:
        """The distances to each row's m nearest medoids, and their indices, by sorting them all."""
        shape = len(self.rows), m
        nearest_distances, indices = np.empty(shape), np.empty(shape, np.int32)
        for block, distances in self.iterate_distances(medoids):
            indices[block] = distances.argsort(axis=1, stable=True)[:, :m]
            nearest_distances[block] = np.take_along_axis(distances, indices[block], axis=1)
        return nearest_distances, indices

    def evaluate_medoids(self, medoids: LocalRows) -> tuple[Labels, FloatArray]:
        """The index of each row's nearest medoid, and its weighted distance to that medoid."""
        if self.metric != "precomputed":
            labels, costs = self.backend.find_nearest_points(self.rows, medoids, self.metric)
        else:
            labels, costs = np.empty(len(self.rows), np.int32), np.empty(len(self.rows))
            for block, distances in self.iterate_distances(medoids):
                labels[block] = distances.argmin(axis=1)
                costs[block] = distances[np.arange(len(distances)), labels[block]]
        return labels, costs if self.weights is None else costs * self.weights


class MedoidResult(NamedTuple):
    medoids: Indices
    labels: Labels
    row_costs: FloatArray
    n_iter: int
    converged: bool


def draw_anchors(
    metric_rows: MetricRows, k: int, fixed_medoids: Indices, generator: RandomGenerator
) -> Indices:
    """k distinct row indices: `fixed_medoids`, and rows drawn by weighted distance to earlier ones.

    As in k-means++, a cluster that holds much of the remaining cost is likely to get the next one.
    """
    rows, weights = metric_rows.rows, metric_rows.weights
    if weights is None:
        weights = np.ones(len(rows))
    anchors = (
        fixed_medoids if len(fixed_medoids) else draw_priority_sample(weights, 1, generator)[0]
    )
    new_anchors, costs = anchors, np.full(len(rows), np.inf)
    while len(anchors) < k:
        np.minimum(costs, metric_rows.evaluate_medoids(rows[new_anchors])[1], out=costs)
        # The floor lets a copy of an anchor precede the rows of zero weight.
        masses = np.where(weights > 0, np.maximum(costs, np.finfo(float).tiny), 0)
        count = min(k, len(anchors) + math.ceil(k / MAX_ANCHOR_PASSES))
        indices = draw_priority_sample(masses, count, generator, anchors)[0]
        anchors, new_anchors = indices, np.setdiff1d(indices, anchors)
    return anchors


def draw_sensitivity_sample(
    weights: Weights,
    anchors: Indices,
    labels: Labels,
    row_costs: FloatArray,
    size: int,
    generator: RandomGenerator,
) -> tuple[Indices, FloatArray]:
    """`size` sorted row indices that include `anchors`, and the weight that each represents.

    `labels` and `row_costs` refer to the nearest anchors. A row is drawn by its share of the cost,
    which finds clusters without an anchor, and by its share of its cluster's weight, which keeps
    the small clusters that have one.
    """
    k, weights = len(anchors), np.ones(len(labels)) if weights is None else weights
    cluster_weights = np.bincount(labels, weights, k)
    masses = divide_or_zero(weights, cluster_weights[labels]) / k
    masses += row_costs / (row_costs.sum() or 1)
    indices, represented_masses = draw_priority_sample(masses, size, generator, anchors)
    estimates = divide_or_zero(weights[indices], masses[indices]) * represented_masses
    # Each cluster gets its true weight, however few of its rows were drawn.
    sample_labels = labels[indices]
    shares = divide_or_zero(estimates, np.bincount(sample_labels, estimates)[sample_labels])
    return indices, shares * cluster_weights[sample_labels]


def divide_or_zero(numerators: FloatArray, denominators: FloatArray) -> FloatArray:
    """The element-wise quotients, with 0 where the denominator is 0."""
    return np.divide(numerators, denominators, np.zeros(len(numerators)), where=denominators > 0)


def fit_medoids(
    metric_rows: MetricRows,
    k: int,
    init: str | Indices,
    fixed_medoids: Indices,
    run_count: int,
    sample_size: int,
    max_iter: int,
    generator: RandomGenerator,
) -> MedoidResult:
    """Run FasterPAM `run_count` times, and return the first run of lowest cost on all rows.

    `init` is "random", "build" or k row indices that start with `fixed_medoids`, which are never
    swapped. With more than `sample_size` rows, each run draws a sample of that size, and each after
    the first starts from the best medoids so far.
    """
    backend, rows, weights, metric = metric_rows
    is_sampled, is_precomputed = len(rows) > sample_size, metric == "precomputed"

    def evaluate_indices(medoids: Indices) -> tuple[Labels, FloatArray]:
        """`evaluate_medoids` for the row indices `medoids`."""
        return metric_rows.evaluate_medoids(medoids if is_precomputed else rows[medoids])

    if len(fixed_medoids) == k:
        return MedoidResult(fixed_medoids, *evaluate_indices(fixed_medoids), 0, True)
    is_randomized = is_sampled or (isinstance(init, str) and init == "random")
    best, distances = None, None
    for _ in range(run_count if is_randomized else 1):
        start = best.medoids if best and is_sampled else init
        indices, run_weights = np.arange(len(rows)), weights
        if is_sampled:
            anchors = (
                draw_anchors(metric_rows, k, fixed_medoids, generator)
                if isinstance(start, str)
                else start
            )
            assignment = (best.labels, best.row_costs) if best else evaluate_indices(anchors)
            indices, run_weights = draw_sensitivity_sample(
                weights, anchors, *assignment, sample_size, generator
            )
            # The previous matrix is freed before the next is allocated.
            distances, sample = None, rows[indices]
            distances = backend.compute_distances(sample, sample, metric)
        elif distances is None:
            distances = rows if is_precomputed else backend.compute_distances(rows, rows, metric)

        # `fixed`, `seeds` and `swapped` are indices into `indices`.
        fixed = np.searchsorted(indices, fixed_medoids).tolist()
        if not isinstance(start, str):
            seeds = np.searchsorted(indices, start).tolist()
        elif start == "build":
            seeds = backend.build_medoids(distances, run_weights, k, fixed)
        else:
            candidates = (
                np.arange(len(indices)) if run_weights is None else np.flatnonzero(run_weights)
            )
            candidates = np.setdiff1d(candidates, fixed, assume_unique=True)
            seeds = fixed + generator.choice(candidates, k - len(fixed), replace=False).tolist()
        swapped, n_iter, converged = backend.swap_medoids(
            distances, run_weights, seeds, max_iter, len(fixed)
        )
        medoids = indices[swapped]
        labels, costs = evaluate_indices(medoids)
        if best is None or costs.sum() < best.row_costs.sum():
            best = MedoidResult(medoids, labels, costs, n_iter, converged)
    assert best is not None
    return best
