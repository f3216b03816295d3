"""Finds the few distant rows that dominate the inertia, which a uniform sample would miss."""

from collections.abc import Callable

import numpy as np

from pykmeans.algorithms.codebook.nonempty import DISTANCE_MARGIN
from pykmeans.algorithms.draws import convert_to_probabilities
from pykmeans.arrays.residuals import compute_residual_norms
from pykmeans.arrays.types import Centers, DenseRows, FloatArray, Indices, Weights, get_center_dtype

# An outlier is over this many median distances from the median row.
MIN_OUTLIER_RADII = 4
PILOT_ROW_COUNT = 128


def find_outliers(
    sample_rows: DenseRows,
    compute_distances: Callable[[Centers], FloatArray],
    gather_rows: Callable[[Indices], DenseRows],
    max_count: int,
) -> Indices:
    """The indices of up to `max_count` rows that are farthest outside the bulk of `sample_rows`.

    `compute_distances` gives the distance of every row from one center.
    """
    pilot = sample_rows[:: -(-len(sample_rows) // PILOT_ROW_COUNT)]
    middle = len(pilot) // 2
    center = np.sort(pilot, axis=0)[middle : middle + 1].astype(get_center_dtype(pilot))

    def compute_radii(rows: DenseRows) -> FloatArray:
        return compute_residual_norms(rows, center, np.zeros(len(rows), np.intp))

    min_radius = MIN_OUTLIER_RADII * float(np.sort(compute_radii(pilot))[middle])
    # Backends round distances differently, so theirs only narrow down the rows.
    distances = compute_distances(center)
    candidates = np.flatnonzero(distances > min_radius * (1 - DISTANCE_MARGIN))
    if len(candidates) > max_count:
        cutoff = np.partition(distances[candidates], -max_count)[-max_count]
        candidates = candidates[distances[candidates] >= cutoff * (1 - DISTANCE_MARGIN)]
    if not len(candidates):
        return candidates
    radii = compute_radii(gather_rows(candidates))
    farthest = np.argsort(-radii, kind="stable")[:max_count]
    return np.compress(radii[farthest] > min_radius, candidates[farthest])


def add_outliers(
    indices: Indices, weights: Weights, outliers: Indices, row_weights: Weights, row_count: int
) -> tuple[Indices, FloatArray]:
    """The result of `draw_sample_indices` plus `outliers`, each of which represents only itself."""
    if weights is None or row_weights is None:
        weights = np.ones(len(indices))
        outlier_weights = np.full(len(outliers), len(indices) / row_count)
    else:
        outlier_weights = convert_to_probabilities(row_weights)[outliers]
    merged_indices, positions = np.unique(np.r_[outliers, indices], return_index=True)
    return merged_indices, np.r_[outlier_weights, weights][positions]
