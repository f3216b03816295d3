"""Finds, drops and fills missing cells, which are NaN in an array of values."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pykmeans.arrays import scratch
from pykmeans.cli.read.data_cells import RowCounter
from pykmeans.cli.read.table import Table
from pykmeans.formatting import format_count
from pykmeans.tables.schema import ColumnFormat


class MissingCells(NamedTuple):
    """The missing cells of the rows that are kept so far."""

    incomplete_rows: RowCounter
    """The rows that have both missing and observed cells."""
    empty_rows: RowCounter
    """The rows without any observed cell."""
    column_counts: NDArray[np.int64]
    """For each column, its missing cells in `incomplete_rows`."""


def find_missing_cells(
    table: Table,
    column_indices: Sequence[int],
    values: NDArray[Any],
    is_kept: NDArray[np.bool_],
    *,
    drops_incomplete_rows: bool,
) -> MissingCells:
    """Return the missing cells of the rows `is_kept`, and clear that mask for the empty rows.

    An infinite value raises `ValueError`, with its position from `table` and `column_indices`.
    """
    incomplete_rows, empty_rows = RowCounter(), RowCounter()
    column_counts = np.zeros(len(column_indices), np.int64)
    for rows in scratch.iterate_blocks(values.shape, 1 << 18):
        if np.isfinite(block := values[rows]).all():
            continue
        for row, column in np.argwhere(np.isinf(block))[:1]:
            position = table.format_position(rows.start + row, column_indices[int(column)])
            raise ValueError(f"{position}: the number is infinite.")
        is_missing = np.isnan(block)
        is_empty = is_missing.all(axis=1) & is_kept[rows]
        is_incomplete = is_missing.any(axis=1) & is_kept[rows] & ~is_empty
        empty_rows.add_batch(rows.start, is_empty)
        incomplete_rows.add_batch(rows.start, is_incomplete)
        column_counts += is_missing[is_incomplete].sum(axis=0)
        is_kept[rows] &= ~(is_empty | is_incomplete & drops_incomplete_rows)
    return MissingCells(incomplete_rows, empty_rows, column_counts)


def reject_missing_cells(
    table: Table, column_indices: Sequence[int], values: NDArray[Any], cells: MissingCells
) -> None:
    """Raise `ValueError`, with the position of the first, if there are missing `cells`."""
    counters = [rows for rows in (cells.incomplete_rows, cells.empty_rows) if rows.count]
    if not counters:
        return
    row_index = min(rows.first_index for rows in counters)
    position = table.format_position(
        row_index, column_indices[np.isnan(values[row_index]).argmax()]
    )
    cell_count = cells.column_counts.sum() + cells.empty_rows.count * len(column_indices)
    row_count = sum(rows.count for rows in counters)
    # The other policies leave out an empty row too.
    alternatives = (
        ", fill them with --missing median, or use their other cells with --missing keep"
        if cells.incomplete_rows.count
        else ""
    )
    raise ValueError(
        f"{position}: the value is missing ({format_count(cell_count, 'missing cell')} in "
        f"{format_count(row_count, 'row')}). Drop such rows with --missing drop{alternatives}."
    )


def describe_missing_cells(
    table: Table, cells: MissingCells, policy: str | None, formats: Sequence[ColumnFormat]
) -> list[str]:
    """Return the notes on what `policy`, the value of --missing, does with the missing `cells`."""
    notes = []
    if count := cells.empty_rows.count:
        line = f"{table.line_unit} {table.line_numbers[cells.empty_rows.first_index]}"
        notes.append(
            f"Left out {format_count(count, 'row')} without any value in the clustered columns "
            f"({'first: ' if count > 1 else ''}{line})."
        )
    if not cells.incomplete_rows.count:
        return notes
    rows = format_count(cells.incomplete_rows.count, "row")
    cell_count = format_count(cells.column_counts.sum(), "missing cell")
    if policy == "drop":
        return [*notes, f"Dropped {rows} with missing cells."]
    if policy == "keep":
        return [*notes, f"Kept {rows} with {cell_count}. Only their other cells count."]
    statistics = {
        "the median" if formats[column].kind == "number" else "the most frequent value"
        for column in np.flatnonzero(cells.column_counts).tolist()
    }
    return [*notes, f"Filled {cell_count} with {' or '.join(sorted(statistics))}."]


def select_kept_rows(values: NDArray[Any], is_kept: NDArray[np.bool_]) -> NDArray[Any]:
    """Return the rows of `values` for which `is_kept` is true.

    `values` is overwritten, unless it is a read-only mapping of the input file.
    """
    if is_kept.all():
        return values
    result = (
        values if values.flags.writeable else scratch.allocate_array(values.shape, values.dtype)
    )
    row_count = 0
    for rows in scratch.iterate_blocks(values.shape):
        block = values[rows].compress(is_kept[rows], axis=0)
        result[row_count : row_count + len(block)] = block
        row_count += len(block)
    return result[:row_count]


def fill_missing_cells(values: NDArray[Any], fill_values: NDArray[Any]) -> NDArray[Any]:
    """Return `values` with each missing cell replaced by its column's entry of `fill_values`.

    `values` is overwritten, unless it is read-only or its type cannot hold `fill_values`.
    """
    dtype = np.result_type(values, fill_values)
    if dtype != values.dtype or not values.flags.writeable:
        values = scratch.copy_as_contiguous(values, dtype)
    for rows in scratch.iterate_blocks(values.shape):
        np.copyto(values[rows], fill_values, where=np.isnan(values[rows]))
    return values


def compute_fill_values(values: NDArray[Any], formats: Sequence[ColumnFormat]) -> NDArray[Any]:
    """Return the median of each numeric column and the most frequent code of each other one."""

    def compute_fill_value(column: NDArray[Any], column_format: ColumnFormat) -> np.number[Any]:
        blocks = scratch.iterate_blocks(column.shape)
        if missing_count := sum(np.count_nonzero(np.isnan(column[rows])) for rows in blocks):
            # NaN sorts last.
            column.partition(-missing_count)
            column = column[:-missing_count]
        if column_format.kind != "number":
            return np.bincount(column.astype(int)).argmax()
        median: np.number[Any] = np.median(column, overwrite_input=True)
        return median

    # Transposed once, since reading one column of a mapped file costs as much as reading them all.
    columns = scratch.copy_as_contiguous(values.T, values.dtype.newbyteorder("="))
    return np.array(list(map(compute_fill_value, columns, formats, strict=True)))
