"""Reads the vectors or the numeric columns of one Parquet file, a batch of rows at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pykmeans.arrays.convert import convert_to_numbers
from pykmeans.arrays.vectors import convert_vector_column

VALUES_PER_BATCH = 1 << 24


@contextmanager
def name_polars_errors(path: Path) -> Iterator[None]:
    """Turn an error of polars into a ValueError that names `path`."""
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise ValueError(f"{path} is not a valid Parquet file: {error}") from None


def find_vector_column(path: Path, schema: pl.Schema, column: str | None) -> str | None:
    """`column`, or by default the only column of vectors in `schema`, or None if it has none."""
    names = [
        name
        for name, dtype in schema.items()
        if isinstance(dtype, pl.List | pl.Array) and dtype.inner.is_numeric()
    ]
    if column is not None and column not in names:
        raise ValueError(f"{path} has no column of vectors named {column!r}. It has {names}.")
    if column is None and len(names) > 1:
        raise ValueError(f"{path} has several columns of vectors, {names}. Name one as the column.")
    return column or next(iter(names), None)


class ParquetShard:
    """Implements `Shard`. Without a column of vectors, each column of the file is a coordinate."""

    def __init__(self, path: Path, column: str | None) -> None:
        self.path = path
        self.table = pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
        with name_polars_errors(path):
            schema = self.table.collect_schema()
            row_count = self.table.select(pl.len()).collect().item()
            self.column = find_vector_column(path, schema, column)
            if self.column is None:
                self.column_names: list[str] | None = schema.names()
                header, width = pl.DataFrame(schema=schema), len(schema)
            else:
                self.column_names, dtype = None, schema[self.column]
                self.table = self.table.select(pl.nth(schema.names().index(self.column)))
                assert isinstance(dtype, pl.List | pl.Array)
                header = pl.DataFrame(schema={self.column: dtype.inner})
                width = dtype.size if isinstance(dtype, pl.Array) else self.read_first_length()
        self.shape: tuple[int, ...] = row_count, width
        self.dtype: np.dtype[Any] = convert_to_numbers(header, str(path)).dtype

    def read_first_length(self) -> int:
        """The length of the first vector, or 0 without one. Raises ValueError if it is null."""
        vectors = convert_vector_column(self.table.head(1).collect().to_series(), str(self.path))
        return 0 if vectors is None else vectors.shape[1]

    def iterate_batches(self) -> Iterator[NDArray[Any]]:
        name, first_row, width = str(self.path), 0, self.shape[1]
        with name_polars_errors(self.path):
            for batch in self.table.collect_batches(chunk_size=1 + VALUES_PER_BATCH // width):
                if self.column is None:
                    yield convert_to_numbers(batch, name)
                elif len(batch):
                    vectors = convert_vector_column(batch.to_series(), name, first_row, width)
                    yield convert_to_numbers(vectors, name)
                first_row += len(batch)
