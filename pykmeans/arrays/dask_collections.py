"""Reads Dask collections, and holds the one rule for gathering them in this process.

A small collection is computed. A larger one is refused, because it may not fit in memory.
Dask is optional, so it is imported only after one of its collections was passed.
"""

import math
import sys
import threading
from numbers import Real
from operator import attrgetter
from typing import Any

import numpy as np

MAX_GATHERED_VALUES = 1_000_000
# Dask's configuration is shared by all threads.
CONFIG_LOCK = threading.Lock()


def is_dask_collection(value: object) -> bool:
    """Whether `value` is a lazy Dask object."""
    return (
        hasattr(type(value), "__dask_graph__")
        and "dask" in sys.modules
        and bool(sys.modules["dask"].is_dask_collection(value))
    )


def is_partitioned(value: object) -> bool:
    """Whether `value` is a Dask array, frame or Series."""
    return hasattr(type(value), "to_delayed") and hasattr(type(value), "ndim")


def list_partitions(collection: Any) -> list[Any]:
    """A delayed object for each range of rows of a Dask array, frame or Series, with all columns.

    All column selections of one frame list its rows in the same order, so that X, weights and
    labels correspond. With `optimize`, or with a shuffle on disk, that order varies.
    """
    import dask.task_spec

    if hasattr(collection, "rechunk"):
        whole_rows = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
        return list(whole_rows.to_delayed().ravel())
    with CONFIG_LOCK:
        method = dask.utils.get_default_shuffle_method()
        with dask.config.set({"dataframe.shuffle.method": "tasks" if method == "disk" else method}):
            partitions = list(collection.simplify().to_delayed(optimize_graph=False))
    # `frame.loc[start:stop]` gives its aliases the wrong key, which breaks an array's task fusion.
    for key, node in partitions[0].dask.items():
        if isinstance(node, dask.task_spec.Alias):
            node.key = key
    return partitions


def gather_if_dask(value: Any, name: str) -> Any:
    """`value`, computed if it is a Dask collection, with its mask, dtypes and column names.

    Raises ValueError, which calls it `name`, if it has more than `MAX_GATHERED_VALUES` values.
    """
    if not is_dask_collection(value):
        return value
    require_small_collection(value, name)
    if not hasattr(type(value), "divisions"):
        return value.compute()
    import dask.dataframe

    return dask.dataframe.dispatch.concat(dask.compute(*list_partitions(value)))


def require_small_collection(collection: Any, name: str) -> None:
    """Raise ValueError unless the Dask `collection` has at most `MAX_GATHERED_VALUES` values."""
    if not hasattr(type(collection), "ndim"):
        raise ValueError(
            f"{name} is a Dask {type(collection).__name__}, not an array or a frame. "
            "Call .compute() on it first."
        )
    if count_values(collection, MAX_GATHERED_VALUES) > MAX_GATHERED_VALUES:
        raise ValueError(
            f"{name} is a Dask collection of more than {MAX_GATHERED_VALUES:,} values, which this "
            "call would have to gather in one process. Call .compute() on it if it fits in "
            "memory, or use KMeans, which fits Dask arrays and frames on the workers."
        )


def count_values(collection: Any, limit: int) -> int:
    """The number of values in a Dask array or frame. It is exact only up to `limit`.

    Partitions of unknown size are computed and discarded, in batches of doubling length.
    """
    import dask

    if isinstance(size := collection.size, Real) and not math.isnan(size):
        return int(float(size))
    partitions, count, start = np.ravel(collection.to_delayed()), 0, 0
    get_size = dask.delayed(attrgetter("size"))
    while start < len(partitions) and count <= limit:
        count += sum(dask.compute(*map(get_size, partitions[start : 2 * start + 1])))
        start = 2 * start + 1
    return count
