"""Divides observations into separate groups, top down.

A part is clustered into more and more cells, and neighboring cells are merged unless the density
has a valley between them. The merged partition that most improves the BIC splits the part.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

from pykmeans.algorithms.draws import draw_starts
from pykmeans.algorithms.groups.merging import SeparationTest, merge_neighbors
from pykmeans.algorithms.groups.normality import is_gaussian_pair
from pykmeans.algorithms.groups.observations import Observations, draw_observations
from pykmeans.algorithms.groups.principal_axes import project_on_principal_axes
from pykmeans.algorithms.groups.valley import has_valley
from pykmeans.arrays.labels import sort_by_label
from pykmeans.arrays.types import (
    Centers,
    DenseRows,
    FloatArray,
    Indices,
    Labels,
    Weights,
    get_center_dtype,
)
from pykmeans.backends.jobs import FitJob, FitResult
from pykmeans.backends.protocol import LocalBackend
from pykmeans.thread_limit import limit_blas_threads

# The search has its own seed, so that its result is a function of the rows alone.
SEED = 0
CELL_COUNTS = 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256
MIN_ROWS_PER_CELL = 3
# Every part may have this many cells. A larger part gets more, in proportion to its rows.
BASE_CELL_COUNT = 16
MAX_PART_AXES = 32
# A repeated row is a group if it has this share of its group's weight, this multiple of the median
# weight, and this many root-mean-square radii of the group to its nearest row.
MIN_ISOLATED_SHARE, MIN_ISOLATED_REPEATS, MIN_ISOLATED_RADII = 0.05, 10, 2


class Groups(NamedTuple):
    """The separate groups of a table."""

    observations: Observations
    members: list[Indices]
    """For each group, the indices of its observations."""

    def compute_centers(self, rows: DenseRows, max_count: int) -> Centers:
        """The groups' means in the table `rows`, after merging them down to `max_count` groups."""
        members = merge_neighbors(self.observations.values, self.members, min_count=max_count)
        row_indices = self.observations.row_indices
        means = [rows[row_indices[group]].mean(axis=0, dtype=np.float64) for group in members]
        return np.array(means, get_center_dtype(rows))


# BLAS rounds differently on different thread counts.
@limit_blas_threads(1)
@np.errstate(under="ignore")
def find_groups(
    backend: LocalBackend, rows: DenseRows, weights: Weights, alpha: float | None = None
) -> Groups:
    """The groups of `rows` that have a valley of density between each two neighbors.

    With `alpha`, two neighbors together must also fail the test of normality at that level.
    """

    def are_separate(left: FloatArray, right: FloatArray, other_centers: FloatArray) -> bool:
        """Whether the clusters with the rows `left` and `right` must not be merged."""
        return has_valley(left, right, other_centers) and (
            alpha is None or not is_gaussian_pair(left, right, alpha)
        )

    generator = np.random.default_rng(SEED)
    observations = draw_observations(rows, weights, generator)
    values = observations.values
    pending_parts, members = [np.arange(len(values))], []
    while pending_parts:
        part = pending_parts.pop()
        if clusters := split_part(backend, values[part], len(values), are_separate, generator):
            pending_parts += [part[cluster] for cluster in clusters]
        else:
            members.append(part)
    # A split between two sets of groups can cut through a third group.
    members = merge_neighbors(values, members, are_separate, tests_parts=True)
    if len(members) == 1 and observations.point_mass_labels is not None:
        members = list_cluster_members(observations.point_mass_labels)
    members = [part for group in members for part in isolate_repeated_rows(observations, group)]
    return Groups(observations, members)


