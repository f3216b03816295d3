"""Writes the input table, batch by batch, with an added column for each result."""

import io
from collections.abc import Buffer, Callable, Iterator, Mapping
from itertools import chain, count
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import polars as pl
from numpy.typing import NDArray
from polars.io.plugins import register_io_source

from pykmeans.arrays import scratch
from pykmeans.cli.errors import CommandError
from pykmeans.cli.read.dataset import Dataset
from pykmeans.cli.read.table import Table
from pykmeans.cli.write.text_cells import convert_for_csv, escape_formulas
from pykmeans.cli.write.workbook import write_workbook

type Batches = Iterator[pl.DataFrame]
# Returns one result, such as the label or the distance, for a slice of `Dataset.values`.
type ResultColumn = Callable[[slice], NDArray[Any]]

CELLS_PER_ROW_GROUP = 1 << 20
SIGNIFICANT_DIGITS = 7
MAX_SHEET_ROWS, MAX_SHEET_COLUMNS = 2**20, 2**14


def require_output_fits(path: Path | None, table: Table, added_column_count: int) -> None:
    """Raise `CommandError` if `path` is a workbook and the labeled `table` exceeds a sheet."""
    column_count = table.column_count + added_column_count
    is_too_large = table.row_count >= MAX_SHEET_ROWS or column_count > MAX_SHEET_COLUMNS
    if path and path.suffix.lower() == ".xlsx" and is_too_large:
        raise CommandError(
            f"{path}: a sheet holds 1,048,575 rows of 16,384 cells, but there are "
            f"{table.row_count:,} rows of {column_count:,}. Write a .csv file."
        )


def write_labeled_rows(
    file: BinaryIO, path: Path, dataset: Dataset, results: Mapping[str, ResultColumn]
) -> None:
    """Write the input table and its result columns to `file`, in the format of `path`'s suffix.

    `results` are the added columns by name. The first is the label, which is all that a .npy file
    holds. Rows that are not in the dataset get empty cells.
    """
    table, suffix = dataset.table, path.suffix.lower()
    require_output_fits(path, table, len(results))
    if suffix == ".npy":
        write_npy(file, dataset, next(iter(results.values())))
        return

    results = rename_conflicting_results(results, table)
    batches = iter_labeled_batches(dataset, results, round_floats=suffix != ".parquet")
    try:
        if suffix == ".parquet":
            write_parquet(file, batches, [*table.column_names, *results])
        else:
            write = write_workbook if suffix == ".xlsx" else write_csv
            write(file, path, batches, [*(table.header or table.column_names), *results], table)
    except pl.exceptions.PolarsError as error:
        raise CommandError(f"{path}: {error}") from None


def rename_conflicting_results(
    results: Mapping[str, ResultColumn], table: Table
) -> dict[str, ResultColumn]:
    """Return the result columns, all suffixed `_2`, `_3` and so on if `table` has such a name."""
    used_names = {name.lower() for name in table.column_names}
    suffixes = chain([""], (f"_{number}" for number in count(2)))
    suffix = next(s for s in suffixes if used_names.isdisjoint(name + s for name in results))
    return {name + suffix: result for name, result in results.items()}


def iter_label_blocks(dataset: Dataset, get_labels: ResultColumn) -> Iterator[NDArray[np.int32]]:
    """Yield the labels of all rows of the table in blocks, with −1 for dropped rows."""
    start = 0
    for rows in scratch.iterate_blocks(dataset.is_kept.shape):
        is_kept = dataset.is_kept[rows]
        stop = start + int(is_kept.sum())
        block = np.full(len(is_kept), -1, np.int32)
        block[is_kept] = get_labels(slice(start, stop))
        yield block
        start = stop


def iter_labeled_batches(
    dataset: Dataset, results: Mapping[str, ResultColumn], *, round_floats: bool
) -> Batches:
    """Yield the table's row batches with the columns `results` appended, null in dropped rows."""
    start = 0
    for first_row, cells in dataset.table.iter_original_batches(range(dataset.table.column_count)):
        is_kept = dataset.is_kept[first_row : first_row + len(cells)]
        stop = start + int(is_kept.sum())
        # A batch without a kept row still needs the types of the results.
        rows = slice(start, stop) if is_kept.any() else slice(0, 1)
        added = pl.DataFrame({name: result(rows) for name, result in results.items()})
        if round_floats:
            floats = pl.col(pl.Float32, pl.Float64)
            added = added.with_columns(floats.round_sig_figs(SIGNIFICANT_DIGITS))
        if not is_kept.all():
            source_indices = pl.Series(is_kept.cumsum() - 1).set(pl.Series(~is_kept), None)
            added = added.select(pl.all().gather(source_indices))
        yield cells.hstack(added)
        start = stop


def write_npy(file: BinaryIO, dataset: Dataset, get_labels: ResultColumn) -> None:
    """Write each table row's label to `file` as an int32 .npy array, with −1 for dropped rows."""
    shape = dataset.is_kept.shape
    header = {"descr": np.dtype(np.int32).str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    file.writelines(map(np.ndarray.tobytes, iter_label_blocks(dataset, get_labels)))


def write_csv(
    file: BinaryIO, path: Path, batches: Batches, header: list[str], table: Table
) -> None:
    """Write the labeled rows as delimited text, with the conventions of the input `table`.

    The separator is also that of `table`, if the suffix of `path` allows it.
    """
    separator, suffix = table.separator.replace(" ", "\t"), path.suffix.lower()
    if suffix == ".tsv" or (suffix == ".csv" and separator == "\t"):
        separator = "\t" if suffix == ".tsv" else ","
    # The header is written as a row, because its names may be empty or repeated.
    header_row = pl.DataFrame([[name or None for name in header]], orient="row")
    # A text file's cells are copied as they are, since a spreadsheet reads them the same in both.
    is_text_input = table.line_unit == "line"
    (header_row if is_text_input else escape_formulas(header_row)).write_csv(
        file, include_bom=table.has_bom, include_header=False, separator=separator
    )
    for batch in batches if is_text_input else map(convert_for_csv, batches):
        file.flush()
        batch.write_csv(
            file, decimal_comma=table.decimal_mark == ",", include_header=False, separator=separator
        )


def write_parquet(file: BinaryIO, batches: Batches, names: list[str]) -> None:
    """Stream the row `batches` to `file` in Parquet format, with the column names `names`."""
    first_batch = next(batches)
    source = register_io_source(lambda *_: chain([first_batch], batches), schema=first_batch.schema)
    source = source.rename(dict(zip(first_batch.columns, names, strict=True)))
    sink = ErrorRecordingFile(file)
    try:
        source.sink_parquet(sink, row_group_size=max(1000, CELLS_PER_ROW_GROUP // len(names)))  # type: ignore[call-overload]
    finally:
        if sink.error:
            raise sink.error from None


class ErrorRecordingFile(io.RawIOBase):
    """Writes to `file`, and keeps an `OSError`, which polars may report as invalid Parquet."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.error: OSError | None = None

    def write(self, data: Buffer) -> int:
        """Write `data` to the file, and return the number of bytes."""
        try:
            return self.file.write(data)
        except OSError as error:
            self.error = error
            raise
