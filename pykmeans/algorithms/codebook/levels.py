"""Finds k centers in two levels, and then refines them."""

import heapq
import math
from collections.abc import Sequence

import numpy as np

from pykmeans import progress
from pykmeans.algorithms.codebook.plan import MIN_STEPS_FOR_SECOND_RUN, Plan
from pykmeans.algorithms.codebook.sample import Sample
from pykmeans.algorithms.draws import (
    compute_default_trials,
    convert_to_probabilities,
    draw_plusplus_uniforms,
)
from pykmeans.algorithms.generators import draw_key
from pykmeans.arrays.labels import sort_by_label
from pykmeans.arrays.types import Centers, FloatArray, Indices, Labels
from pykmeans.backends.jobs import BatchJob, FitJob, FitResult, KeyedSeeding, NeighborJob, Start
from pykmeans.backends.protocol import LocalBackend

TOL = 1e-4
ROWS_PER_GROUP, GROUP_STEPS = 96, 5
# In more columns, a seed that is a row attracts almost no other row, and a few groups get all.
MAX_ROW_SEED_COLUMNS = 16
# In more columns, clusters of equal size give an index a higher recall, at about the same inertia.
MAX_INERTIA_SHARE_COLUMNS = 16
NEIGHBOR_COUNT = 96
# The second level reports its progress after each part of the sample of about this many values.
VALUES_PER_BATCH = 1 << 26


