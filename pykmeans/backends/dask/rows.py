"""A Dask array or frame as consecutive blocks of rows, which are computed and checked once."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np

from pykmeans.arrays.checks import is_finite, require_finite, require_row_limit
from pykmeans.arrays.convert import convert_to_rows
from pykmeans.arrays.dask_collections import list_partitions
from pykmeans.arrays.frames import get_column_names
from pykmeans.arrays.types import DenseRows, Indices, LocalRows, densify_rows, get_center_dtype
from pykmeans.backends.dask.tasks import capture_value_error, compute_tasks, create_task
from pykmeans.engine import NativeCaller


@contextmanager
def locate_errors(partition_name: str) -> Iterator[None]:
    """Prefix a ValueError with `partition_name`, because its row index is relative to that."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{partition_name}: {error}") from None


def convert_partition(partition: Any, name: str) -> LocalRows | None:
    """A computed partition as dense or sparse rows, or None if empty. Errors call it `name`."""
    with locate_errors(name):
        return convert_to_rows(partition, caller=NativeCaller()) if partition.shape[0] else None


def cast_block(block: LocalRows, dtype: np.dtype[Any]) -> Any:
    """A copy of the dense or sparse `block` with values of type `dtype`."""
    return block.astype(dtype)


def summarize_block(block: LocalRows | None) -> tuple[int, type | None, bool]:
    """The block's row count, the type of its centers, and whether it is finite."""
    if block is None:
        return 0, None, True
    return len(block), get_center_dtype(block), is_finite(block)


class PersistedBlocks(NamedTuple):
    """The converted partitions that have rows, held by the scheduler."""

    tasks: list[Any]
    sizes: list[int]
    first_rows: list[int]
    partition_sizes: tuple[int, ...]
    """The row count of every partition, the empty ones included."""
    dtype: np.dtype[Any]


class DaskRows:
    """Implements `DistributedRows`. Nothing is computed until `blocks` is first read."""

    def __init__(self, X: Any) -> None:
        if X.ndim != 2:
            raise ValueError("Expected 2D array or a frame, with one row for each sample.")
        if not X.shape[1] > 0:
            raise ValueError(f"X has {X.shape[1]} columns, but needs a known number of at least 1.")
        self.source = X
        self.header = np.empty((0, X.shape[1]), X.dtype) if isinstance(X, da.Array) else X._meta

    @cached_property
    def blocks(self) -> PersistedBlocks:
        """The nonempty partitions, computed once, validated, and kept in the workers' memory."""
        converted = dask.persist(
            *(
                create_task(convert_partition, partition, f"Partition {index} of X")
                for index, partition in enumerate(list_partitions(self.source))
            )
        )
        summaries = compute_tasks(*(create_task(summarize_block, block) for block in converted))
        partition_sizes, dtypes, finite_flags = zip(*summaries, strict=True)
        require_row_limit(sum(partition_sizes))
        nonempty = [index for index, size in enumerate(partition_sizes) if size]
        if not nonempty:
            raise ValueError("X has no rows.")
        tasks = [converted[index] for index in nonempty]
        sizes = [partition_sizes[index] for index in nonempty]
        first_rows = list(accumulate(sizes[:-1], initial=0))
        for index, task, first_row in zip(nonempty, tasks, first_rows, strict=True):
            if not finite_flags[index]:
                arguments = task, "X", first_row, get_column_names(self.header)
                compute_tasks(create_task(capture_value_error, require_finite, *arguments))
        block_dtypes = set(filter(None, dtypes))
        dtype = np.result_type(*block_dtypes)
        if len(block_dtypes) > 1:
            tasks = list(dask.persist(*(create_task(cast_block, task, dtype) for task in tasks)))
        return PersistedBlocks(tasks, sizes, first_rows, partition_sizes, dtype)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.header.shape[1]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.blocks.dtype

    def __len__(self) -> int:
        return sum(self.blocks.sizes)

    def __getitem__(self, indices: Indices) -> DenseRows:
        """Fetch the rows at `indices` from their blocks."""
        tasks, first_rows = self.blocks.tasks, self.blocks.first_rows
        owners = np.searchsorted(first_rows, indices, "right") - 1
        fetches = {
            block: create_task(
                densify_rows, tasks[block][indices[owners == block] - first_rows[block]]
            )
            for block in set(owners.tolist())
        }
        rows = np.empty((len(indices), self.shape[1]), self.dtype)
        for block, values in zip(fetches, compute_tasks(*fetches.values()), strict=True):
            rows[owners == block] = values
        return rows

    def split_weights(self, weights: Any) -> list[Any]:
        """The delayed weights of each block, or None for each block if `weights` is None."""
        return [None] * len(self.blocks.tasks) if weights is None else list(weights.to_delayed())
