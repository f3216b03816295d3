"""A spool: the decoded cells of a table that exceeds memory, held in a temporary file."""

import tempfile
import weakref
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pykmeans.arrays import scratch

# polars holds a column's entire row group in memory while it reads any part of it. Parquet
# writers limit a row group to this many rows.
MAX_ROW_GROUP_SIZE = 1 << 20


def compute_batch_size(column_count: int) -> int:
    """Return the rows per batch: at least 1,000, as a batch costs a few calls per column."""
    cell_count = min(max(scratch.read_available_memory() // 512, 1 << 19), 1 << 22)
    return max(cell_count // column_count, 1000)


def is_fixed_width(dtype: pl.DataType) -> bool:
    """Whether each cell of `dtype` has the same byte size: numbers, times and booleans."""
    return dtype.is_numeric() or dtype.is_temporal() or dtype == pl.Boolean


class Spool:
    """The cells of `source`, stored as one Arrow stream per column group and batch of rows."""

    def __init__(self, source: pl.LazyFrame, row_count: int) -> None:
        self.schema = source.collect_schema()
        self.row_count = row_count
        self.batch_size = compute_batch_size(len(self.schema))
        self.first_rows = list(range(0, row_count, self.batch_size))
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        # For each column group, the start and end offset of each batch in `file`.
        self.byte_ranges: dict[tuple[str, ...], list[tuple[int, int]]] = {}
        if row_count:
            self.write_columns(source)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return self.row_count, len(self.schema)

    def append_rows(self, cells: pl.DataFrame) -> None:
        """Append the rows `cells` to a spool that was created without rows."""
        byte_ranges = self.byte_ranges.setdefault(tuple(cells.columns), [])
        for batch in cells.iter_slices(self.batch_size):
            byte_ranges.append(self.write_batch(batch))
            self.first_rows.append(self.row_count)
            self.row_count += len(batch)

    def write_batch(self, batch: pl.DataFrame) -> tuple[int, int]:
        """Append `batch` to the temporary file, and return its start and end offset."""
        start = self.file.tell()
        try:
            self.file.write(batch.write_ipc_stream(None).getbuffer())
            self.file.flush()
        except OSError as error:
            raise OSError(error.errno, error.strerror, tempfile.gettempdir()) from None
        return start, self.file.tell()

    def write_columns(self, source: pl.LazyFrame) -> None:
        """Write all columns of `source` to the temporary file, in groups that fit in memory."""
        budget = min(max(scratch.read_available_memory() // 16, 8 << 20), 256 << 20)
        variable_width = [name for name, dtype in self.schema.items() if not is_fixed_width(dtype)]
        fixed_width = [name for name in self.schema if name not in variable_width]
        group_size = max(1, budget // (8 * min(self.row_count, MAX_ROW_GROUP_SIZE)))
        for start in range(0, len(fixed_width), group_size):
            group = source.select(fixed_width[start : start + group_size])
            self.write_column_group(group, MAX_ROW_GROUP_SIZE, budget)
        for name in variable_width:
            self.write_column_group(source.select(name), self.batch_size, budget)

    def write_column_group(self, group: pl.LazyFrame, rows_per_read: int, budget: int) -> None:
        """Append the columns of the lazy frame `group` to the temporary file, batch by batch.

        The first read decodes about `rows_per_read` rows, and later reads about `budget` bytes.
        """
        byte_ranges = self.byte_ranges[tuple(group.collect_schema())] = []
        while (first_row := len(byte_ranges) * self.batch_size) < self.row_count:
            batch_count = max(1, rows_per_read // self.batch_size)
            cells = group.slice(first_row, batch_count * self.batch_size).collect()
            initial_offset = self.file.tell()
            byte_ranges += map(self.write_batch, cells.iter_slices(self.batch_size))
            byte_count = self.file.tell() - initial_offset
            rows_per_read = min(len(cells) * budget // byte_count, 4 * MAX_ROW_GROUP_SIZE)

    def read_batch(self, batch_index: int, names: Sequence[str]) -> pl.DataFrame:
        """Read the columns `names` of one row batch from the temporary file, as a data frame."""
        columns, requested = [], set(names)
        for group, byte_ranges in self.byte_ranges.items():
            if requested.intersection(group):
                start, end = byte_ranges[batch_index]
                self.file.seek(start)
                columns += pl.read_ipc_stream(self.file.read(end - start)).get_columns()
        return pl.DataFrame(columns)[list(names)]

    def iter_batches(self, names: Sequence[str]) -> Iterator[tuple[int, pl.DataFrame]]:
        """Yield the index of each batch's first row, and the batch's columns `names`."""
        for batch_index, first_row in enumerate(self.first_rows):
            yield first_row, self.read_batch(batch_index, names)

    def read_rows(self, row_indices: NDArray[np.int64]) -> pl.DataFrame:
        """Read the rows at the ascending `row_indices` from the temporary file, as a data frame."""
        batch_indices = np.searchsorted(self.first_rows, row_indices, "right") - 1
        parts = []
        for batch_index in np.unique(batch_indices).tolist():
            offsets = row_indices[batch_indices == batch_index] - self.first_rows[batch_index]
            parts.append(self.read_batch(batch_index, list(self.schema))[offsets])
        return pl.concat(parts)
