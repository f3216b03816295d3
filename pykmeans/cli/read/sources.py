"""Reads a table from a file of any supported format, standard input or the built-in example."""

import codecs
import io
import re
import sys
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pykmeans.arrays.blocks import BlockRows
from pykmeans.arrays.convert import convert_to_dense
from pykmeans.arrays.data_files import (
    PARQUET_SIGNATURE,
    PARQUET_SUFFIXES,
    is_npy_file,
    list_data_files,
)
from pykmeans.arrays.shards import open_shard_files
from pykmeans.cli.read.csv import read_csv
from pykmeans.cli.read.parquet import read_parquet, read_parquet_directory
from pykmeans.cli.read.table import ReadOptions, Table, name_columns_by_index

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
START_SIZE = 256
# A ZIP archive, and the compound file of an .xls or an encrypted workbook.
WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1")
# The start of an HTML or XML document, which many programs export under the suffix .xls.
MARKUP_START = re.compile(rb"(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|head|meta|table)\b", re.I)


def read_table(path: Path, options: ReadOptions) -> Table:
    """Return the file or directory `path` as a `Table`. `-` is standard input."""
    if str(path) == "-" and sys.stdin.isatty():
        raise ValueError("nothing is piped in.")
    try:
        if str(path) == "-":
            return read_file(sys.stdin.buffer, path, options)
        if path.is_dir():
            return read_directory(path)
        with path.open("rb") as file:
            return read_file(file, path, options)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise ValueError(f"this cannot be read as a table: {error}") from None


def read_directory(directory: Path) -> Table:
    """Return the .npy or Parquet files below `directory` as one `Table`."""
    paths = list_data_files(directory)
    if not is_npy_file(paths[0]):
        return read_parquet_directory(directory, paths)
    values = BlockRows(open_shard_files(directory, paths), convert_to_dense).gather_rows(
        allows_nan=True
    )
    return Table(values, None, range(1, len(values) + 1))


def read_file(file: BinaryIO, path: Path, options: ReadOptions) -> Table:
    """Return the open `file` as a `Table`, in the format that its first bytes or `path` show."""
    suffix = path.suffix.lower()
    if suffix == ".npy":
        return read_npy(path)
    start = peek_start(file)
    if start.startswith(WORKBOOK_SIGNATURES):
        # fastexcel and the XML parsers are slow to import.
        from pykmeans.cli.read.workbook.reader import read_workbook

        return read_workbook(file.read(), options)
    if start.startswith(PARQUET_SIGNATURE) or suffix in PARQUET_SUFFIXES:
        return read_parquet(file if file.seekable() else io.BytesIO(file.read()))
    if MARKUP_START.match(start):
        raise ValueError(
            "this is an HTML or XML document. Open it in a spreadsheet program, and save it as "
            ".xlsx or .csv."
        )
    if suffix in WORKBOOK_SUFFIXES and not (start and is_text(start)):
        raise ValueError("this is not a valid workbook.")
    return read_csv(file, options)


def peek_start(file: BinaryIO) -> bytes:
    """Return the next few bytes of `file`, which may be a pipe, without consuming them."""
    if isinstance(file, io.BufferedReader):
        return file.peek()[:START_SIZE]
    start = file.read(START_SIZE)
    file.seek(-len(start), io.SEEK_CUR)
    return start


def is_text(start: bytes) -> bool:
    """Whether `start`, the first bytes of a file, has a UTF-16 mark or no control characters."""
    return start.startswith(codecs.BOM_UTF16_LE) or not re.search(rb"[\0-\x08]", start)


def read_npy(path: Path) -> Table:
    """Return the memory-mapped array in `path` as a `Table`. A 1-D array is one column."""
    try:
        values: NDArray[Any] = np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        raise ValueError(f"this is not a valid .npy file of numbers: {error}") from None
    if values.ndim not in (1, 2) or values.dtype.kind not in "biuf" or not values.size:
        raise ValueError(f"expected a table of numbers, not {values.dtype}, shape {values.shape}.")
    return Table(np.asarray(values).reshape(len(values), -1), None, range(1, len(values) + 1))


def read_iris() -> Table:
    """Return scikit-learn's iris data as a `Table`: four measurements and the species."""
    from sklearn.datasets import load_iris

    iris = load_iris()
    cells = pl.DataFrame(iris.data).with_columns(species=iris.target_names[iris.target])
    header = [*iris.feature_names, "species"]
    return Table(name_columns_by_index(cells), header, range(1, len(cells) + 1))
