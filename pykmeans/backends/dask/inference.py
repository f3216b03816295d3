"""Lazy inference, with one task for each partition."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.delayed import delayed
from numpy.typing import NDArray

from pykmeans.arrays.checks import require_finite
from pykmeans.arrays.convert import convert_to_dense, convert_to_numbers, get_row_dtype
from pykmeans.arrays.dask_collections import MAX_GATHERED_VALUES, list_partitions
from pykmeans.arrays.frames import get_column_names
from pykmeans.arrays.types import Centers, LocalRows, get_center_dtype
from pykmeans.backends.dask.rows import DaskRows, convert_partition
from pykmeans.backends.dask.tasks import concatenate_tasks, create_task
from pykmeans.backends.protocol import RowQuery
from pykmeans.backends.rust.backend import RustBackend


class LazyInference(NamedTuple):
    """Maps rows to the result of `query` on them and `centers`."""

    centers: Centers
    n_threads: int | None
    query: RowQuery

    def map_rows(self, rows: DaskRows) -> Any:
        """The result for `rows`: a Dask array that is not yet computed, or a tuple of them."""
        partitions, dtype = list_partitions(rows.source), convert_to_numbers(rows.header, "X").dtype
        is_array = isinstance(rows.source, da.Array)
        sizes = rows.source.chunks[0] if is_array else [math.nan] * len(partitions)
        example_row = np.zeros((1, rows.header.shape[1]), get_row_dtype(dtype))
        # A partition may have a narrower type than the collection declares.
        precision = np.promote_types(get_center_dtype(example_row), self.centers.dtype)
        inference = self._replace(centers=self.centers.astype(precision, copy=False))
        example = inference.run_query(example_row)[:0]
        array = inference.map_partitions(partitions, sizes, example)
        if example.dtype.names:
            return tuple(array[name] for name in example.dtype.names)
        return inference.link_to_source(array, rows.source, example)

    def label_blocks(self, rows: DaskRows) -> Any:
        """The labels of the persisted blocks of `rows`, as a Dask array that is already computed.

        Up to `MAX_GATHERED_VALUES` labels are held in this process, and so outlive a cluster.
        """
        tasks, sizes = iter(rows.blocks.tasks), rows.blocks.partition_sizes
        example = np.empty(0, np.int32)
        labels = self.map_partitions(
            [next(tasks) if size else None for size in sizes], sizes, example
        )
        if len(rows) > MAX_GATHERED_VALUES:
            return self.link_to_source(labels.persist(), rows.source, example)
        local_labels = da.from_array(labels.compute(), labels.chunks, name=False)
        return self.link_to_source(local_labels, rows.source, example)

    def link_to_source(self, array: da.Array, source: Any, example: NDArray[Any]) -> Any:
        """`array`, the result for the collection `source`, as a `FrameArray` if that is a frame."""
        if isinstance(source, da.Array):
            return array
        # Dask arrays work without pandas, which this imports.
        from pykmeans.backends.dask.frame_array import FrameArray

        function = partial(self.compute_chunk, example=example, name="A partition of X")
        return FrameArray.from_array(array, source, function)

    def map_partitions(
        self, partitions: list[Any], sizes: Sequence[Any], example: NDArray[Any]
    ) -> Any:
        """A lazy Dask array of each partition's result. `example` is the result for no rows.

        An unknown partition size in `sizes` is NaN.
        """
        # One copy of the centers in the graph serves all tasks.
        shared_self, tasks = delayed(self, traverse=False), []
        first_rows = accumulate(sizes, initial=0)
        for index, (partition, first_row) in enumerate(zip(partitions, first_rows, strict=False)):
            name = f"Partition {index} of X"
            arguments = shared_self, partition, example, name, first_row
            tasks.append(create_task(LazyInference.compute_chunk, *arguments))
        return concatenate_tasks(tasks, sizes, example.dtype, example.shape[1:])

    def compute_chunk(
        self, partition: Any, example: NDArray[Any], name: str, first_row: Any = math.nan
    ) -> NDArray[Any]:
        """The result for one partition, in the type of `example`, which is that for no rows.

        An error numbers the rows from `first_row`. If that is NaN, it names the partition `name`.
        """
        if partition is None or (rows := convert_partition(partition, name)) is None:
            return example
        try:
            return self.run_query(rows).astype(example.dtype, copy=False)
        except ValueError:
            name, first_row = (name, 0) if math.isnan(first_row) else ("X", first_row)
            require_finite(rows, name, first_row, get_column_names(partition))
            raise

    def run_query(self, rows: LocalRows) -> NDArray[Any]:
        """The result of `query` on `rows`. Several arrays become the fields of one."""
        result = self.query(RustBackend(self.n_threads), rows, convert_to_dense(self.centers))
        return np.asarray(np.rec.fromarrays(result) if isinstance(result, tuple) else result)
