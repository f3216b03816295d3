"""Finds the table in a worksheet: its header, its rows, and the notes beside it."""

import re
from dataclasses import replace
from itertools import groupby

import numpy as np
import polars as pl

from pykmeans.cli.read.header import build_table, find_header
from pykmeans.cli.read.records import SAMPLE_SIZE, Record
from pykmeans.cli.read.table import ReadOptions, Table, name_columns_by_index
from pykmeans.cli.read.workbook.scan import format_cell
from pykmeans.cli.read.workbook.sheet import Sheet
from pykmeans.formatting import format_count


def build_sheet_table(sheet: Sheet, options: ReadOptions) -> Table:
    """Return the cells of `sheet` as a `Table`, in which notes beside it are excluded columns."""
    filled_counts = [column.count() for column in sheet.texts]
    if not any(filled_counts):
        raise ValueError(f'the sheet "{sheet.name}" is empty.')
    columns = find_table_columns(filled_counts)
    table_names = list(map(str, columns))
    side_names = [str(i) for i, count in enumerate(filled_counts) if count and i not in columns]

    sample = read_sample(sheet.texts[table_names])
    header = find_header(sample, options)
    first_row = header.last_line if header else 0
    if len(sheet.texts) == first_row:
        raise ValueError("there are no rows of data.")
    cells = sheet.load_typed_cells(first_row, table_names + side_names)
    line_numbers = np.arange(len(cells)) + first_row + 1
    table_cells = name_columns_by_index(cells[table_names])
    table = build_table(table_cells, line_numbers, "row", header, sample)

    if side_names:
        side_cells = cells[side_names][np.asarray(table.line_numbers) - first_row - 1]
        side_header = sheet.texts[side_names].row(first_row - 1) if header else None
        table = append_side_columns(table, side_cells, side_header)
    if uncalculated_cells := sheet.scan.uncalculated_cells:
        table.notes.append(
            f"Read {format_count(len(uncalculated_cells), 'formula')} without a stored result as "
            f"empty, starting at {format_cell(min(uncalculated_cells))}. Recalculate the workbook "
            "in a spreadsheet program, and save it."
        )
    return table


def find_table_columns(filled_counts: list[int]) -> range:
    """Return the table's column indices, given the number of filled cells in each column.

    Empty columns divide the sheet into blocks. The table is the block with the most cells, and
    extends to each other block that has a column with at least half as many rows.
    """
    groups = groupby(range(len(filled_counts)), lambda index: filled_counts[index] > 0)
    blocks = [list(indices) for is_filled, indices in groups if is_filled]
    counts = [[filled_counts[index] for index in block] for block in blocks]
    row_count = max(max(counts, key=sum))
    dense = [block for block, c in zip(blocks, counts, strict=True) if 2 * max(c) >= row_count]
    return range(dense[0][0], dense[-1][-1] + 1)


def read_sample(texts: pl.DataFrame) -> list[Record]:
    """Return the first `SAMPLE_SIZE` nonblank rows of `texts`, which starts at row 1."""
    sample = []
    is_filled = texts.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    for index in is_filled.arg_true():
        # A date in the header gains no time of day.
        cells = [re.sub(r"(?<=-\d\d) 00:00:00$", "", cell or "") for cell in texts.row(index)]
        if any(map(str.strip, cells)):
            sample.append(Record(index + 1, index + 1, cells))
        if len(sample) == SAMPLE_SIZE:
            break
    return sample


def append_side_columns(
    table: Table, side_cells: pl.DataFrame, side_header: tuple[str | None, ...] | None
) -> Table:
    """Return `table` with the columns of `side_cells` that have a cell in its rows or header."""
    assert isinstance(table.cells, pl.DataFrame)
    cells, header, reasons = table.cells, table.header, dict(table.excluded_columns)
    for column, name in zip(side_cells, side_header or [None] * side_cells.width, strict=True):
        if name or column.count():
            reasons[cells.width] = "beside the table"
            cells = cells.with_columns(column.alias(str(cells.width)))
            header = header and [*header, name or ""]
    return replace(table, cells=cells, header=header, excluded_columns=reasons)
