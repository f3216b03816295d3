"""BFR on streams of Gaussian groups: its time, its memory, and its inertia against KMeans.

Each stream runs in a new process, and is generated one batch at a time. Memory is the growth of
that process's peak resident size, on Linux. The time excludes generating the rows.
"""

import argparse
import resource
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from costs import compute_inertia
from environment import describe_cpu
from markdown_table import print_header, print_row
from timing import time_call

from pykmeans import BFR, KMeans

GROUP_COUNT, COLUMN_COUNT, BATCH_ROWS = 10, 8, 100_000


def iterate_batches(row_count: int, is_sorted: bool) -> Iterator[np.ndarray]:
    """Yield float32 rows of Gaussian groups, some of which overlap."""
    rng = np.random.default_rng(0)
    means = 2 * rng.standard_normal((GROUP_COUNT, COLUMN_COUNT), np.float32)
    for start in range(0, row_count, BATCH_ROWS):
        indices = np.arange(start, min(start + BATCH_ROWS, row_count))
        labels = indices * GROUP_COUNT // row_count if is_sorted else indices % GROUP_COUNT
        yield means[labels] + rng.standard_normal((len(labels), COLUMN_COUNT), np.float32)


def measure_stream(row_count: int, is_sorted: bool) -> list[str]:
    """Return table cells: BFR's seconds and memory, and its inertia relative to a full fit's."""
    initial_kib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    model, batches = BFR(GROUP_COUNT, random_state=0), iterate_batches(row_count, is_sorted)
    seconds = sum(time_call(partial(model.partial_fit, batch)).seconds for batch in batches)
    peak_kib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - initial_kib
    X = np.concatenate(list(iterate_batches(row_count, is_sorted)))
    full_inertia = KMeans(GROUP_COUNT, n_init=3, random_state=0).fit(X).inertia_
    ratio = compute_inertia(X, model.cluster_centers_) / full_inertia
    return [f"{seconds:.1f}", f"{peak_kib / 1024:.0f}", f"{ratio - 1:+.2%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", type=int, default=[1_000_000, 10_000_000])
    options = parser.parse_args()
    print(describe_cpu())
    print_header(["rows", "order"], ["seconds", "peak MiB", "inertia"])
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as executor:
        for row_count in options.rows:
            for order in ("interleaved", "sorted"):
                cells = executor.submit(measure_stream, row_count, order == "sorted").result()
                print_row(f"{row_count:,}", order, *cells)


if __name__ == "__main__":
    main()
