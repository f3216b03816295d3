"""KMeans on two Dask worker processes.

`overhead` compares it with the fit in memory, and measures the traffic and the workers' memory.
`peers` compares it with dask-ml and Spark MLlib.
"""

import argparse
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import dask.array as da
import numpy as np
import psutil
from costs import compute_inertia
from dask_setup import (
    CHUNK_COUNT,
    distribute_rows,
    measure_fit_seconds,
    start_cluster,
    warm_up_workers,
)
from distributed import Client
from environment import describe_cpu, restart_without_blas_overrides
from isolated_peers import SKIPPED, call_isolated, time_dask_ml
from markdown_table import format_shape, print_header, print_row
from real_data import load_patches
from timing import Timing, time_call
from workloads import WORKLOADS, Workload

from pykmeans import KMeans

# No public interface exposes the messages between the client and the workers.
from pykmeans.backends.dask.cluster_transport import ClusterTransport

OVERHEAD_WORKLOADS = {
    "patch16": Workload(partial(load_patches, 4, 2_400_000, 1), 256),
    "patch64": Workload(lambda: load_patches(8, 2_000_000, 1).astype(np.float32), 128),
    "patch256": Workload(lambda: load_patches(16, 400_000).astype(np.float32), 1024),
}
PEER_WORKLOADS = {
    "pixels": Workload(WORKLOADS["pixels"].load_rows, 16),
    "patch16": Workload(partial(load_patches, 4, 1_000_000, 1), 100),
    "sift": Workload(WORKLOADS["sift"].load_rows, 256),
}
OVERHEAD_MAX_ITER = 200
PEER_MAX_ITER = 20
ROUNDS_PER_MEMORY_SAMPLE = 50
SPARK_OPTIONS = {
    "spark.driver.memory": "6g",
    "spark.log.level": "error",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
}


@dataclass
class RoundLog:
    """Measurements of the rounds of a fit. A round is one request to every worker."""

    transferred_bytes: list[int] = field(default_factory=list)
    memory_growth_bytes: list[int] = field(default_factory=list)


def read_worker_memory(client: Client) -> int:
    """Return the total resident bytes of the worker processes."""
    return sum(psutil.Process(pid).memory_info().rss for pid in client.run(os.getpid).values())


@contextmanager
def record_rounds(client: Client) -> Iterator[RoundLog]:
    log, initial_bytes = RoundLog(), read_worker_memory(client)
    send_request = ClusterTransport.send_request

    def send_and_record(workers: Any, request: bytes) -> list[bytes]:
        replies = send_request(workers, request)
        log.transferred_bytes.append(len(request) * len(replies) + sum(map(len, replies)))
        if len(log.transferred_bytes) % ROUNDS_PER_MEMORY_SAMPLE == 0:
            log.memory_growth_bytes.append(read_worker_memory(client) - initial_bytes)
        return replies

    with patch.object(ClusterTransport, send_request.__name__, send_and_record):
        yield log


def benchmark_overhead(client: Client, workloads: list[Workload]) -> None:
    columns = ["k", "iterations", "in memory", "on workers", "rounds", "MB sent", "bytes per row"]
    print_header(["data", "init"], columns)
    for load_rows, k in workloads:
        array = distribute_rows(client, X := load_rows())
        for init in ("k-means++", "k-means||"):
            options = {"init": init, "max_iter": OVERHEAD_MAX_ITER, "random_state": 0}
            # Starting a cluster sets OMP_NUM_THREADS=1 in this process too, hence n_threads.
            local_model, model = KMeans(k, n_threads=2, **options), KMeans(k, **options)
            local_seconds = measure_fit_seconds(local_model, X)
            with record_rounds(client) as log:
                seconds = measure_fit_seconds(model, array)
            assert model.cluster_centers_.tobytes() == local_model.cluster_centers_.tobytes()
            assert np.array_equal(model.labels_.compute(), local_model.labels_)
            print_row(
                format_shape(X.shape),
                init,
                k,
                model.n_iter_,
                f"{local_seconds:.1f} s",
                f"{seconds / local_seconds:.2f}×",
                len(log.transferred_bytes),
                f"{sum(log.transferred_bytes) / 1e6:.0f}",
                f"{max(log.memory_growth_bytes) / len(X):.0f}",
            )