class CodebookTrainer:
    """Runs `plan` on `sample`. If `is_spherical`, the rows and the centers have unit length."""

    def __init__(
        self,
        backend: LocalBackend,
        sample: Sample,
        plan: Plan,
        is_spherical: bool,
        generator: np.random.Generator,
    ) -> None:
        self.backend, self.kernels = backend, backend.get_codebook_backend()
        self.sample, self.plan, self.generator = sample, plan, generator
        self.is_spherical = is_spherical

    def find_centers(self, k: int) -> tuple[Centers, Labels]:
        """Run all stages. Returns k centers, and for each row of the sample a nearby center."""
        plan, sample = self.plan, self.sample
        if plan.group_count == 1:
            start = draw_plusplus_uniforms(k, plan.trial_count, self.generator)
            return self.run_lloyd(sample, k, [start], plan.cluster_steps)[:2]
        centers, labels = self.cluster_groups(*self.find_groups(), k)
        if plan.neighbor_steps:
            _, neighbors = self.kernels.find_nearest_centers(
                centers, centers, min(k, NEIGHBOR_COUNT)
            )
            job = NeighborJob(centers, labels, neighbors, plan.neighbor_steps, self.is_spherical)
            centers, labels = self.kernels.run_neighbor_steps(*sample, job)
        if not plan.full_steps:
            return centers, labels
        starts: list[Start] = [centers]
        if plan.full_steps >= MIN_STEPS_FOR_SECOND_RUN:
            starts.append(draw_plusplus_uniforms(k, compute_default_trials(k), self.generator))
        return self.run_lloyd(sample, k, starts, plan.full_steps)[:2]

    def run_lloyd(self, sample: Sample, k: int, starts: list[Start], step_count: int) -> FitResult:
        """Up to `step_count` steps of Lloyd's algorithm on `sample`, from the best of `starts`."""
        fit = self.backend.fit_spherical if self.is_spherical else self.backend.fit
        return fit(*sample, FitJob(k, starts, step_count, TOL))

    def find_groups(self) -> tuple[Labels, FloatArray]:
        """The first level: each row's group, and each group's relative share of the centers."""
        rows, group_count = self.sample.rows, self.plan.group_count
        subsample = self.sample.draw_subsample(ROWS_PER_GROUP * group_count, self.generator)
        start: Start = KeyedSeeding("random-partition", draw_key(self.generator), 1)
        if rows.shape[1] <= MAX_ROW_SEED_COLUMNS:
            start = draw_plusplus_uniforms(group_count, 2, self.generator)
        result = self.run_lloyd(subsample, group_count, [start], GROUP_STEPS)
        groups = self.backend.predict(rows, result.centers)
        row_counts = np.bincount(groups, minlength=group_count)
        if rows.shape[1] > MAX_INERTIA_SHARE_COLUMNS:
            # A very small group is usually one of scattered outliers.
            return groups, np.maximum(row_counts, row_counts.mean() / 4)

        used_groups, inertias = np.flatnonzero(row_counts), np.zeros(group_count)
        starts = [[result.centers[group : group + 1].copy()] for group in used_groups]
        job = create_batch_job(
            sort_by_label(groups), row_counts[used_groups], np.ones_like(used_groups), starts, 1
        )
        inertias[used_groups] = self.kernels.fit_batch(*self.sample, job).inertias
        if not 0 < inertias.max() < math.inf:
            return groups, row_counts.astype(np.float64)
        return groups, flatten_costs(convert_to_probabilities(inertias), rows.shape[1])

    def cluster_groups(self, groups: Labels, shares: FloatArray, k: int) -> tuple[Centers, Labels]:
        """The second level: k centers, divided among the `groups` by `shares`, and the labels."""
        rows, plan, order = self.sample.rows, self.plan, sort_by_label(groups)
        sizes = np.bincount(groups, minlength=len(shares))
        sizes, shares = sizes[sizes > 0], shares[sizes > 0]
        counts = allocate_centers(k, shares, sizes)
        first_rows, first_centers = np.r_[0, sizes.cumsum()], np.r_[0, counts.cumsum()]
        centers, labels = [], np.empty(len(groups), np.int32)
        batch_count = min(len(sizes), 1 + rows.size // VALUES_PER_BATCH)
        for batch in np.array_split(np.arange(len(sizes)), batch_count):
            progress.report_fraction(batch[0] / len(sizes), f"group {batch[0] + 1} of {len(sizes)}")
            starts = [
                [draw_plusplus_uniforms(count, plan.trial_count, self.generator)]
                for count in counts[batch].tolist()
            ]
            start, stop = first_rows[batch[0]], first_rows[batch[-1] + 1]
            row_indices = order[start:stop]
            job = create_batch_job(
                row_indices, sizes[batch], counts[batch], starts, plan.cluster_steps
            )
            result = self.kernels.fit_batch(
                *self.sample, job._replace(algorithm="spherical") if self.is_spherical else job
            )
            centers.append(result.centers)
            labels[row_indices] = result.labels + first_centers[batch].repeat(sizes[batch])
        return np.concatenate(centers), labels


def create_batch_job(
    row_indices: Indices,
    row_counts: Indices,
    cluster_counts: Indices,
    starts: Sequence[Sequence[Start]],
    step_count: int,
) -> BatchJob:
    """A job of Lloyd's algorithm, with a problem for each of `row_counts` in `row_indices`."""
    sizes = np.column_stack([row_counts, cluster_counts]).astype(np.uint32)
    return BatchJob(row_indices.astype(np.int32), sizes, starts, step_count, TOL)


def flatten_costs(costs: FloatArray, column_count: int) -> FloatArray:
    """`costs` to the power of about d / (d + 2), to which the best center counts are proportional.

    Only square roots are used, because other powers are not rounded alike on every platform.
    """
    roots = np.sqrt(costs)
    return roots if column_count <= 3 else roots * np.sqrt(roots)


def allocate_centers(k: int, shares: FloatArray, sizes: Indices) -> Indices:
    """Divide k centers among groups in proportion to `shares`, by the method of Sainte-Laguë.

    Each group gets at least one center, and at most its entry of `sizes`.
    """
    counts, share_list, size_list = [1] * len(sizes), shares.tolist(), sizes.tolist()
    queue = [(-share_list[group] / 1.5, group) for group in np.flatnonzero(sizes > 1).tolist()]
    heapq.heapify(queue)
    for _ in range(k - len(counts)):
        _, group = heapq.heappop(queue)
        counts[group] += 1
        if counts[group] < size_list[group]:
            heapq.heappush(queue, (-share_list[group] / (counts[group] + 0.5), group))
    return np.array(counts)
