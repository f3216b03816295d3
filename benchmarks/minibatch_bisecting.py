"""MiniBatchKMeans and BisectingKMeans against scikit-learn's, with all defaults.

It prints the speedup and the inertia relative to scikit-learn's, both summed over the seeds.
"""

import argparse

import numpy as np
import sklearn.cluster
from environment import describe_cpu, restart_without_blas_overrides
from markdown_table import print_header, print_row
from timing import Timing, time_call, wait_for_idle_threads
from workloads import WORKLOADS

import pykmeans

ESTIMATOR_NAMES = ("MiniBatchKMeans", "BisectingKMeans")


def time_fits(estimator: type, X: np.ndarray, k: int, seed_count: int) -> Timing:
    """Return the total seconds and the total inertia of one fit for each seed."""
    estimator(2).fit(X[::50])  # Warm-up.
    wait_for_idle_threads()
    models = (estimator(k, random_state=seed) for seed in range(seed_count))
    return time_call(lambda: sum(float(model.fit(X).inertia_) for model in models))


def main() -> None:
    restart_without_blas_overrides()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--seeds", type=int, default=3, help="the number of random seeds")
    options = parser.parse_args()
    print(describe_cpu())
    print_header(["workload"], ["mini-batch", "inertia", "bisecting", "inertia"])
    for workload in options.workloads:
        load_rows, k = WORKLOADS[workload]
        X, cells = load_rows(), []
        for name in ESTIMATOR_NAMES:
            (seconds, inertia), (peer_seconds, peer_inertia) = (
                time_fits(getattr(library, name), X, k, options.seeds)
                for library in (pykmeans, sklearn.cluster)
            )
            cells += [f"{peer_seconds / seconds:.1f}×", f"{inertia / peer_inertia - 1:+.1%}"]
        print_row(workload, *cells)


if __name__ == "__main__":
    main()
