"""Rows that are converted one block at a time, so that no copy of all of them is needed."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from pykmeans import progress
from pykmeans.arrays import scratch
from pykmeans.arrays.checks import is_finite, require_finite, require_size_limits
from pykmeans.arrays.convert import NATIVE_DTYPES
from pykmeans.arrays.frame_rows import has_plain_columns
from pykmeans.arrays.frames import get_column_names, is_frame
from pykmeans.arrays.shards import ShardedTable, is_sharded, open_shards
from pykmeans.arrays.types import DenseRows, Indices

# A block of this many values stays in the CPU's cache between its conversion and its use.
MIN_BLOCK_VALUES = 1 << 21
MAX_BLOCK_VALUES = 1 << 24
# A larger copy of rows goes to a scratch file, as the input itself may be larger than memory.
MAX_COPY_BYTES = 1 << 29


class Block(NamedTuple):
    """Consecutive rows: their range among all rows, and their position in the file `name`."""

    rows: slice
    values: DenseRows
    name: str
    first_row_in_file: int


class BlockRows:
    """An array, a frame or shards of real numbers. `convert` turns a slice into dense rows."""

    def __init__(self, X: Any, convert: Callable[[Any], Any]) -> None:
        require_size_limits(X)
        self.source = open_shards(X) if hasattr(X, "__fspath__") else X
        self.convert = convert
        self.shape: tuple[int, int] = self.source.shape
        self.column_names = self.source.column_names if is_sharded(X) else get_column_names(X)

    def __len__(self) -> int:
        return self.shape[0]

    def iterate_batches(self) -> Iterator[tuple[Any, str, int]]:
        """Yield consecutive parts of the source, each with its file's name and its row in that."""
        if not isinstance(self.source, ShardedTable):
            yield self.source, "X", 0
            return
        for shard in self.source.shards:
            first_row = 0
            for batch in shard.iterate_batches():
                yield batch, str(shard.path), first_row
                first_row += len(batch)
            if first_row != shard.shape[0]:
                raise ValueError(f"{shard.path} was modified while it was being read.")

    def iterate_blocks(self, min_rows: int = 0) -> Iterator[Block]:
        """Yield all rows, in blocks of `min_rows` rows if those fit. It updates a progress bar."""
        size = min(max(min_rows * self.shape[1], MIN_BLOCK_VALUES), MAX_BLOCK_VALUES)
        end = 0
        for batch, name, first_row in self.iterate_batches():
            for rows in scratch.iterate_blocks(batch.shape, size):
                values = self.convert(batch[rows])
                start, end = end, end + len(values)
                block = Block(slice(start, end), values, name, first_row + rows.start)
                if isinstance(self.source, ShardedTable) and values.dtype != self.source.dtype:
                    # A null among integers has become NaN, which the cast would lose.
                    self.require_finite(block)
                    block = block._replace(values=values.astype(self.source.dtype))
                yield block
                progress.report_fraction(end / len(self), f"row {end:,} of {len(self):,}")

    def require_finite(self, block: Block) -> None:
        """Raise ValueError, with its file and row, at the first NaN or infinity in `block`."""
        if not is_finite(block.values):
            require_finite(block.values, block.name, block.first_row_in_file, self.column_names)

    def map_blocks(self, compute: Callable[[DenseRows], Any], min_rows: int = 0) -> Any:
        """The results of `compute` for all blocks, concatenated.

        A result is an array with one entry for each row, or a tuple of such arrays.
        """
        outputs: list[Any] = []
        for block in self.iterate_blocks(min_rows):
            try:
                result = compute(block.values)
            except ValueError:
                self.require_finite(block)
                raise
            arrays = result if isinstance(result, tuple) else [result]
            outputs = outputs or [np.empty((len(self), *a.shape[1:]), a.dtype) for a in arrays]
            for out, array in zip(outputs, arrays, strict=True):
                out[block.rows] = array
        return tuple(outputs) if isinstance(result, tuple) else outputs[0]

    def gather_rows(self, indices: Indices | None = None, *, allows_nan: bool = False) -> DenseRows:
        """The rows at the ascending `indices`, or all rows. They may be in a scratch file.

        Unless `allows_nan`, it raises ValueError at NaN or infinity in any row, selected or not.
        """
        out, shape = None, (len(self if indices is None else indices), self.shape[1])
        for block in self.iterate_blocks():
            if not allows_nan:
                self.require_finite(block)
            if out is None:
                out = scratch.allocate_array(shape, block.values.dtype, MAX_COPY_BYTES)
            if indices is None:
                out[block.rows] = block.values
            else:
                start, end = indices.searchsorted([block.rows.start, block.rows.stop])
                # The default mode writes to a temporary array first.
                block.values.take(indices[start:end] - block.rows.start, 0, out[start:end], "clip")
        assert out is not None
        return out


def is_read_by_blocks(X: Any) -> bool:
    """Whether `X` is shards, or a large array or frame that the backends cannot read as it is."""
    if type(X) in (np.ndarray, np.memmap):
        is_large = X.ndim == 2 and X.size > MIN_BLOCK_VALUES and not X.dtype.hasobject
        return is_large and not (X.flags.c_contiguous and X.dtype in NATIVE_DTYPES)
    if is_frame(X):
        return len(X) * X.shape[-1] > MIN_BLOCK_VALUES and has_plain_columns(X)
    return is_sharded(X)
