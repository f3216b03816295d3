"""Finds the header of a text file or worksheet, and builds the table below it."""

import re
from contextlib import suppress
from itertools import chain

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pykmeans.cli.read.excluded_rows import exclude_non_data_rows
from pykmeans.cli.read.header_detection import MAX_TITLE_COUNT, detect_header
from pykmeans.cli.read.header_rows import MAX_HEADER_ROWS, join_records
from pykmeans.cli.read.records import Record, count_text_cells, measure_filled_width
from pykmeans.cli.read.row_sample import is_blank
from pykmeans.cli.read.table import LineUnit, ReadOptions, Table, build_column_names
from pykmeans.tables.cell_text import normalize_name


def find_header(sample: list[Record], options: ReadOptions) -> Record | None:
    """Return the column names in `sample`, or None if there are none.

    A header of several rows is returned as one record. `options.header_line` is a line number,
    0 for no header, or None to detect it.
    """
    if not sample:
        raise ValueError("there are no rows.")
    if options.header_line is not None:
        return get_header_at_line(sample, options.header_line)
    # The names that are generated for a table without a header do not identify one.
    names = [name for name in options.model_column_names if not re.fullmatch(r"column \d+", name)]
    if names and (header := find_header_with_names(sample, names)):
        return header
    if options.model_header_line in (0, *(record.first_line for record in sample)):
        return get_header_at_line(sample, options.model_header_line)
    if options.model_column_names and not names and not count_text_cells(sample[0]):
        return None
    return detect_header(sample)


def get_header_at_line(sample: list[Record], header_line: int | None) -> Record | None:
    """Return the record of `sample` that starts at `header_line`, or None if that is 0."""
    header = next((record for record in sample if record.first_line == header_line), None)
    if header_line and not header:
        raise ValueError(f"--header {header_line}: that is not one of the first lines with cells.")
    return header


def find_header_with_names(sample: list[Record], names: list[str]) -> Record | None:
    """Return the detected header if it has all `names`, or else the first records that do."""
    expected_names = set(map(normalize_name, names))

    def has_names(record: Record) -> bool:
        return expected_names <= set(map(normalize_name, build_column_names(record.cells)))

    with suppress(ValueError):
        if (header := detect_header(sample)) and has_names(header):
            return header
    joined_records = (
        join_records(sample[start : start + count])
        for count in range(2, MAX_HEADER_ROWS + 1)
        for start in range(min(len(sample) - count, MAX_TITLE_COUNT))
    )
    return next(filter(has_names, chain(sample, joined_records)), None)


def drop_blank_rows(
    cells: pl.DataFrame, line_numbers: NDArray[np.int64]
) -> tuple[pl.DataFrame, NDArray[np.int64]]:
    """Return `cells` and their `line_numbers` without the rows in which every cell is blank."""
    candidate_rows = cells.select(is_blank(pl.first())).to_series().arg_true()
    if not len(candidate_rows):
        return cells, line_numbers
    is_blank_row = cells[candidate_rows].select(pl.all_horizontal(is_blank(pl.all())))
    is_kept = np.ones(len(cells), bool)
    is_kept[candidate_rows.filter(is_blank_row.to_series()).to_numpy()] = False
    return cells.filter(is_kept), line_numbers[is_kept]


def measure_table_width(cells: pl.DataFrame, header: Record | None) -> int:
    """Return the number of columns, without the blank ones that trailing separators produce."""
    width, min_width = cells.width, measure_filled_width(header) if header else 1
    while width > min_width and cells.select(is_blank(pl.nth(width - 1)).all()).item():
        width -= 1
    return width


def build_table(
    cells: pl.DataFrame,
    line_numbers: NDArray[np.int64],
    line_unit: LineUnit,
    header: Record | None,
    sample: list[Record],
) -> Table:
    """Return a `Table` of the `cells` below `header`, without blank rows and trailing columns."""
    cells, line_numbers = drop_blank_rows(cells, line_numbers)
    table = Table(cells[:, : measure_table_width(cells, header)], None, line_numbers, line_unit)
    apply_header(table, header, sample)
    return table


def apply_header(table: Table, header: Record | None, sample: list[Record]) -> None:
    """Name the columns of `table` by `header`, and exclude the rows that are not data."""
    header_rows = []
    if header:
        table.header = header.cells[: table.cells.shape[1]]
        lines = range(header.first_line, header.last_line + 1)
        header_rows = [record.cells for record in sample if record.first_line in lines]
        position = f"{table.line_unit} {lines[0]}"
        if len(header_rows) > 1:
            position = f"{table.line_unit}s {lines[0]} to {lines[-1]}, whose names were joined"
        skipped = " What is above it was skipped." * (lines[0] > sample[0].first_line)
        if skipped or len(header_rows) > 1:
            table.notes.append(f"The header is {position}.{skipped}")
    else:
        table.notes.append("There is no header, so the columns are numbered.")
    exclude_non_data_rows(table, header_rows)
