"""Reads the cells of a table's data rows: in batches, as a sample, or into one array."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pykmeans.arrays import scratch
from pykmeans.cli.read.table import Table

MAX_SAMPLE_ROWS, MIN_SAMPLE_ROWS, SAMPLE_CELL_COUNT = 1000, 50, 100_000
GOLDEN_RATIO = (1 + 5**0.5) / 2


@dataclass
class RowCounter:
    """The number of rows that meet some condition, and the index of the first of them."""

    count: int = 0
    first_index: int = 0

    def add_batch(self, first_row: int, is_match: NDArray[np.bool_]) -> None:
        """Add the true entries of the mask `is_match`, from row `first_row` on, to the count."""
        if not self.count:
            self.first_index = first_row + int(is_match.argmax())
        self.count += int(np.count_nonzero(is_match))


def read_sample(table: Table, column_indices: Sequence[int]) -> pl.DataFrame:
    """Return the given columns in rows from all parts of `table`, or in all rows if it has few."""
    size = min(max(SAMPLE_CELL_COUNT // table.column_count, MIN_SAMPLE_ROWS), MAX_SAMPLE_ROWS)
    if table.row_count <= size:
        rows = np.arange(table.row_count)
    else:
        # A constant stride could coincide with a period of the rows.
        rows = np.sort((np.arange(size) * GOLDEN_RATIO % 1 * table.row_count).astype(np.int64))
    rows = np.array([row for row in dict.fromkeys(rows.tolist()) if row not in table.excluded_rows])
    frames = [
        cells[rows[(rows >= first_row) & (rows < first_row + len(cells))] - first_row]
        for first_row, cells in (
            table.iter_original_batches(column_indices) if column_indices else ()
        )
    ]
    return pl.concat(frames) if frames else pl.DataFrame()


def describe_cell(table: Table, row_index: int, column_index: int) -> str:
    """Return a cell's position and text for an error message: `line 4, column "x": "abc"`."""
    [cell] = table.read_cells(row_index, [column_index])
    return f'{table.format_position(row_index, column_index)}: "{str(cell).strip()[:40]}"'


def stack_frames(frames: Iterator[pl.DataFrame], shape: tuple[int, int]) -> NDArray[np.float64]:
    """Copy the rows of all `frames` into one array of `shape`, in a scratch file if necessary."""
    values, first_row = scratch.allocate_array(shape), 0
    for frame in frames:
        for block in frame.iter_slices(max(1000, (1 << 18) // frame.width)):
            values[first_row : first_row + len(block)] = block.to_numpy()
            first_row += len(block)
    return values
