"""Reduces a table to a sample that does not depend on how its rows were recorded.

The sample is the same for any order of the rows, with or without constant columns, and however
often the table is repeated. Rounded values are spread over their rounding intervals.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.extmath import randomized_svd

from pykmeans.algorithms.sampling import find_quantile_indices
from pykmeans.arrays import scratch
from pykmeans.arrays.distinct_rows import find_row_order
from pykmeans.arrays.types import DenseRows, FloatArray, Indices, Weights

MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS, SAMPLE_CELLS = 5_000, 50_000, 2_000_000
MAX_AXES = 128
# A row whose weight is below this fraction of one observation is left out.
NEGLIGIBLE_WEIGHT = 0.01
# With more possible rows than this for each distinct row, equal rows are not due to rounding.
MAX_GRID_CELLS_PER_ROW = 20
# A column with fewer distinct values may hold codes of groups, and not rounded measurements.
MIN_SCALE_LEVELS = 5
MAX_POINT_MASS_COUNT, MIN_POINT_MASS_REPEATS = 20, 5


class Observations(NamedTuple):
    """Unweighted rows that represent a table in statistical tests."""

    values: FloatArray
    """The columns that vary, with rounding undone, centered and scaled by one factor."""
    row_indices: Indices
    """The row of the table behind each observation."""
    weights: FloatArray
    """The total weight of the table's rows that each observation stands for."""
    point_mass_labels: Indices | None = None
    """If the table is a few often repeated rows, which of those each observation is."""


