"""How a fit scales with threads and with rows, and its peak memory, read from Linux's /proc."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import pairwise
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from environment import describe_cpu
from markdown_table import format_shape, print_header, print_row
from synthetic_data import convert_to_uint8, make_blobs
from timing import measure_min_seconds, time_call
from workloads import WORKLOADS

from pykmeans import KMeans

# The counters of distance evaluations are not public, so the thread benchmark calls the backend.
from pykmeans.algorithms.draws import draw_starts
from pykmeans.backends.jobs import FitJob
from pykmeans.backends.rust.backend import RustBackend

# Each case is the number of rows, columns and clusters, and how the rows are stored.
MEMORY_CASES = [
    (10_000_000, 3, 64, "uint8"),
    (5_000_000, 2, 1000, "float64"),
    (5_000_000, 16, 8, "float32"),
    (1_000_000, 128, 16, "float64"),
    (1_000_000, 128, 16, "Fortran"),
    (2_000_000, 128, 256, "uint8"),
    (500_000, 384, 1024, "float32"),
]
ELKAN_BUDGET_BYTES = 256 << 20


def benchmark_threads() -> None:
    """Also print the fraction of row-center pairs that reach the filter and the float64 stage."""
    print_header(["workload"], ["iterations", "2 threads", "serial fraction", "filter", "float64"])
    for name, (load_rows, k) in WORKLOADS.items():
        X = load_rows()
        job = FitJob(k, draw_starts(X, None, k, "k-means++", 1, 0), tol=1e-4)
        serial_backend, parallel_backend = RustBackend(1), RustBackend(2)
        fit_in_parallel = partial(parallel_backend.fit, X, None, job)
        one_thread_seconds = measure_min_seconds(partial(serial_backend.fit, X, None, job), 3)
        two_thread_seconds = measure_min_seconds(fit_in_parallel, 3)
        seconds, result = time_call(fit_in_parallel)
        counters = parallel_backend.get_counters()
        serial_seconds = seconds - counters["parallel_nanoseconds"] / 1e9
        pair_count = len(X) * k * (result.n_iter + 1 + job.starts[0].trials)
        print_row(
            name,
            result.n_iter,
            f"{one_thread_seconds / two_thread_seconds:.2f}×",
            f"{serial_seconds / max(one_thread_seconds, seconds):.1%}",
            *(f"{counters[stage] / pair_count:.2%}" for stage in ("filtered", "float64")),
        )


def benchmark_rows() -> None:
    """Print the growth of the time per iteration for each tenfold growth of the rows."""
    print_header([], ["columns", "k", "100,000 to 1 million rows", "1 to 10 million rows"])
    for d, k in ((3, 64), (16, 8), (32, 64), (64, 256)):
        X = make_blobs(10_000_000, d)
        model = KMeans(k, init=X[:k], max_iter=10, tol=0)
        iteration_seconds = [
            measure_min_seconds(partial(model.fit, X[:n]), 2) / model.n_iter_
            for n in (100_000, 1_000_000, 10_000_000)
        ]
        print_row(
            d, k, *(f"{after / before:.1f}×" for before, after in pairwise(iteration_seconds))
        )


def read_status_bytes(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) << 10 for line in lines if line.startswith(field))


def measure_fit_memory(n: int, d: int, k: int, storage: str) -> tuple[int, int]:
    """Return the bytes of the input, and the peak growth of resident memory during a fit."""
    X = make_blobs(n, d)
    if storage == "uint8":
        X = convert_to_uint8(X)
    X = np.asfortranarray(X) if storage == "Fortran" else X.astype(storage)
    model = KMeans(k, max_iter=5, random_state=0)
    # Writing 5 resets the peak, VmHWM.
    Path("/proc/self/clear_refs").write_text("5")
    initial_bytes = read_status_bytes("VmRSS")
    model.fit(X)
    return X.nbytes, read_status_bytes("VmHWM") - initial_bytes


def benchmark_memory() -> None:
    columns = ["k", "input MB", "peak beyond it", "half the input + 64 B a row", "bounds"]
    print_header(["data"], columns)
    for n, d, k, storage in MEMORY_CASES:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            input_bytes, peak_bytes = pool.submit(measure_fit_memory, n, d, k, storage).result()
        bounds_bytes = min(n * k // 4, ELKAN_BUDGET_BYTES) if d > 16 else 0
        sizes = input_bytes, peak_bytes, input_bytes // 2 + 64 * n, bounds_bytes
        print_row(f"{format_shape((n, d))} {storage}", k, *(f"{size >> 20:,}" for size in sizes))


def main() -> None:
    benchmarks = {"threads": benchmark_threads, "rows": benchmark_rows, "memory": benchmark_memory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=benchmarks)
    name = parser.parse_args().benchmark
    print(describe_cpu())
    benchmarks[name]()


if __name__ == "__main__":
    main()