def time_spark(X: np.ndarray, k: int) -> Timing:
    """Return the fit time and the centers of Spark MLlib, on two local threads and cached rows."""
    import pyarrow as pa
    import pyarrow.parquet
    from pyspark.ml.clustering import KMeans as SparkKMeans
    from pyspark.ml.functions import array_to_vector
    from pyspark.sql import SparkSession

    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    session = SparkSession.builder.master("local[2]").config(map=SPARK_OPTIONS).getOrCreate()
    with tempfile.TemporaryDirectory() as directory:
        for index, chunk in enumerate(np.array_split(X, CHUNK_COUNT)):
            table = pa.table({"rows": pa.FixedSizeListArray.from_arrays(chunk.ravel(), X.shape[1])})
            pyarrow.parquet.write_table(table, Path(directory, f"{index}.parquet"))
        frame = session.read.parquet(directory).select(array_to_vector("rows").alias("features"))
        frame = frame.repartition(CHUNK_COUNT).cache()
        # This fit fills the cache, and lets the JVM compile the loop.
        SparkKMeans(k=4, maxIter=2).fit(frame)
        estimator = SparkKMeans(k=k, maxIter=PEER_MAX_ITER, tol=0, seed=0)
        seconds, model = time_call(partial(estimator.fit, frame))
        frame.unpersist()
    return Timing(seconds, np.array(model.clusterCenters()))


def compare_with_peers(client: Client, X: np.ndarray, k: int) -> list[str]:
    """Return the table's cells. Each library fits from its own k-means|| seeding, and pykmeans
    and dask-ml also from the same centers."""
    options = {"max_iter": PEER_MAX_ITER, "tol": 0, "random_state": 0}
    inits = ["k-means||", KMeans(k, max_iter=1, random_state=0).fit(X).cluster_centers_]
    warm_up_workers(KMeans, X, array := distribute_rows(client, X))
    models = [KMeans(k, init=init, **options) for init in inits]
    seconds, same_centers_seconds = (measure_fit_seconds(model, array) for model in models)

    def format_peer(timing: Timing) -> list[str]:
        inertia_change = compute_inertia(X, timing.result) / models[0].inertia_ - 1
        return [f"{timing.seconds / seconds:.1f}×", f"{inertia_change:+.1%}"]

    dask_ml_cells = [SKIPPED, "", ""]
    if timings := call_isolated(time_dask_ml, X, k, inits, **options):
        same_centers_speedup = timings[1].seconds / same_centers_seconds
        dask_ml_cells = [*format_peer(timings[0]), f"{same_centers_speedup:.1f}×"]
    return [f"{seconds:.2f} s", *dask_ml_cells, *format_peer(time_spark(X, k))]


def benchmark_peers(client: Client, workloads: list[Workload]) -> None:
    dask_ml_columns = ["dask-ml", "its inertia", "from the same centers"]
    print_header(["data"], ["k", "pykmeans", *dask_ml_columns, "Spark", "its inertia"])
    for load_rows, k in workloads:
        X = load_rows()
        print_row(format_shape(X.shape), k, *compare_with_peers(client, X, k))


def main() -> None:
    restart_without_blas_overrides()
    benchmarks = {
        "overhead": (benchmark_overhead, OVERHEAD_WORKLOADS),
        "peers": (benchmark_peers, PEER_WORKLOADS),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    subparsers = parser.add_subparsers(dest="benchmark", required=True)
    for name, (_, workloads) in benchmarks.items():
        subparser = subparsers.add_parser(name)
        subparser.add_argument("workloads", nargs="*", choices=workloads, default=list(workloads))
    options = parser.parse_args()
    run_benchmark, workloads = benchmarks[options.benchmark]
    print(describe_cpu())
    with start_cluster() as client:
        # This fit makes the workers import pykmeans.
        KMeans(2).fit(da.ones((4, 1), chunks=1).cumsum(0))
        run_benchmark(client, [workloads[name] for name in options.workloads])


if __name__ == "__main__":
    main()
