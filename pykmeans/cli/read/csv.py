"""Reads delimited text into memory, or into a spool if it does not fit."""

import codecs
from collections.abc import Iterator
from itertools import chain, islice, starmap
from typing import BinaryIO

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pykmeans.arrays import scratch
from pykmeans.cli.read import rfc_4180
from pykmeans.cli.read.csv_parser import BodyParser, build_text_schema
from pykmeans.cli.read.csv_sample import (
    MAX_COLUMNS,
    align_header,
    iter_lines,
    read_sample_with_separator,
)
from pykmeans.cli.read.encoding import iter_utf8_blocks
from pykmeans.cli.read.header import (
    apply_header,
    build_table,
    drop_blank_rows,
    find_header,
    measure_table_width,
)
from pykmeans.cli.read.records import (
    Record,
    drop_comments,
)
from pykmeans.cli.read.spool import Spool
from pykmeans.cli.read.table import ReadOptions, Table

# The most memory that reading a byte of text in one piece takes, if each cell is one digit.
MEMORY_PER_BYTE = 48
# A file that does not fit in memory is read in blocks of this many bytes.
BLOCK_SIZE = 1 << 20


def read_csv(file: BinaryIO, options: ReadOptions) -> Table:
    """Return the table in the text stream `file`, spooled if it does not fit in memory."""
    max_size = (scratch.read_available_memory() - scratch.MARGIN_BYTES) // MEMORY_PER_BYTE
    blocks = iter_utf8_blocks(file, options.encoding, max(max_size, BLOCK_SIZE), BLOCK_SIZE)
    head = next(blocks)
    has_bom, head = head.startswith(codecs.BOM_UTF8), head.removeprefix(codecs.BOM_UTF8)
    if next_block := next(blocks, None):
        blocks = chain([next_block], blocks)
    separator, sample = read_sample_with_separator(head, is_complete=not next_block)
    sample = align_header(sample, separator, head)
    header = find_header(sample, options)
    width = len(header.cells) if header else max(len(r.cells) for r in drop_comments(sample))
    if width > MAX_COLUMNS:
        raise ValueError(f"there are {width:,} columns. Above {MAX_COLUMNS:,}, use a .npy file.")

    skipped_count = header.last_line if header else drop_comments(sample)[0].first_line - 1
    skipped_lines = list(islice(iter_lines(head), skipped_count))
    head = head[len("".join(skipped_lines).encode()) :]
    parser = BodyParser(separator, width, skipped_count + 1)
    if next_block:
        chunks = rfc_4180.iter_chunks(chain([head], blocks), separator, BLOCK_SIZE)
        del head
        table = spool_rows(map(parser.parse_chunk, chunks), width, header)
        apply_header(table, header, sample)
    else:
        table = build_table(*parser.parse_chunk(head), "line", header, sample)
    parser.require_overflow_excluded(table)
    if parser.is_verbatim and table.header:
        # The rows have kept their leading spaces, so the names keep theirs too.
        names = skipped_lines[-1].rstrip("\r\n").split(separator)[: table.column_count]
        if [name.lstrip(" ") for name in names] == table.header:
            table.header = names
    table.separator, table.has_bom = separator, has_bom
    return table


def spool_rows(
    chunks: Iterator[tuple[pl.DataFrame, NDArray[np.int64]]], width: int, header: Record | None
) -> Table:
    """Return a `Table` whose cells and line numbers, from `chunks`, are in temporary files."""
    spool = Spool(pl.LazyFrame(schema=build_text_schema(width)), 0)
    filled_width = 1
    for cells, line_numbers in starmap(drop_blank_rows, chunks):
        filled_width = max(filled_width, measure_table_width(cells, header))
        spool.append_rows(cells.with_columns(pl.Series("line", line_numbers)))
    line_numbers = scratch.allocate_array((spool.row_count,), np.int64)
    for first_row, batch in spool.iter_batches(["line"]):
        line_numbers[first_row : first_row + len(batch)] = batch.to_series().to_numpy()
    spool.schema = build_text_schema(filled_width)
    return Table(spool, None, line_numbers, "line")
