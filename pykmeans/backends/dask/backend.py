"""`Backend` on Dask: a driver in this process sends requests to the servers of the blocks."""

from contextlib import AbstractContextManager, closing
from typing import Any, Protocol

import numpy as np
from dask.base import get_scheduler

from pykmeans import _native
from pykmeans.arrays.distinct_rows import collect_distinct_rows
from pykmeans.arrays.types import Centers
from pykmeans.backends.dask.block_server import JobSpec
from pykmeans.backends.dask.inference import LazyInference
from pykmeans.backends.dask.local_transport import LocalTransport
from pykmeans.backends.dask.rows import DaskRows
from pykmeans.backends.dask.tasks import compute_tasks, create_task
from pykmeans.backends.dask.weights import convert_to_lazy_weights
from pykmeans.backends.jobs import FitJob, FitResult
from pykmeans.backends.protocol import RowQuery
from pykmeans.backends.rust.backend import RustBackend
from pykmeans.backends.rust.results import convert_fit_result
from pykmeans.engine import resolve_thread_count
from pykmeans.thread_limit import THREAD_STATE


class Transport(Protocol):
    """Carries the driver's requests to the block servers."""

    def send_request(self, request: bytes) -> list[bytes] | None:
        """Send `request` to each block server, and return their replies.

        The result is None if the servers were replaced and lost their state.
        """

    def close(self) -> None:
        """Stop the block servers, which hold the rows and answer the requests."""


def open_transport(
    rows: DaskRows, weights: Any, spec: JobSpec
) -> AbstractContextManager[Transport]:
    """A transport to the workers of the current Dask client, or to this process without one."""
    tasks, first_rows = rows.blocks.tasks, rows.blocks.first_rows
    columns = range(len(tasks)), first_rows, tasks, rows.split_weights(weights)
    blocks = list(zip(*columns, strict=True))
    client = getattr(get_scheduler(collections=tasks), "__self__", None)
    if client is None:
        return closing(LocalTransport(spec, blocks))
    from pykmeans.backends.dask.cluster_transport import open_cluster_transport

    return open_cluster_transport(client, spec, blocks)


class DaskBackend:
    """Implements `Backend[DaskRows]`. Weights, labels and distances are Dask arrays."""

    def __init__(self, n_threads: int | None, engine_options: dict[str, Any]) -> None:
        self.n_threads, self.engine_options = n_threads, engine_options

    def convert_rows(self, X: Any, accept_sparse: bool = True) -> DaskRows:
        return DaskRows(X)

    def convert_weights(self, sample_weight: Any, rows: DaskRows) -> Any:
        return convert_to_lazy_weights(sample_weight, rows)

    def fit(self, rows: DaskRows, weights: Any, job: FitJob) -> FitResult:
        result = self.run_driver(rows, weights, job)
        # Labels derived from the centers survive a lost worker: the scheduler recomputes them.
        labels = self.create_inference(result.centers, RustBackend.predict).label_blocks(rows)
        return result._replace(labels=labels)

    def predict(self, rows: DaskRows, centers: Centers) -> Any:
        return self.map_rows(rows, centers, RustBackend.predict)

    def transform(self, rows: DaskRows, centers: Centers) -> Any:
        return self.map_rows(rows, centers, RustBackend.transform)

    def map_rows(self, rows: DaskRows, centers: Centers, query: RowQuery) -> Any:
        return self.create_inference(centers, query).map_rows(rows)

    def compute_inertia(self, rows: DaskRows, weights: Any, centers: Centers) -> float:
        return self.run_driver(rows, weights, FitJob(len(centers), [centers], max_iter=0)).inertia

    def count_distinct_rows(self, rows: DaskRows, weights: Any, limit: int) -> int:
        blocks = zip(rows.blocks.tasks, rows.split_weights(weights), strict=True)
        tasks = (create_task(collect_distinct_rows, *block, limit) for block in blocks)
        return len(set().union(*compute_tasks(*tasks)))

    def create_inference(self, centers: Centers, query: RowQuery) -> LazyInference:
        """A `LazyInference` with a copy of `centers`, which the user may modify before it runs."""
        # threadpoolctl's limit belongs to this thread, and the tasks run on others.
        thread_count = self.n_threads or THREAD_STATE.limit
        return LazyInference(centers.copy(), thread_count, query)

    def run_driver(self, rows: DaskRows, weights: Any, job: FitJob) -> FitResult:
        """Run the k-means `job` on the distributed rows, and return the result without labels.

        The labels stay with the block servers.
        """
        engine = _native.Engine(resolve_thread_count(self.n_threads), **self.engine_options)
        layout = *rows.shape, rows.dtype == np.float32
        spec = JobSpec(layout, job.k, self.n_threads, self.engine_options)
        with open_transport(rows, weights, spec) as transport:
            arguments = job.k, job.starts, job.max_iter, job.tol, job.observer
            result = _native.fit_distributed(engine, layout, transport.send_request, *arguments)
        return convert_fit_result(result, rows, job.fixed_centers)
