"""Creates and computes Dask tasks."""

from collections.abc import Callable, Sequence
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
from dask.delayed import delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Alias
from dask.utils import ensure_dict

from pykmeans.float_mode import use_default_float_mode


def create_task(function: Callable[..., Any], *arguments: Any) -> Any:
    """A `dask.delayed` call with a unique key, so that Dask does not hash the arguments."""
    key = f"{function.__name__}-{uuid4().hex}"
    return delayed(run_task, pure=False)(function, *arguments, dask_key_name=key)


@use_default_float_mode
def run_task(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call `function` in the default floating-point mode, which a worker's thread may have left."""
    return function(*arguments)


def concatenate_tasks(
    tasks: Sequence[Any], sizes: Sequence[Any], dtype: Any, row_shape: tuple[int, ...] = ()
) -> Any:
    """A Dask array with a chunk for each of `tasks`, whose row count in `sizes` may be NaN.

    `da.concatenate` would drop the empty chunks, and the others would not match their partitions.
    """
    name = f"pykmeans-{uuid4().hex}"
    keys = [(name, index, *(0 for _ in row_shape)) for index in range(len(tasks))]
    layer = {key: Alias(key, task.key) for key, task in zip(keys, tasks, strict=True)}
    # One layer, because Dask's time to cull a graph is quadratic in its number of layers.
    graph = ensure_dict(HighLevelGraph.from_collections(name, layer, tasks))
    return da.Array(graph, name, (tuple(sizes), *((length,) for length in row_shape)), dtype)


def capture_value_error(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call the given function, and return its result or the ValueError that it raises.

    Invalid input is for the client to report. It must not be logged as a failure of the worker.
    """
    try:
        return function(*arguments)
    except ValueError as error:
        return error


def compute_tasks(*tasks: Any) -> Sequence[Any]:
    """Return the results of `tasks`, or raise the first captured ValueError in their order."""
    results: Sequence[Any] = dask.compute(*tasks)
    for result in results:
        if isinstance(result, ValueError):
            raise result
    return results
