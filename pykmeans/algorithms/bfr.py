"""The summary that BFR keeps of a stream, and its clustering. `reference/bfr.py` specifies it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pykmeans.algorithms.draws import compute_default_trials, draw_plusplus_uniforms
from pykmeans.algorithms.generators import draw_key
from pykmeans.algorithms.global_search import TOLERANCE
from pykmeans.algorithms.means import compute_means
from pykmeans.algorithms.minibatch import create_batch_sampler
from pykmeans.algorithms.recluster import match_clusters
from pykmeans.algorithms.sampling import draw_priority_sample
from pykmeans.arrays.residuals import compute_residual_norms, iterate_residuals
from pykmeans.arrays.types import Centers, DenseRows, FloatArray, Labels, Weights
from pykmeans.backends.jobs import FitJob, FitResult, RandomSwapJob
from pykmeans.backends.protocol import LocalBackend
from pykmeans.reference.bfr import (
    CENTERS_PER_CLUSTER,
    COMPRESSION_RATIO,
    LLOYD_STEPS,
    choose_center_count,
)

# The most rows in a block, as a multiple of the summary's capacity.
BLOCK_RATIO = 32
SEEDING_ROUNDS = 4
# A search compares k-means++ seedings, with this many trials for each seed, after a few steps.
SEARCH_STARTS, SEARCH_TRIALS, SEARCH_STEPS = 4, 16, 10
# Then it makes a random swap for this many new rows, and repairs it by passes of Hartigan-Wong.
ROWS_PER_SWAP, MAX_SWAPS_PER_CLUSTER, SWAP_PASSES = 500, 4, 5
# More rows never lower the optimal inertia, so below this growth a new search can gain little.
MAX_INERTIA_GROWTH = 1.005


class Summary(NamedTuple):
    """Subclusters that partition the rows so far. A retained row is a subcluster of its own."""

    means: FloatArray
    weights: FloatArray
    inertia: float = 0.0
    """The weighted sum of squared distances from the rows to the means of their subclusters."""


def concatenate_summaries(*parts: Summary) -> Summary:
    """The summary of the rows of all `parts`."""
    means, weights, inertias = zip(*parts, strict=True)
    return Summary(np.concatenate(means), np.concatenate(weights), sum(inertias))


def merge_points(
    backend: LocalBackend, points: FloatArray, weights: Weights, labels: Labels, centers: Centers
) -> Summary:
    """One subcluster for each label that occurs. `labels` are indices into `centers`."""
    totals = np.bincount(labels, weights, len(centers)).astype(np.float64)
    means = compute_means(backend, points, weights, labels, centers)
    inertia = backend.compute_inertia(points, weights, means, labels)
    return Summary(means[totals > 0], totals[totals > 0], inertia)


def find_discarded_rows(
    rows: FloatArray, labels: Labels, sample: FloatArray, fit: FitResult, squared_radius: float
) -> NDArray[np.bool_]:
    """Whether each row's squared Mahalanobis distance to its center is within `squared_radius`.

    The variances are those of `sample` about the centers of its `fit`. Those of `rows` would be
    inflated by the outliers that this test must find.
    """
    # A distance that overflows is infinite or NaN, so its row is retained.
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        deviations = np.sqrt(np.square(sample - fit.centers[fit.labels]).mean(axis=0))
        # In a constant column, any other value is outside the radius.
        scales = 1 / np.where((deviations > 0) & (deviations < np.inf), deviations, 1e-300)
        blocks = (
            np.multiply(r, scales, out=r) for r in iterate_residuals(rows, fit.centers, labels)
        )
        return np.concatenate([np.einsum("ij,ij->i", z, z) <= squared_radius for z in blocks])


def draw_seeds(
    backend: LocalBackend,
    points: FloatArray,
    weights: FloatArray,
    count: int,
    k: int,
    generator: np.random.Generator,
) -> FloatArray:
    """Up to `count` seeds for the subclusters of k clusters, from a larger number of `points`.

    Greedy k-means++ takes a pass over the points for each seed. With many seeds for each cluster,
    it suffices to draw them by squared distance in a few rounds, each of one batched search.
    """
    if count < CENTERS_PER_CLUSTER * k:
        draws = draw_plusplus_uniforms(count, compute_default_trials(count), generator)
        return points[backend.select_seed_rows(points, weights, draws)]
    seeds, masses, distances = [], weights, np.full(len(points), np.finfo(float).max)
    for size in np.diff(np.arange(SEEDING_ROUNDS + 1) * count // SEEDING_ROUNDS).tolist():
        indices, _ = draw_priority_sample(masses, size, generator)
        seeds.append(drawn := points[indices[masses[indices] > 0]])
        labels = backend.predict(points, drawn)
        np.minimum(distances, compute_residual_norms(points, drawn, labels), out=distances)
        masses = weights * np.square(distances / (distances.max() or 1))
        if not masses.any():
            break
    return np.concatenate(seeds)


def absorb_block(
    backend: LocalBackend,
    summary: Summary,
    rows: DenseRows,
    weights: Weights,
    capacity: int,
    k: int,
    squared_radius: float,
    generator: np.random.Generator,
) -> Summary:
    """`summary` extended by the finite `rows`, in at most `capacity` subclusters for k clusters."""

    def partition_points(points: FloatArray, point_weights: FloatArray, count: int) -> FitResult:
        seeds = draw_seeds(backend, points, point_weights, count, k, generator)
        return backend.fit(points, point_weights, FitJob(len(seeds), [seeds], LLOYD_STEPS))

    rows = rows.astype(np.float64, copy=False)
    if weights is not None:
        rows, weights = rows[weights > 0], weights[weights > 0]
    if len(rows) > capacity:
        # Primary compression.
        sample = rows[create_batch_sampler(len(rows), weights, generator)(capacity)]
        center_count = choose_center_count(capacity, k, len(summary.means))
        fit = partition_points(sample, np.ones(capacity), center_count)
        labels = backend.predict(rows, fit.centers)
        if (mask := find_discarded_rows(rows, labels, sample, fit, squared_radius)).any():
            discarded = rows.compress(mask, 0), None if weights is None else weights[mask]
            discard_set = merge_points(backend, *discarded, labels[mask], fit.centers)
            summary = concatenate_summaries(summary, discard_set)
            rows, weights = rows[~mask], None if weights is None else weights[~mask]
    retained_set = Summary(rows, np.ones(len(rows)) if weights is None else weights)
    summary = concatenate_summaries(summary, retained_set)
    if len(summary.means) <= capacity:
        return summary
    # Secondary compression.
    fit = partition_points(summary.means, summary.weights, capacity // COMPRESSION_RATIO)
    merged = merge_points(backend, summary.means, summary.weights, fit.labels, fit.centers)
    return merged._replace(inertia=summary.inertia + merged.inertia)


def cluster_summary(
    backend: LocalBackend,
    summary: Summary,
    k: int,
    previous_centers: Centers | None,
    searched_inertia: float,
    new_row_count: int,
    generator: np.random.Generator,
) -> tuple[FloatArray, float]:
    """k centers for the subclusters, and the stream's inertia after the latest search.

    Lloyd's algorithm updates `previous_centers`. If the inertia has outgrown `searched_inertia`, a
    search follows, whose length depends on `new_row_count`. A cluster keeps its index where it can.
    With fewer than k subclusters, centers repeat.
    """
    points, weights, subcluster_inertia = summary
    if len(points) <= k:
        return np.resize(points, (k, points.shape[1])), 0.0

    def run_lloyd(start: Centers) -> FitResult:
        return backend.fit(points, weights, FitJob(k, [start], None, TOLERANCE))

    updated = None if previous_centers is None else run_lloyd(previous_centers.astype(np.float64))
    if updated and subcluster_inertia + updated.inertia < MAX_INERTIA_GROWTH * searched_inertia:
        return updated.centers, searched_inertia
    draws = [draw_plusplus_uniforms(k, SEARCH_TRIALS, generator) for _ in range(SEARCH_STARTS)]
    seeded = backend.fit(points, weights, FitJob(k, draws, SEARCH_STEPS, TOLERANCE))
    start = updated if updated and updated.inertia <= seeded.inertia else seeded
    swap_count = min(new_row_count // ROWS_PER_SWAP, MAX_SWAPS_PER_CLUSTER * k)
    if start is updated and not swap_count:
        return start.centers, subcluster_inertia + start.inertia
    # A subcluster is heavy, so moving it often lowers the inertia where Lloyd's algorithm stops.
    job = RandomSwapJob(k, [(start.centers, draw_key(generator))], "swap", swap_count, SWAP_PASSES)
    best = run_lloyd(backend.run_random_swap(points, weights, job).centers)
    centers = best.centers
    if updated:
        sizes = np.bincount(updated.labels, weights, k).astype(np.float64)
        centers = centers[match_clusters(backend.predict(updated.centers, centers), sizes)]
    return centers, subcluster_inertia + best.inertia
