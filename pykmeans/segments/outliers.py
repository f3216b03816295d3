"""Finds cells that dominate their column, and new cells that lie far outside the training data."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pykmeans.arrays import scratch
from pykmeans.arrays.scaling import compute_moments, compute_signed_log
from pykmeans.arrays.types import FloatArray
from pykmeans.tables.schema import CodedTable

SAMPLE_CELLS, MIN_SAMPLE_ROWS = 200_000, 1000
# With fewer rows, a single distant one may as well be a cluster.
MIN_ROWS = 8
# An extreme cell is outside the central range by more than this many times its width.
EXTREME_WIDTHS = 2


class CellGroup(NamedTuple):
    """Cells of one column that lie outside a range."""

    column_index: int
    cell_count: int
    row_index: int
    """That of the cell that is farthest outside."""
    low: float
    high: float
    """The range of the ordinary cells, or of the training data."""


def find_cells_outside(values: NDArray[Any], ranges: FloatArray, margin: float) -> list[CellGroup]:
    """A group for each column with cells more than `margin` times its range's width outside it.

    `ranges` has each column's low end in its first row, and its high end in the second.
    """
    counts, row_indices = np.zeros((2, values.shape[1]), np.intp)
    max_excesses = np.zeros(values.shape[1])
    with np.errstate(over="ignore", invalid="ignore"):
        low, high = ranges + margin * np.diff(ranges, axis=0) * [[-1], [1]]
        for rows in scratch.iterate_blocks(values.shape):
            block = values[rows]
            if (is_outside := (block < low) | (block > high)).any():
                excesses = np.where(is_outside, np.maximum(low - block, block - high), 0)
                counts += is_outside.sum(axis=0)
                is_farthest = excesses.max(axis=0) > max_excesses
                row_indices[is_farthest] = rows.start + excesses.argmax(axis=0)[is_farthest]
                max_excesses = np.maximum(max_excesses, excesses.max(axis=0))
    return [
        CellGroup(index, int(counts[index]), int(row_indices[index]), *ranges[:, index].tolist())
        for index in np.flatnonzero(counts).tolist()
    ]


def find_dominant_cells(table: CodedTable, scale: str) -> list[CellGroup]:
    """The extreme cells of each column of numbers in which they hold over half of the variance.

    The central range omits 1% of the cells at each end, and up to three cells in a small table.
    With the `scale` "log", the variance is that of the logarithms.
    """
    values = table.values
    sample_size = max(MIN_SAMPLE_ROWS, SAMPLE_CELLS // values.shape[1])
    sample = np.sort(values[:: 1 + len(values) // sample_size].astype(np.float64), axis=0)
    counts = np.count_nonzero(~np.isnan(sample), axis=0)
    trimmed_counts = np.maximum(counts // 100, np.clip(counts // 10, 1, 3))
    ends = np.clip([trimmed_counts, counts - 1 - trimmed_counts], 0, len(sample) - 1)
    ranges = np.take_along_axis(sample, ends, axis=0)
    is_number = np.array([column.kind == "number" for column in table.columns])
    ranges[:, ~is_number | (counts < MIN_ROWS)] = np.nan

    def is_dominant(group: CellGroup) -> bool:
        if (
            group.low == group.high
            and abs(values[group.row_index, group.column_index] - group.low) == 1
        ):
            # A flag that is seldom set.
            return False
        column, margin = sample[:, group.column_index], EXTREME_WIDTHS * (group.high - group.low)
        ordinary = column[(group.low - margin <= column) & (column <= group.high + margin)]
        cells = values[:, group.column_index, None]
        deviation = compute_moments(cells, apply_log=scale == "log")[1][0]
        ordinary = compute_signed_log(ordinary) if scale == "log" else ordinary
        return bool(compute_moments(ordinary[:, None])[1][0] < deviation * np.sqrt(0.5))

    return list(filter(is_dominant, find_cells_outside(values, ranges, EXTREME_WIDTHS)))


def compute_ranges(table: CodedTable) -> FloatArray:
    """The minimum and maximum of each column of numbers, as two rows, and NaN for other columns.

    They are rounded outward to two digits of their difference, so that a model reveals no cell.
    """
    low, high = np.full((2, len(table.columns)), np.nan)
    for rows in scratch.iterate_blocks(table.values.shape):
        columns = np.ascontiguousarray(table.values[rows].T)
        low = np.fmin(low, np.fmin.reduce(columns, axis=1))
        high = np.fmax(high, np.fmax.reduce(columns, axis=1))
    with np.errstate(all="ignore"):
        unit = 10 ** np.floor(np.log10(high - low) - 1)
        rounded = np.array([np.floor(low / unit), np.ceil(high / unit)]) * unit
    ranges = np.array([np.fmin(rounded[0], low), np.fmax(rounded[1], high)])
    ranges[:, [column.kind != "number" for column in table.columns]] = np.nan
    return ranges


def find_drifted_cells(values: NDArray[Any], ranges: FloatArray) -> list[CellGroup]:
    """The cells of new rows that lie far outside the training data's `ranges`, by column.

    A cell is far if it is outside by more than the range's width. If most of a column's cells are
    outside at all, as after a change of unit, they all count.
    """
    outside = find_cells_outside(values, ranges, 0)
    far = find_cells_outside(values, ranges, 1) if outside else []
    shifted = [group for group in outside if group.cell_count > max(len(values) / 2, 4)]
    return sorted({group.column_index: group for group in far + shifted}.values())
