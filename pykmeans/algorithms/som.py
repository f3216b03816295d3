"""The initial centers, the radii and the U-matrix of a self-organizing map."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pykmeans.algorithms.sampling import find_quantile_indices
from pykmeans.arrays.principal_plane import compute_principal_axes
from pykmeans.arrays.types import Centers, DenseRows, FloatArray, get_center_dtype
from pykmeans.backends.jobs import GridShape
from pykmeans.thread_limit import limit_blas_threads

MAX_PCA_ROWS = 2000
GOLDEN_RATIO = (1 + math.sqrt(5)) / 2
# Fixed, because the last bits of a matrix product depend on it.
BLAS_THREAD_COUNT = 1


def list_ordering_radii(radius: float, final_radius: float, step_count: int) -> list[float]:
    """The radii of `step_count` steps, which fall on a parabola toward `final_radius`."""
    fractions = (remaining / step_count for remaining in range(step_count, 0, -1))
    return [final_radius + fraction**2 * (radius - final_radius) for fraction in fractions]


def spread_on_principal_plane(rows: DenseRows, masses: FloatArray, shape: GridShape) -> Centers:
    """A regular grid of centers around the mean, with its longer side on the first principal axis.

    It extends one standard deviation in each direction. `masses` are the weights of the rows.
    """
    indices = np.flatnonzero(masses)
    if len(indices) > MAX_PCA_ROWS:
        # Unlike a fixed stride, these fractions cannot coincide with a period in the rows.
        indices = find_quantile_indices(masses, np.arange(MAX_PCA_ROWS) * GOLDEN_RATIO % 1)
        fractions = np.full(MAX_PCA_ROWS, 1 / MAX_PCA_ROWS)
    else:
        fractions = masses[indices] / masses.sum()
    mean = np.einsum("i,ij->j", fractions, rows[indices])
    # A column of zeros gives rows of one column a second axis.
    centered = np.column_stack([rows[indices] - mean, np.zeros(len(indices))])
    scale = abs(centered).max() or 1.0
    with limit_blas_threads(BLAS_THREAD_COUNT), np.errstate(invalid="ignore"):
        axes = compute_principal_axes(centered / scale, fractions)[0]
        axes *= np.sqrt(fractions @ (centered @ axes.T) ** 2)[:, None]
    # The grid is sheared by one step, so that its units differ even if the rows are on a line.
    long_side, short_side = max(shape), min(shape)
    first = space_evenly(long_side * short_side).reshape(long_side, short_side, 1)
    grid = mean + first * axes[0, :-1] + space_evenly(short_side)[:, None] * axes[1, :-1]
    grid = grid if shape[0] == long_side else grid.swapaxes(0, 1)
    limit = np.finfo(dtype := get_center_dtype(rows)).max
    return np.ascontiguousarray(grid.reshape(-1, len(mean)).clip(-limit, limit), dtype)


def space_evenly(count: int) -> FloatArray:
    """The midpoints of `count` equal parts of the interval from −1 to 1."""
    return np.arange(1 - count, count, 2) / count


def compute_u_matrix(grid: NDArray[Any]) -> FloatArray:
    """The mean distance from each center in `grid[y, x]` to the adjacent ones, or 0 if none."""
    totals, counts = np.zeros((2, *grid.shape[:2]))
    every, head, tail = slice(None), slice(-1), slice(1, None)
    # Pairs of units along a row, a column, and the two diagonals.
    for first, second in [
        ((every, head), (every, tail)),
        ((head, every), (tail, every)),
        ((head, head), (tail, tail)),
        ((head, tail), (tail, head)),
    ]:
        first_centers, second_centers = grid[first], grid[second]
        differences = np.subtract(first_centers, second_centers, dtype=float)
        distances = np.linalg.norm(differences, axis=2)
        for units in (first, second):
            totals[units] += distances
            counts[units] += 1
    return np.asarray(totals / np.maximum(counts, 1))
