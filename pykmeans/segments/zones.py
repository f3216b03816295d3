"""How far the rows of each cluster are from its center, for a table of coordinates."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pykmeans.arrays.types import FloatArray, Indices, Labels, Weights
from pykmeans.tables.coordinates import compute_kilometers
from pykmeans.tables.statistics import iterate_labeled_blocks


class ZoneDistances(NamedTuple):
    """Great-circle distances from rows to their center. They are NaN for a cluster without rows."""

    mean_km: FloatArray
    """Weighted, for each cluster."""
    max_km: FloatArray
    overall_mean_km: float
    nearest_rows: Indices
    """The index of each cluster's row that is nearest to its center, or −1."""


def measure_zones(
    degrees: NDArray[Any], centers: NDArray[Any], labels: Labels, weights: Weights
) -> ZoneDistances:
    """The distances from the rows `degrees` to `centers`. Rows labeled −1 are skipped."""
    k = len(centers)
    (sums, totals), nearest_rows = np.zeros((2, k)), np.full(k, -1, np.intp)
    minima, maxima = np.full((2, k), np.nan)
    for rows, _, block_weights in iterate_labeled_blocks(degrees.shape, labels, weights):
        indices = np.flatnonzero(labels[rows] >= 0)
        block_labels, block_weights = labels[rows][indices], block_weights[indices]
        kilometers = compute_kilometers(degrees[rows][indices], centers, block_labels)
        sums += np.bincount(block_labels, block_weights * kilometers, k)
        totals += np.bincount(block_labels, block_weights, k)
        np.fmax.at(maxima, block_labels, kilometers)
        np.fmin.at(minima, block_labels, kilometers)
        is_nearest = kilometers == minima[block_labels]
        nearest_rows[block_labels[is_nearest]] = rows.start + indices[is_nearest]
    with np.errstate(invalid="ignore"):
        return ZoneDistances(sums / totals, maxima, float(sums.sum() / totals.sum()), nearest_rows)
