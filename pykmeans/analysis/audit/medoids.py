"""The audit of KMedoids."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from pykmeans.algorithms.medoid_starts import validate_fixed_medoids
from pykmeans.analysis.audit.base import (
    MAX_BLOCK_VALUES,
    RELATIVE_TOLERANCE,
    Audit,
    Bounds,
    CenterFindings,
    Clustering,
    widen_distances,
)
from pykmeans.analysis.audit.distances import RowDistances
from pykmeans.arrays import scratch
from pykmeans.arrays.types import Indices, densify_rows, get_stored_values

ALL_ROWS = slice(None)
# The swaps are checked for as many rows as take about this many operations, which is seconds.
MAX_SWAP_OPERATIONS = 2_000_000_000
# A stored entry of a sparse matrix takes about this many times as long as a dense one.
SPARSE_COST_FACTOR = 20


class MedoidsAudit(Audit):
    """Each center is its row of X, and the first are the rows `fixed_centers`.

    After a converged search on all rows, no swap of a free medoid lowers the cost.
    """

    center_kind = "medoid"

    def __init__(self, clustering: Clustering, model: Any) -> None:
        super().__init__(clustering)
        self.model, self.metric = model, model._metric
        self.medoids = np.asarray(model.medoid_indices_)
        is_row_index = (self.medoids >= 0) & (self.medoids < len(self.rows))
        if self.medoids.shape != (len(self.centers),) or not is_row_index.all():
            raise ValueError(
                f"medoid_indices_ must be {len(self.centers)} row indices below {len(self.rows)}, "
                f"but is {self.medoids}."
            )
        self.fixed_medoids = validate_fixed_medoids(
            model.fixed_centers, len(self.rows), len(self.medoids)
        )
        distances = RowDistances(self.rows, model._metric)
        self.compute_distances = distances.compute_distances
        self.absolute_error = distances.absolute_error

    def bound_distances(self, indices: Indices) -> Bounds:
        return widen_distances(self.compute_distances(indices, self.medoids), self.absolute_error)

    def compute_inertia(self) -> tuple[float, float]:
        inertia = 0.0
        for block in self.iterate_blocks(np.arange(len(self.rows))):
            distances = self.compute_distances(block, self.medoids)
            inertia += self.weights[block] @ distances[np.arange(len(block)), self.labels[block]]
        return float(inertia), self.compute_tolerance(inertia)

    def compute_tolerance(self, cost: float) -> float:
        """The rounding error that is allowed in `cost`, a weighted sum of distances."""
        return float(RELATIVE_TOLERANCE * cost + self.absolute_error * self.weights.sum())

    def check_centers(self) -> CenterFindings:
        is_wrong = (self.centers != densify_rows(self.rows[self.medoids])).any(axis=1)
        fixed_count = len(self.fixed_medoids)
        is_wrong[:fixed_count] |= self.medoids[:fixed_count] != self.fixed_medoids
        is_sampled = self.metric != "precomputed" and len(self.rows) > self.model.sample_size
        is_local_optimum = bool(self.model.converged_) and not is_sampled
        if is_local_optimum:
            candidates = self.select_swap_candidates()
            is_wrong[self.find_improvable_medoids(candidates)] = True
            coverage = f"{len(candidates):,} of {np.count_nonzero(self.weights):,} rows checked"
            swap = "swap of a free medoid" if fixed_count else "swap"
            note = f"each is a row of X, and no {swap} for a row lowers the inertia ({coverage})"
        else:
            reason = "the search used samples" if is_sampled else "max_iter was reached"
            note = f"each is a row of X, and no more is established, as {reason}"
        wrong_centers = np.flatnonzero(is_wrong).tolist()
        return CenterFindings(wrong_centers, wrong_centers, is_local_optimum, note)

    def select_swap_candidates(self) -> Indices:
        """The rows of positive weight, or a sample if all exceed `MAX_SWAP_OPERATIONS`."""
        candidates, operations = np.flatnonzero(self.weights), 8 * len(self.rows)
        if self.metric != "precomputed":
            cost_factor = SPARSE_COST_FACTOR if issparse(self.rows) else 1
            operations += cost_factor * get_stored_values(self.rows).size
        count = 1 + MAX_SWAP_OPERATIONS // operations
        return np.random.default_rng(0).permutation(candidates)[:count]

    def find_improvable_medoids(self, candidates: Indices) -> Indices:
        """The clusters whose free medoid a row of `candidates` can replace at a lower cost."""
        row_count, k = len(self.rows), len(self.medoids)
        distances = self.compute_distances(ALL_ROWS, self.medoids)
        labels, nearest = distances.argmin(axis=1), distances.min(axis=1, keepdims=True)
        distances[np.arange(row_count), labels] = np.inf
        second_nearest = distances.min(axis=1, keepdims=True)
        membership = csr_array((self.weights, (labels, np.arange(row_count))), (k, row_count))
        cost, min_costs = float(self.weights @ nearest[:, 0]), np.full(k, np.inf)
        for block in scratch.iterate_blocks((len(candidates), row_count), MAX_BLOCK_VALUES):
            distances = self.compute_distances(ALL_ROWS, candidates[block])
            after_addition = np.minimum(distances, nearest)
            removal_losses = membership @ (np.minimum(distances, second_nearest) - after_addition)
            costs = self.weights @ after_addition + removal_losses
            min_costs = np.minimum(min_costs, costs.min(axis=1))
        min_costs[: len(self.fixed_medoids)] = np.inf
        return np.flatnonzero(min_costs < cost - self.compute_tolerance(cost))
