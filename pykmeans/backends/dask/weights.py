"""Converts `sample_weight` to a Dask array with one chunk for each block of rows."""

from typing import Any

import dask
import dask.array as da
import numpy as np

from pykmeans.arrays.convert import convert_to_numbers
from pykmeans.arrays.dask_collections import is_partitioned, list_partitions
from pykmeans.arrays.masks import require_unmasked
from pykmeans.arrays.types import FloatArray
from pykmeans.arrays.weights import (
    compute_weight_range,
    convert_to_weights,
    require_positive_weight,
    require_weight_shape,
)
from pykmeans.backends.dask.rows import DaskRows, locate_errors
from pykmeans.backends.dask.tasks import (
    capture_value_error,
    compute_tasks,
    concatenate_tasks,
    create_task,
)


def convert_to_lazy_weights(sample_weight: Any, rows: DaskRows) -> Any:
    """`sample_weight`, validated and chunked like the blocks of `rows`, or None if all are 1."""
    if not is_partitioned(sample_weight):
        weights = convert_to_weights(sample_weight, rows)
        return None if weights is None else da.from_array(weights, (rows.blocks.sizes,), name=False)
    if sample_weight.ndim != 1:
        raise ValueError(f"sample_weight must have 1 dimension, but has {sample_weight.ndim}.")
    lazy_weights = persist_weights(sample_weight)
    require_weight_shape(lazy_weights.shape, len(rows))
    lazy_weights = lazy_weights.rechunk((rows.blocks.sizes,)).persist()
    chunks = zip(lazy_weights.to_delayed(), rows.blocks.first_rows, strict=True)
    ranges = compute_tasks(
        *(create_task(capture_value_error, compute_weight_range, *chunk) for chunk in chunks)
    )
    minima, maxima = zip(*ranges, strict=True)
    require_positive_weight(max(maxima))
    return None if min(minima) == max(maxima) == 1 else lazy_weights


def persist_weights(sample_weight: Any) -> Any:
    """A Dask array or Series, computed once, as a float64 Dask array with known chunk sizes."""
    tasks = dask.persist(
        *(
            create_task(convert_weight_partition, partition, f"Partition {index} of sample_weight")
            for index, partition in enumerate(list_partitions(sample_weight))
        )
    )
    sizes = compute_tasks(*(create_task(len, task) for task in tasks))
    return concatenate_tasks(tasks, sizes, np.float64)


def convert_weight_partition(partition: Any, name: str) -> FloatArray:
    """A computed partition of `sample_weight` as a float64 array. Errors call it `name`."""
    with locate_errors(name):
        weights = require_unmasked(convert_to_numbers(partition, "sample_weight"), "sample_weight")
    return weights.astype(np.float64, copy=False)