def draw_observations(
    rows: DenseRows, weights: Weights, generator: np.random.Generator
) -> Observations:
    """The `Observations` for `rows`, where a weight counts as that many equal rows."""
    columns = find_varying_columns(rows, weights)
    if not len(columns):
        first_row = 0 if weights is None else int(weights.argmax())
        return Observations(np.zeros((1, 1)), np.array([first_row]), np.ones(1))
    max_size = int(np.clip(SAMPLE_CELLS // len(columns), MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS))
    indices, totals = merge_equal_rows(rows, weights, columns)
    is_complete = len(indices) <= max_size
    # The sample has the row of highest weight, which may be a group by itself.
    sample = np.union1d(np.arange(min(len(indices), max_size)), [totals.argmax()])
    values = rows[indices[sample]].take(columns, axis=1).astype(np.float64)
    # Unlike the order by hash, this one does not depend on the columns' units.
    order = find_row_order(values)
    values, indices, totals = values[order], indices[sample[order]], totals[sample[order]]

    levels = [np.unique(column) for column in values.T]
    if is_complete and is_histogram(levels, len(values)):
        # A table that is listed twice is no stronger evidence than one that is listed once.
        size = round(min(max_size, totals.sum() / max(1, totals.min())))
        selected = find_quantile_indices(totals, (np.arange(size) + 0.5) / size)
        selected_weights = np.full(size, totals.sum() / size)
    else:
        selected = np.flatnonzero(totals >= NEGLIGIBLE_WEIGHT)
        selected_weights = totals[selected]
    point_mass_labels = selected if are_point_masses(levels, totals) else None
    values = values[selected]
    undo_rounding(values, levels, generator)
    values -= values.mean(axis=0)
    values /= np.abs(values).max() or 1
    if min(values.shape) > MAX_AXES:
        vectors, singular_values, _ = randomized_svd(values, MAX_AXES, n_iter=2, random_state=0)
        values = vectors * singular_values
    return Observations(values, indices[selected], selected_weights, point_mass_labels)


def find_varying_columns(rows: DenseRows, weights: Weights) -> Indices:
    """The indices of the columns that are not constant on the rows of positive weight."""
    reference_row = rows[0 if weights is None else weights.argmax()]
    is_varying = np.zeros(rows.shape[1], bool)
    for block in scratch.iterate_blocks(rows.shape):
        values = rows[block] if weights is None else rows[block][weights[block] > 0]
        is_varying |= (values != reference_row).any(axis=0)
        if is_varying.all():
            break
    return np.flatnonzero(is_varying)


def merge_equal_rows(
    rows: DenseRows, weights: Weights, columns: Indices
) -> tuple[Indices, FloatArray]:
    """The index and the total weight of each distinct row of positive weight.

    They are ordered by a hash of their values in `columns`, so any prefix is a uniform sample.
    """
    hashes = np.empty(len(rows), np.uint64)
    keys = np.random.PCG64(0).random_raw(len(columns)) | np.uint64(1)
    for block in scratch.iterate_blocks(rows.shape):
        # Adding zero turns -0.0 into +0.0.
        bits = np.add(rows[block].take(columns, axis=1), 0.0, dtype=np.float64).view(np.uint64)
        hashes[block] = mix_bits(mix_bits(bits) * keys).sum(axis=1)
    _, indices, inverse = np.unique(mix_bits(hashes), return_index=True, return_inverse=True)
    totals = np.bincount(inverse, weights).astype(np.float64)
    return indices[totals > 0], totals[totals > 0]


def mix_bits(words: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """A bijection of 64-bit `words` in which the high bits affect the low ones, and vice versa."""
    return (words ^ (words >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)


def is_histogram(levels: list[FloatArray], distinct_row_count: int) -> bool:
    """Whether the rows lie on a grid so coarse that their repeats measure the density.

    `levels` has each column's distinct values. On a finer grid, equal rows are copies.
    """
    if math.prod(map(len, levels)) > MAX_GRID_CELLS_PER_ROW * distinct_row_count:
        return False
    return all(len(column) < distinct_row_count or is_evenly_spaced(column) for column in levels)


def are_point_masses(levels: list[FloatArray], totals: FloatArray) -> bool:
    """Whether the distinct rows, of the weights `totals`, are few, repeated and on no grid."""
    if len(totals) > MAX_POINT_MASS_COUNT or totals.min() < MIN_POINT_MASS_REPEATS:
        return False
    is_regular = [is_evenly_spaced(column) for column in levels if len(column) > 2]
    return not (is_regular and all(is_regular))


def is_evenly_spaced(levels: FloatArray) -> bool:
    """Whether most steps between the ascending `levels` are within 35% of the previous step.

    That holds for rounded values and for their logarithms, but not for random values.
    """
    return len(levels) > 2 and bool(np.median(np.abs(np.diff(np.log(np.diff(levels))))) < 0.3)


def undo_rounding(
    values: FloatArray, levels: list[FloatArray], generator: np.random.Generator
) -> None:
    """Move each of `values`, in place, to a random point of the interval that rounds to it.

    `levels` has each column's distinct values, in ascending order.
    """
    spreads = values.std(axis=0)
    second_spread, max_spread = np.sort(np.r_[0, spreads])[-2:]
    for column, column_levels, spread in zip(values.T, levels, spreads, strict=True):
        if len(column_levels) == 1:
            continue
        steps = compute_rounding_steps(column_levels)
        if len(column_levels) < MIN_SCALE_LEVELS and len(levels) > 1:
            # Such a step separates groups if it dwarfs the spread of every other column.
            steps = np.minimum(steps, 4 * (second_spread if spread == max_spread else max_spread))
        # A search is several times faster for ascending keys.
        order, level_indices = np.argsort(column), np.empty(len(column), np.intp)
        level_indices[order] = np.searchsorted(column_levels, column[order])
        below, above = steps[level_indices] / 2, steps[level_indices + 1] / 2
        column += generator.random(len(column)) * (below + above) - below


def compute_rounding_steps(levels: FloatArray) -> FloatArray:
    """The rounding step below each of the ascending `levels`, and that above the last.

    Between two levels it is their difference, unless that is over twice a neighboring difference
    and so is a gap in the data.
    """
    differences = np.diff(levels)
    padded = np.r_[np.inf, differences, np.inf]
    neighbors = np.minimum(padded[:-2], padded[2:])
    return np.pad(np.where(differences > 2 * neighbors, neighbors, differences), 1, mode="edge")
