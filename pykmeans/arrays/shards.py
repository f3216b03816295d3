"""A table that is stored in several .npy or Parquet files."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from pykmeans.arrays.casting import is_real_dtype
from pykmeans.arrays.checks import require_row_limit
from pykmeans.arrays.convert import get_row_dtype
from pykmeans.arrays.data_files import is_npy_file, is_parquet_file, list_data_files


class Shard(Protocol):
    """One file of consecutive rows. It holds no open file, as there may be thousands."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    column_names: list[str] | None

    def iterate_batches(self) -> Iterator[NDArray[Any]]:
        """Yield the rows in consecutive 2-D arrays of real numbers."""


class NpyShard:
    """Implements `Shard` by mapping a .npy file."""

    column_names: list[str] | None = None

    def __init__(self, path: Path) -> None:
        self.path = path
        array = self.map_file()
        if array.ndim != 2 or not is_real_dtype(array.dtype):
            raise ValueError(
                f"{path} must hold a table of numbers, not {array.dtype} of shape {array.shape}."
            )
        self.shape: tuple[int, ...] = array.shape
        self.dtype: np.dtype[Any] = array.dtype

    def map_file(self) -> NDArray[Any]:
        """The array in the file, which is read only where it is accessed."""
        try:
            return np.asarray(np.lib.format.open_memmap(self.path, mode="r"))
        except (ValueError, EOFError) as error:
            raise ValueError(f"{self.path} is not a valid .npy file of numbers: {error}") from None

    def iterate_batches(self) -> Iterator[NDArray[Any]]:
        yield self.map_file()


class ShardedTable:
    """The result of `open_shards`: the rows of `shards`, one after another."""

    def __init__(self, shards: list[Shard]) -> None:
        self.shards, first = shards, shards[0]
        for shard in shards:
            if shard.shape[1] != first.shape[1]:
                raise ValueError(
                    f"The shards differ in width: row 0 of {shard.path} has {shard.shape[1]} "
                    f"values, and the rows of {first.path} have {first.shape[1]}."
                )
            if shard.column_names != first.column_names:
                raise ValueError(
                    f"The shards differ in their columns: {shard.path} has {shard.column_names}, "
                    f"and {first.path} has {first.column_names}."
                )
        if not first.shape[1]:
            raise ValueError(f"The rows of {first.path} have no values.")
        self.shape = sum(shard.shape[0] for shard in shards), first.shape[1]
        require_row_limit(self.shape[0])
        self.column_names = first.column_names
        self.dtype = get_row_dtype(np.result_type(*{shard.dtype for shard in shards}))

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<{len(self):,} rows of {self.shape[1]:,} values in {len(self.shards):,} shard(s)>"


def open_shards(path: str | os.PathLike[str], column: str | None = None) -> ShardedTable:
    """The rows of a .npy or Parquet file, or of a directory of them, as one table to pass as X.

    It reads only the files' headers. The files are in the order of their names, with part-10 after
    part-2. `column` names a Parquet column of vectors, and is needed only if there are several. If
    there is none, the file's columns are the coordinates. A `pathlib.Path` as X is opened this way.

    >>> import tempfile
    >>> import numpy as np
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     np.save(f"{directory}/0.npy", np.zeros((5, 3)))
    ...     np.save(f"{directory}/1.npy", np.ones((2, 3)))
    ...     open_shards(directory).shape
    (7, 3)
    """
    root = Path(path)
    # Raises FileNotFoundError.
    root.stat()
    try:
        paths = list_data_files(root) if root.is_dir() else [root]
    except ValueError as error:
        raise ValueError(f"{root}: {error}") from None
    return open_shard_files(root, paths, column)


def open_shard_files(root: Path, paths: list[Path], column: str | None = None) -> ShardedTable:
    """`open_shards` for `root`, whose data files are already listed in `paths`."""
    shards: list[Shard]
    if is_npy_file(paths[0]):
        if column is not None:
            raise ValueError(f"{paths[0]} is a .npy file, which has no column {column!r}.")
        shards = list(map(NpyShard, paths))
    elif is_parquet_file(paths[0]):
        # polars is optional.
        from pykmeans.arrays.parquet_shards import ParquetShard

        shards = [ParquetShard(path, column) for path in paths]
    else:
        raise ValueError(f"{root} is neither a .npy file nor a Parquet file.")
    if not (shards := [shard for shard in shards if shard.shape[0]]):
        raise ValueError(f"{root} has no rows.")
    return ShardedTable(shards)


def is_sharded(X: Any) -> bool:
    """Whether `X` is a path, or the result of `open_shards`."""
    return type(X) is ShardedTable or hasattr(type(X), "__fspath__")
