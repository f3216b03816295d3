"""A Dask array with a result for each row of a frame, which can become a column of that frame."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import dask.array as da
import dask.dataframe as dd
import pandas as pd
from numpy.typing import NDArray

from pykmeans.arrays.dask_collections import list_partitions
from pykmeans.float_mode import use_default_float_mode

# Maps a partition of a frame to an array with one result for each row.
type PartitionFunction = Callable[[Any], NDArray[Any]]


class FrameArray(da.Array):  # type: ignore[misc]
    """The results of `function` on the partitions of the Dask frame `source`.

    Dask optimizes a frame anew for each use, so the chunks of an array seldom match its partitions.
    But `DataFrame.assign` calls a callable value, and the Series from `__call__` is part of the
    frame's own query plan.
    """

    source: Any
    function: PartitionFunction
    unmodified_name: str

    @classmethod
    def from_array(cls, array: da.Array, source: Any, function: PartitionFunction) -> Self:
        """`array`, which holds the results of `function` on `source`, as a `FrameArray`."""
        result = cls(array.dask, array.name, array.chunks, array.dtype)
        # A copy, because `source[name] = column` modifies a frame in place.
        result.source, result.function, result.unmodified_name = source.copy(), function, array.name
        return result

    @property
    def is_modified(self) -> bool:
        """Whether items were assigned to the array, so that `function` no longer describes it."""
        return bool(self.name != self.unmodified_name)

    def __getitem__(self, key: Any) -> Any:
        result = super().__getitem__(key)
        match key:
            case tuple((slice(start=None, stop=None, step=None), columns)) if not self.is_modified:
                function = partial(select_columns, self.function, columns)
                return self.from_array(result, self.source, function)
        return result

    def __call__(self, frame: Any) -> Any:
        """These values as a column of `frame`, which has the same rows as `source`."""
        if not isinstance(frame, dd.DataFrame):
            return self.compute()
        if self.ndim != 1:
            raise ValueError("A column must have one dimension. Select one, as in distances[:, 0].")
        if frame.npartitions != self.source.npartitions:
            raise ValueError(
                f"The frame has {frame.npartitions} partitions, but X had "
                f"{self.source.npartitions}. Call predict or transform on this frame's columns."
            )
        if self.is_modified:
            return dd.from_dask_array(self, index=frame.index)
        shares_input = list_plan_inputs(frame) & list_plan_inputs(self.source)
        source = self.source if shares_input else freeze_partitions(self.source)
        options = {"meta": (None, self.dtype), "align_dataframes": False}
        return dd.map_partitions(create_column, frame.index, source, self.function, **options)


def list_plan_inputs(frame: Any) -> set[str]:
    """The names of the leaves of the query plan of `frame`, such as a call of `read_parquet`."""
    return {node._name for node in frame.expr.walk() if not node.dependencies()}


def freeze_partitions(frame: Any) -> Any:
    """`frame` as a finished task graph, whose partitions the optimizer cannot merge."""
    partitions = list_partitions(frame)
    keys, divisions = [partition.key for partition in partitions], (None,) * (len(partitions) + 1)
    return dd.from_graph(dict(partitions[0].dask), frame._meta, divisions, keys, "pykmeans-rows")


def select_columns(function: PartitionFunction, columns: Any, partition: Any) -> NDArray[Any]:
    """The `columns` of the matrix that `function` returns for `partition`."""
    return function(partition)[:, columns]


@use_default_float_mode
def create_column(frame_index: Any, partition: Any, function: PartitionFunction) -> Any:
    """The results of `function` on `partition`, as a Series for the rows of `frame_index`.

    Dask may run a shuffle twice and get the rows in two orders. Then the index identifies a row.
    If either index was replaced, as by `reset_index`, the position does.
    """
    index = partition.index
    is_reordered = (
        not any(isinstance(labels, pd.RangeIndex) for labels in (index, frame_index))
        and len(index) == len(frame_index)
        and not index.equals(frame_index)
        and index.isin(frame_index).all()
    )
    return pd.Series(function(partition), index if is_reordered else frame_index)
