"""Some rows of a table as text and as numbers, from which the rows that are not data are found."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pykmeans.cli.read.table import Table
from pykmeans.tables.numbers import parse_cells

# The edges of a table are its first and last rows: about this many cells each.
EDGE_CELL_COUNT, MIN_EDGE_ROWS, MAX_EDGE_ROWS = 4000, 12, 200


class RowSample:
    """The rows `row_indices` of `table`, in ascending order. Arrays have one row for each."""

    def __init__(self, table: Table, row_indices: NDArray[np.int64]) -> None:
        self.row_indices = row_indices
        columns = table.read_rows(row_indices)
        cells = pl.concat(map(convert_to_text, columns)).str.strip_chars().fill_null("")
        parsed = parse_cells(cells)
        self.text = cells
        """All cells, column after column."""
        self.cells = self.reshape(cells)
        self.is_filled = self.reshape(cells != "")
        self.numbers = np.stack(list(map(self.reshape, parsed.numbers_by_mark.values())))
        """For each decimal mark, the value of each cell, or NaN."""
        self.is_number = np.isfinite(self.numbers).any(axis=0)
        self.is_text = ~self.is_number & ~self.reshape(parsed.is_missing)

    def reshape(self, series: pl.Series) -> NDArray[Any]:
        """Return `series`, which has an entry for each of `text`, as an array of rows."""
        return series.to_numpy().reshape(-1, len(self.row_indices)).T

    def match(self, pattern: str) -> NDArray[np.bool_]:
        """Return for each cell whether it contains the regular expression `pattern`."""
        return self.reshape(self.text.str.contains(pattern))

    def find_numeric_columns(self) -> NDArray[np.intp]:
        """Return the columns with numbers and no more text than numbers, apart from titles."""
        filled_counts = self.is_filled.sum(axis=1)
        is_counted = filled_counts >= min(2, filled_counts.max())
        text_counts = self.is_text[is_counted].sum(axis=0)
        return np.flatnonzero(self.is_number.sum(axis=0) >= np.maximum(1, text_counts))


def read_edge_rows(table: Table) -> RowSample:
    """Return the first and last rows of `table`, which are all rows of a small table."""
    count = min(max(EDGE_CELL_COUNT // table.column_count, MIN_EDGE_ROWS), MAX_EDGE_ROWS)
    last_rows = range(max(count, table.row_count - count), table.row_count)
    return RowSample(table, np.array([*range(min(count, table.row_count)), *last_rows]))


def is_text_dtype(dtype: pl.DataType) -> bool:
    """Whether the cells of `dtype` are strings."""
    return dtype in (pl.String, pl.Categorical, pl.Enum)


def convert_to_text(column: pl.Series) -> pl.Series:
    """Return `column` as strings. A cell that is neither text nor a number becomes "true"."""
    if not (is_text_dtype(column.dtype) or column.dtype.is_numeric()):
        # Nested cells and dates out of range cannot be cast.
        return column.is_not_null().cast(pl.String).replace("false", None)
    return column if column.dtype == pl.String else column.cast(pl.String)


def is_blank(columns: pl.Expr) -> pl.Expr:
    """Return an expression for whether each cell of `columns` is null or only whitespace."""
    return columns.cast(pl.String).str.strip_chars().fill_null("") == ""


def find_rows(table: Table, column_indices: Sequence[int], condition: pl.Expr) -> NDArray[np.int64]:
    """Return the indices of the rows, not yet excluded, that meet `condition` on these columns."""
    matches = np.concatenate(
        [
            first_row + cells.select(condition).to_series().arg_true().cast(pl.Int64).to_numpy()
            for first_row, cells in table.iter_original_batches(column_indices)
        ]
    )
    return matches[~is_excluded(table, matches)]


def is_excluded(table: Table, row_indices: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Return for each of `row_indices` whether it is in `table.excluded_rows`."""
    return np.array([index in table.excluded_rows for index in row_indices.tolist()], bool)
