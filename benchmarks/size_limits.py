"""BalancedKMeans against k-means-constrained, and against KMeans on a million rows."""

import argparse
from functools import partial

import numpy as np
from environment import describe_cpu
from k_means_constrained import KMeansConstrained
from markdown_table import format_shape, print_header, print_row
from timing import time_adaptively
from workloads import WORKLOADS

from pykmeans import BalancedKMeans, KMeans

# The workload, the step between its rows, and k.
PEER_CASES = (("emb384-k16", 10, 50), ("cities", 12, 100), ("patch16-k8", 10, 10))
LARGE_SHAPE = 1_000_000, 16


def compare_with_peer() -> None:
    print_header(["rows", "shape", "limits"], ["k", "seconds", "speedup", "inertia ratio"])
    for name, step, k in PEER_CASES:
        X = np.ascontiguousarray(WORKLOADS[name].load_rows()[::step])
        for label, size_min, size_max in (
            ("equal", len(X) // k, -(-len(X) // k)),
            ("at most 1.5 × the mean", 0, 3 * len(X) // (2 * k)),
        ):
            options = {"size_min": size_min, "size_max": size_max, "n_init": 1, "random_state": 0}
            ours, peer = (
                time_adaptively(partial(estimator(k, **options).fit, X), 1)
                for estimator in (BalancedKMeans, KMeansConstrained)
            )
            residuals = X - peer.result.cluster_centers_[peer.result.labels_]
            ratio = ours.result.inertia_ / np.square(residuals, dtype=float).sum()
            cells = f"{ours.seconds:.2f}", f"{peer.seconds / ours.seconds:.0f}×", f"{ratio:.3f}"
            print_row(name.split("-")[0], format_shape(X.shape), label, k, *cells)


def generate_large_inputs() -> dict[str, np.ndarray]:
    rng = np.random.default_rng(1)
    noise = rng.normal(size=LARGE_SHAPE)
    inputs = {"one Gaussian": noise}
    for count in (30, 100):
        inputs[f"{count} Gaussians"] = noise + rng.choice(
            rng.uniform(-8, 8, (count, 16)), len(noise)
        )
    patches = WORKLOADS["patch16-k8"].load_rows()
    return inputs | {"patch16 plus noise": rng.choice(patches, len(noise)) + noise / 100}


def compare_with_kmeans(max_iter: int) -> None:
    print_header(["rows"], ["steps", "seconds", "steps of KMeans", "time ratio"])
    for name, X in generate_large_inputs().items():
        ours = time_adaptively(
            partial(BalancedKMeans(100, max_iter=max_iter, random_state=0).fit, X), 1
        )
        step_count = ours.result.n_iter_
        plain = time_adaptively(
            partial(KMeans(100, max_iter=step_count, tol=0, random_state=0).fit, X), 1
        )
        ratio = ours.seconds / plain.seconds
        print_row(name, step_count, f"{ours.seconds:.1f}", plain.result.n_iter_, f"{ratio:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["peer", "large"])
    parser.add_argument("--max-iter", type=int, default=100, help="for the large job")
    options = parser.parse_args()
    print(describe_cpu())
    if options.job == "peer":
        compare_with_peer()
    else:
        compare_with_kmeans(options.max_iter)


if __name__ == "__main__":
    main()
