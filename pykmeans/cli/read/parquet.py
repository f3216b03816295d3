"""Reads a Parquet file or directory into memory, or into a spool if it does not fit."""

import json
import os
import re
from pathlib import Path
from typing import BinaryIO, TypeGuard

import polars as pl

from pykmeans.arrays import scratch
from pykmeans.cli.read.excluded_rows import exclude_non_data_rows
from pykmeans.cli.read.parquet_directory import scan_part_files
from pykmeans.cli.read.spool import Spool, is_fixed_width
from pykmeans.cli.read.table import Table, name_columns_by_index
from pykmeans.formatting import format_count

# These names of unnamed indices remain when another program rewrites the file without metadata.
GENERATED_INDEX_NAME = re.compile(r"__index_level_\d+__|__null_dask_index__")

# Otherwise polars panics on the schema of a file with a time zone such as +05:30.
os.environ["POLARS_IGNORE_TIMEZONE_PARSE_ERROR"] = "1"


def read_parquet(file: BinaryIO) -> Table:
    """Return the seekable Parquet `file` as a `Table`."""
    file_size = file.seek(0, os.SEEK_END)
    file.seek(0)
    return collect_table([pl.scan_parquet(file)], pl.read_parquet_metadata(file), file_size)


def read_parquet_directory(directory: Path, paths: list[Path]) -> Table:
    """Return the Parquet files `paths`, which are below `directory`, as one `Table`."""
    parts = scan_part_files(directory, paths)
    with paths[0].open("rb") as file:
        metadata = pl.read_parquet_metadata(file)
    table = collect_table(parts, metadata, sum(path.stat().st_size for path in paths))
    table.notes.insert(0, f"Read {format_count(len(paths), 'Parquet file')} as one table.")
    return table


def collect_table(parts: list[pl.LazyFrame], metadata: dict[str, str], file_size: int) -> Table:
    """Return the rows of all `parts` as a `Table`, in a spool if they do not fit in memory.

    `metadata` is the first file's key-value metadata, and `file_size` the bytes of all files.
    """
    empty_parts = (pl.DataFrame(schema=part.collect_schema()) for part in parts)
    schema = pl.concat(empty_parts, how="vertical_relaxed").schema
    dtypes = {
        str(index): pl.Datetime(dtype.time_unit, "UTC") if has_unknown_time_zone(dtype) else dtype
        for index, dtype in enumerate(schema.values())
    }
    parts = [name_columns_by_index(part).cast(pl.Schema(dtypes)) for part in parts]
    row_counts = [part.select(pl.len()).collect().item() for part in parts]
    row_count = sum(row_counts)
    # The estimate covers the cells and their float64 values. Text may be compressed tenfold.
    has_text = not all(map(is_fixed_width, schema.values()))
    row_size = 24 * len(schema) + 10 * has_text * file_size // max(row_count, 1)
    cells = collect_cells(parts, row_counts, row_size)

    table = Table(cells, list(schema), range(1, row_count + 1))
    index_names = json.loads(metadata.get("pandas", "{}")).get("index_columns", [])
    for index, name in enumerate(schema):
        if name in index_names or GENERATED_INDEX_NAME.fullmatch(name):
            table.excluded_columns[index] = "the pandas index"
    exclude_non_data_rows(table)
    return table


def collect_cells(
    parts: list[pl.LazyFrame], row_counts: list[int], row_size: int
) -> pl.DataFrame | Spool:
    """Return the rows of `parts`, which have `row_counts` rows of about `row_size` bytes."""
    row_count = sum(row_counts)
    # A lazy concatenation would open all files at once, with a thread for each.
    if not row_count or scratch.has_memory_for(row_count * row_size):
        return pl.concat(part.collect() for part in parts)
    if len(parts) == 1:
        return Spool(parts[0], row_count)
    spool = Spool(parts[0], 0)
    pending = pl.DataFrame(schema=spool.schema)
    for part, part_row_count in zip(parts, row_counts, strict=True):
        cells = collect_cells([part], [part_row_count], row_size)
        batches = (
            cells.iter_batches(list(cells.schema)) if isinstance(cells, Spool) else [(0, cells)]
        )
        for _, batch in batches:
            # Small files are joined, since each batch of the spool costs a few calls per column.
            if len(pending := pending.vstack(batch)) >= spool.batch_size:
                spool.append_rows(pending)
                pending = pending.clear()
    spool.append_rows(pending)
    return spool


def has_unknown_time_zone(dtype: pl.DataType) -> TypeGuard[pl.Datetime]:
    """Whether `dtype` is a timestamp in a time zone in which polars cannot format it."""
    if not (isinstance(dtype, pl.Datetime) and dtype.time_zone):
        return False
    try:
        pl.Series([0]).cast(dtype).to_frame().write_csv()
    except pl.exceptions.ComputeError:
        return True
    return False
