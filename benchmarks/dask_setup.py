"""The local Dask cluster that pykmeans and dask-ml are both timed on."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait
from timing import time_call

CHUNK_COUNT = 4


@contextmanager
def start_cluster() -> Iterator[Client]:
    """Yield the client of two worker processes with one thread each."""
    options = {"host": "127.0.0.1", "silence_logs": logging.ERROR}
    # Port 0 is any free one: two clusters exist at the same time.
    options |= {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def distribute_rows(client: Client, X: np.ndarray) -> da.Array:
    """Return `X` as a Dask array whose chunks are in the workers' memory."""
    workers, chunks = list(client.nthreads()), []
    for index, rows in enumerate(np.array_split(X, CHUNK_COUNT)):
        future = client.scatter(rows, workers=workers[index % len(workers)], hash=False)
        chunks.append(da.from_delayed(future, rows.shape, rows.dtype))
    # An array from the network may be misaligned. A copy is aligned, like one read from a file.
    wait(array := da.concatenate(chunks).map_blocks(np.array).persist())
    return array


def measure_fit_seconds(model: Any, X: np.ndarray | da.Array) -> float:
    """Return the duration of `model.fit(X)`, including the computation of lazy labels."""

    def fit_and_label() -> None:
        if isinstance(labels := model.fit(X).labels_, da.Array):
            wait(labels.persist())

    return time_call(fit_and_label).seconds


def warm_up_workers(estimator: type, X: np.ndarray, array: da.Array) -> None:
    """Make the workers import and compile what `estimator` needs for `array`, a copy of `X`."""
    measure_fit_seconds(estimator(2, init=X[[0, -1]], max_iter=1), array)
