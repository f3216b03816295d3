"""Times the operations for codebooks against faiss, SuperKMeans and ckmeans.

`train` finds, for each peer, the lowest effort that reaches its inertia. `recall` compares faiss
IVF indexes on its own centers and on ours, at an equal number of distances computed.
"""

import argparse
import math
from functools import partial

import ckmeans
import faiss
import numpy as np
from costs import compute_inertia
from environment import describe_cpu, restart_without_blas_overrides
from isolated_peers import call_isolated, time_superkmeans
from markdown_table import print_header, print_row
from timing import Timing, measure_min_seconds, time_adaptively
from workloads import WORKLOADS

import pykmeans

EFFORTS = [2 ** (exponent / 2) for exponent in range(-12, 9)]
REPEAT_BELOW_SECONDS = 0.5
DATASETS = {
    "emb384": WORKLOADS["emb384-k16"].load_rows,
    "sift": WORKLOADS["sift"].load_rows,
    "patch64": lambda: WORKLOADS["patch64"].load_rows().astype(np.float32),
}
QUERY_COUNT, NEIGHBOR_COUNT = 2000, 10


def train_with_faiss(X: np.ndarray, k: int) -> np.ndarray:
    """Use the ten iterations of faiss's own IVF indexes."""
    model = faiss.Kmeans(X.shape[1], k, niter=10, min_points_per_centroid=1)
    model.train(X)
    return model.centroids


def time_training_peers(X: np.ndarray, k: int) -> dict[str, Timing]:
    timings = {"faiss": time_adaptively(partial(train_with_faiss, X, k), REPEAT_BELOW_SECONDS)}
    for quantizer, is_hierarchical in (("f32", False), ("f32", True), ("rabitq", True)):
        options = {"quantizer": quantizer, "hierarchical": is_hierarchical}
        options["full_precision_final_centroids"] = quantizer != "f32"
        if timing := call_isolated(time_superkmeans, X, k, budget_seconds=1.0, **options):
            timings[f"SuperKMeans {quantizer}{', two levels' * is_hierarchical}"] = timing
    return timings


def benchmark_training() -> None:
    print_header(["data", "peer"], ["k", "time of the peer", "effort", "speedup"])
    for name, k in (("emb384", 1024), ("sift", 4096), ("patch64", 256)):
        X, results = DATASETS[name](), {}
        for peer, (peer_seconds, centers) in time_training_peers(X, k).items():
            peer_inertia, cells = compute_inertia(X, centers), ["none", ""]
            for effort in EFFORTS:
                if effort not in results:
                    train = partial(pykmeans.train_codebook, X, k, effort=effort, random_state=0)
                    seconds, model = time_adaptively(train, REPEAT_BELOW_SECONDS)
                    results[effort] = seconds, compute_inertia(X, model.cluster_centers_)
                if results[effort][1] <= peer_inertia:
                    cells = [f"{effort:.2g}", f"{peer_seconds / results[effort][0]:.1f}×"]
                    break
            print_row(name, peer, f"{k:,}", f"{peer_seconds:.2f} s", *cells)