def isolate_repeated_rows(observations: Observations, group: Indices) -> list[Indices]:
    """`group`, and as a group of its own each often repeated row that lies far outside it.

    Such a row, like the zeros of all inactive customers, is only one observation.
    """
    weights = observations.weights[group]
    is_repeated = weights >= max(
        MIN_ISOLATED_SHARE * weights.sum(), MIN_ISOLATED_REPEATS * np.median(weights)
    )
    if not is_repeated.any():
        return [group]
    others, candidates = observations.values[group[~is_repeated]], group[is_repeated]
    distances = cdist(observations.values[candidates], others).min(axis=1)
    isolated = candidates[distances > MIN_ISOLATED_RADII * np.sqrt(others.var(axis=0).sum())]
    return [np.setdiff1d(group, isolated), *isolated[:, None]]


def split_part(
    backend: LocalBackend,
    values: FloatArray,
    total_count: int,
    are_separate: SeparationTest,
    generator: np.random.Generator,
) -> list[Indices] | None:
    """The best partition of `values` into separate clusters, or None if they are one group.

    `values` is a part of `total_count` observations.
    """
    coordinates = project_on_principal_axes(values, MAX_PART_AXES)
    max_cell_count = min(
        max(BASE_CELL_COUNT, 1.5 * CELL_COUNTS[-1] * len(values) / total_count),
        len(values) / MIN_ROWS_PER_CELL if coordinates.size else 0,
    )
    best_clusters, best_gain, clusters = None, 0.0, list[Indices]()
    for cell_count in CELL_COUNTS:
        # Any groups that these cells have not yet resolved are found within the clusters.
        is_resolved = (
            best_clusters
            and len(clusters) >= len(best_clusters)
            and cell_count > max(BASE_CELL_COUNT, 4 * len(clusters))
        )
        if cell_count > max_cell_count or is_resolved:
            break
        # k centers span k − 1 dimensions. In any further ones, the cells would only fit noise.
        leading = np.ascontiguousarray(coordinates[:, : cell_count - 1])
        cells = list_cluster_members(fit_cells(backend, leading, cell_count, generator).labels)
        clusters = merge_neighbors(leading, cells, are_separate)
        if len(clusters) == 1:
            continue
        if (gain := compute_bic_gain(leading, clusters, total_count)) > best_gain:
            best_clusters, best_gain = clusters, gain
    return best_clusters


def fit_cells(
    backend: LocalBackend, values: FloatArray, k: int, generator: np.random.Generator
) -> FitResult:
    """A quick k-means fit of `values`, with restarts only if k is small."""
    starts = draw_starts(values, None, k, "k-means++", 3 if k < BASE_CELL_COUNT else 1, generator)
    return backend.fit(values, None, FitJob(k, starts, max_iter=20, tol=1e-3))


def list_cluster_members(labels: Labels | Indices) -> list[Indices]:
    """For each label that occurs, the indices at which it occurs."""
    order = sort_by_label(labels)
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


def compute_bic_gain(coordinates: FloatArray, clusters: list[Indices], total_count: int) -> float:
    """The BIC of one Gaussian minus that of a mixture of `clusters` with one shared covariance.

    The penalty is that for `total_count` rows. The columns of `coordinates` must be centered and
    uncorrelated. The gain is minus infinity if there are too few rows to estimate the covariance.
    """
    (n, d), k = coordinates.shape, len(clusters)
    if n - k <= d:
        return -math.inf
    # In these units the covariance of all rows is the identity.
    z_scores = coordinates / coordinates.std(axis=0)
    shares = np.array([len(cluster) for cluster in clusters]) / n
    means = np.array([z_scores[cluster].mean(axis=0) for cluster in clusters])
    variances, axes = np.linalg.eigh(np.eye(d) - (means.T * shares) @ means)
    variances = np.maximum(variances, 1e-12)
    whitening = axes / np.sqrt(variances)
    log_densities = cdist(z_scores @ whitening, means @ whitening, "sqeuclidean") / -2
    log_likelihood = logsumexp(log_densities + np.log(shares), axis=1).sum()
    deviance_gain = 2 * log_likelihood + n * (d - np.log(variances).sum())
    return float(deviance_gain - (k - 1) * (d + 1) * math.log(total_count))
