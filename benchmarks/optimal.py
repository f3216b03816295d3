"""The solvers that prove optimality: natural breaks and Otsu's thresholds against their peers, and
the optimality gap that OptimalKMeans reaches within a time limit."""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import ckmeans
import kmeans1d
import numpy as np
import skimage
from costs import compute_breaks_inertia, compute_class_inertia
from environment import describe_cpu, restart_without_blas_overrides
from isolated_peers import SKIPPED, call_isolated, time_fast1dkmeans
from markdown_table import format_shape, print_header, print_row
from sklearn import datasets
from timing import Timing, measure_min_seconds, time_call

from pykmeans import OptimalKMeans, natural_breaks, otsu

VALUE_COUNT = 10**6
# Each case is a function that draws the values, and k.
BREAKS_CASES = {
    "normal-5": (lambda rng: rng.normal(size=VALUE_COUNT), 5),
    "uniform-16": (lambda rng: rng.random(VALUE_COUNT), 16),
    "lognormal-64": (lambda rng: rng.lognormal(size=VALUE_COUNT), 64),
    "offset-8": (lambda rng: rng.normal(size=VALUE_COUNT) + 1e9, 8),
}
# On these values fast1dkmeans 0.1.2 reads out of bounds, which can crash the process.
CRASHING_CASES = {("offset-8", "fast1dkmeans")}
# Each case is the number of classes.
THRESHOLD_CASES = {"camera-2": 2, "camera-3": 3, "camera-5": 5}


class ProofCase(NamedTuple):
    load_rows: Callable[[], np.ndarray]
    k: int
    time_limit: float


def make_blobs(n: int, d: int, k: int, deviation: float) -> np.ndarray:
    return datasets.make_blobs(n, d, centers=k, cluster_std=deviation, random_state=0)[0]


PROOF_CASES = {
    **{f"iris-{k}": ProofCase(lambda: datasets.load_iris().data, k, 10) for k in (2, 3, 4, 5, 10)},
    "wine-7": ProofCase(lambda: datasets.load_wine().data, 7, 10),
    "breast-cancer-5": ProofCase(lambda: datasets.load_breast_cancer().data, 5, 30),
    "digits-10": ProofCase(lambda: datasets.load_digits().data, 10, 20),
    "noise-10": ProofCase(lambda: np.random.default_rng(0).normal(size=(200, 10)), 10, 10),
    "blobs-4000": ProofCase(partial(make_blobs, 4000, 10, 10, 2.0), 10, 20),
    "blobs-100000": ProofCase(partial(make_blobs, 100_000, 8, 5, 1.0), 5, 20),
}


def time_after_warmup(solve: Callable[..., Any], values: np.ndarray, k: int) -> Timing:
    solve(np.arange(1000.0), k)
    return time_call(partial(solve, values, k))


def cluster_with_kmeans1d(values: np.ndarray, k: int) -> np.ndarray:
    return np.array(kmeans1d.cluster(values, k).clusters)


BREAKS_PEERS: dict[str, Callable[[np.ndarray, int], Timing | None]] = {
    "fast1dkmeans": partial(call_isolated, time_fast1dkmeans),
    "ckmeans": partial(time_after_warmup, ckmeans.ckmeans),
    "kmeans1d": partial(time_after_warmup, cluster_with_kmeans1d),
}


def benchmark_breaks(names: list[str]) -> None:
    peer_columns = (f"speedup over {peer} (its excess inertia)" for peer in BREAKS_PEERS)
    print_header(["a million values"], ["ms", *peer_columns])
    for name in names:
        draw_values, k = BREAKS_CASES[name]
        values = draw_values(np.random.default_rng(0))
        seconds = measure_min_seconds(partial(natural_breaks, values, k))
        inertia, cells = compute_breaks_inertia(values, natural_breaks(values, k)), []
        for peer, time_peer in BREAKS_PEERS.items():
            if (name, peer) in CRASHING_CASES:
                cells.append("fails")
            elif timing := time_peer(values, k):
                excess = compute_class_inertia(values, timing.result) / inertia - 1
                cells.append(f"{timing.seconds / seconds:.1f}× ({excess:+.2%})")
            else:
                cells.append(SKIPPED)
        print_row(name, f"{1000 * seconds:.0f}", *cells)


def benchmark_thresholds(names: list[str]) -> None:
    print_header(["image"], ["ms", "speedup over scikit-image", "same thresholds"])
    image = skimage.data.camera()
    for name in names:
        class_count = THRESHOLD_CASES[name]
        call = partial(otsu, image, class_count)
        peer_call = partial(skimage.filters.threshold_multiotsu, image, class_count)
        if class_count == 2:
            peer_call = partial(skimage.filters.threshold_otsu, image)
        seconds = measure_min_seconds(call)
        is_same = np.array_equal(call(), np.atleast_1d(peer_call()))
        speedup = measure_min_seconds(peer_call) / seconds
        print_row(name, f"{1000 * seconds:.1f}", f"{speedup:.1f}×", is_same)


def benchmark_proofs(names: list[str]) -> None:
    print_header(["data"], ["shape", "inertia", "gap", "method", "nodes", "steps", "seconds"])
    # This fit keeps the solver's imports out of the first timing.
    OptimalKMeans(2, method="semidefinite").fit(np.eye(4))
    for name in names:
        load_rows, k, time_limit = PROOF_CASES[name]
        X = load_rows()
        seconds, model = time_call(partial(OptimalKMeans(k, time_limit=time_limit).fit, X))
        print_row(
            name,
            format_shape(X.shape),
            f"{model.inertia_:.6g}",
            "proved" if model.optimal_ else f"{model.gap_:.2%}",
            model.method_,
            model.work_["nodes"],
            model.work_["steps"],
            f"{seconds:.2f}",
        )


def main() -> None:
    restart_without_blas_overrides()
    parser = argparse.ArgumentParser(description=__doc__)
    all_names = [*BREAKS_CASES, *THRESHOLD_CASES, *PROOF_CASES]
    parser.add_argument("cases", nargs="*", choices=all_names, default=all_names)
    requested_names = parser.parse_args().cases
    print(describe_cpu())
    for cases, run_benchmark in (
        (BREAKS_CASES, benchmark_breaks),
        (THRESHOLD_CASES, benchmark_thresholds),
        (PROOF_CASES, benchmark_proofs),
    ):
        if names := [name for name in requested_names if name in cases]:
            run_benchmark(names)


if __name__ == "__main__":
    main()