def measure_recall_curve(rows: np.ndarray, queries: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """Return the distances computed per query, and the recall, for more and more probed lists."""
    quantizer = faiss.IndexFlatL2(rows.shape[1])
    quantizer.add(centers)
    index = faiss.IndexIVFFlat(quantizer, rows.shape[1], len(centers))
    index.add(rows)
    true_distances, _ = faiss.knn(queries, rows, NEIGHBOR_COUNT)
    points = []
    for index.nprobe in (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64):
        faiss.cvar.indexIVF_stats.reset()
        distances, _ = index.search(queries, NEIGHBOR_COUNT)
        recall = np.mean(distances <= true_distances[:, -1:] * 1.0001)
        points.append((faiss.cvar.indexIVF_stats.ndis / len(queries), recall))
    return np.transpose(points)


def benchmark_recall() -> None:
    budgets = (500, 1000, 3000)
    print_header(["data"], ["k", *(f"{budget:,} distances" for budget in budgets)])
    for name, load_rows in DATASETS.items():
        queries, rows = np.split(np.random.default_rng(0).permutation(load_rows()), [QUERY_COUNT])
        k = 1024
        own_centers = pykmeans.train_codebook(rows, k, random_state=0).cluster_centers_
        curves = [
            measure_recall_curve(rows, queries, centers)
            for centers in (own_centers, train_with_faiss(rows, k))
        ]
        recalls = (
            [f"{np.interp(budget, *curve, math.nan, math.nan):.1%}" for curve in curves]
            for budget in budgets
        )
        print_row(name, f"{k:,}", *map(" / ".join, recalls))


def benchmark_product_quantizer() -> None:
    print_header(["data"], ["subspaces", "training", "error", "encoding", "equal codes in faiss"])
    for name, subspace_count in (("emb384", 48), ("sift", 32), ("patch64", 4)):
        X = DATASETS[name]()
        model = pykmeans.ProductQuantizer(subspace_count, random_state=0)
        peer = faiss.ProductQuantizer(X.shape[1], subspace_count, 8)
        times = [
            time_adaptively(partial(call, X), REPEAT_BELOW_SECONDS)
            for call in (model.fit, peer.train, model.transform, peer.compute_codes)
        ]
        codes, peer_codes = times[2].result, times[3].result
        error, peer_error = (
            np.square(decoded - X).sum(dtype=float)
            for decoded in (model.inverse_transform(codes), peer.decode(peer_codes))
        )
        faiss.copy_array_to_vector(model.codebooks_.ravel(), peer.centroids)
        peer.sync_transposed_centroids()
        training, encoding = (f"{times[i + 1].seconds / times[i].seconds:.1f}×" for i in (0, 2))
        agreement = f"{np.mean(peer.compute_codes(X) == codes):.4%}"
        print_row(
            name,
            str(subspace_count),
            training,
            f"{error / peer_error - 1:+.1%}",
            encoding,
            agreement,
        )


def benchmark_nearest_centers() -> None:
    cases = (1, 1), (8, 8), (300, 8), (20_000, 8), (20_000, 64)
    print_header(["data"], ["k", *(f"n = {n:,}, m = {m}" for n, m in cases)])
    for name, k in (("emb384", 1024), ("sift", 16_384), ("patch64", 256)):
        rows, centers = np.split(np.random.default_rng(0).permutation(DATASETS[name]()), [-k])
        model, speedups = pykmeans.KMeans.from_centers(centers), []
        for n, m in cases:
            seconds = measure_min_seconds(partial(model.find_nearest_centers, rows[:n], m))
            speedups.append(measure_min_seconds(partial(faiss.knn, rows[:n], centers, m)) / seconds)
        print_row(name, f"{k:,}", *(f"{speedup:.1f}×" for speedup in speedups))


def solve_with_ckmeans(X: np.ndarray, k: int) -> list[list[np.ndarray]]:
    return [ckmeans.ckmeans(row, k) for row in X]


def benchmark_batches() -> None:
    print_header([], ["problems", "values in each", "k", "speedup"])
    weights = WORKLOADS["emb768"].load_rows()[:1000]
    for length, k in ((64, 4), (128, 8), (768, 16), (3072, 255)):
        X = weights.reshape(-1, length)
        seconds = measure_min_seconds(
            partial(pykmeans.fit_kmeans_batch, X[..., None], k, algorithm="optimal")
        )
        peer_seconds = measure_min_seconds(partial(solve_with_ckmeans, X.astype(float), k))
        print_row(f"{len(X):,}", f"{length:,}", str(k), f"{peer_seconds / seconds:.1f}×")


def main() -> None:
    restart_without_blas_overrides()
    benchmarks = {
        "train": benchmark_training,
        "recall": benchmark_recall,
        "product": benchmark_product_quantizer,
        "nearest": benchmark_nearest_centers,
        "batch": benchmark_batches,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=benchmarks, default=list(benchmarks))
    print(describe_cpu())
    for name in parser.parse_args().names:
        benchmarks[name]()


if __name__ == "__main__":
    main()
