"""The k-means variants and the silhouette against their peers, from the same initialization.

The last column is the relative difference between the objective values that the two reach.
"""

import argparse
import math
import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import sklearn.metrics
import sklearn.mixture
from environment import describe_cpu, restart_without_blas_overrides
from markdown_table import format_shape, print_header, print_row
from real_data import sample_rows
from sklearn.datasets import load_iris
from timing import time_adaptively
from workloads import WORKLOADS

import pykmeans

# A call to time. It returns its objective value, or a function that computes the value untimed.
type Call = Callable[[], float | Callable[[], float]]
# The call to pykmeans, then one for each way of running the peer.
type Calls = tuple[Call, ...]

DATASETS: dict[str, Callable[[], np.ndarray]] = {
    "iris": lambda: load_iris().data,
    "digits": WORKLOADS["digits"].load_rows,
    "cities": WORKLOADS["cities"].load_rows,
    "patch16": WORKLOADS["patch16-k8"].load_rows,
    "patch64": WORKLOADS["patch64"].load_rows,
    "sift": WORKLOADS["sift"].load_rows,
    "emb384": WORKLOADS["emb384-k16"].load_rows,
}


def draw_seed_indices(X: np.ndarray, k: int) -> np.ndarray:
    return pykmeans.kmeans_plusplus(X, k, random_state=0)[1]


def prepare_spherical_calls(X: np.ndarray, k: int) -> Calls:
    import faiss

    unit_rows = (X / np.linalg.norm(X, axis=1, keepdims=True)).astype(np.float32)
    centers = unit_rows[draw_seed_indices(unit_rows, k)]
    model = pykmeans.SphericalKMeans(k, init=centers, max_iter=10, tol=0)
    iterations = model.fit(unit_rows).n_iter_

    def fit_peer() -> float:
        limits = {"min_points_per_centroid": 1, "max_points_per_centroid": len(X)}
        peer_model = faiss.Kmeans(X.shape[1], k, niter=iterations, spherical=True, **limits)
        peer_model.train(unit_rows, init_centroids=centers)
        return float((1 - peer_model.assign(unit_rows)[0]).sum(dtype=float))

    return lambda: model.fit(unit_rows).inertia_, fit_peer


def prepare_medoids_calls(X: np.ndarray, k: int, is_precomputed: bool = True) -> Calls:
    """Unless `is_precomputed`, the timed calls include computing the distance matrix."""
    import kmedoids

    X, seed_indices = X.astype(float), draw_seed_indices(X, k)
    model_input = sklearn.metrics.pairwise_distances(X) if is_precomputed else X
    metric = "precomputed" if is_precomputed else "euclidean"
    model = pykmeans.KMedoids(k, metric=metric, init=seed_indices)

    def fit_peer(n_cpu: int) -> float:
        distances = model_input if is_precomputed else sklearn.metrics.pairwise_distances(X)
        return kmedoids.fasterpam(distances, seed_indices.copy(), n_cpu=n_cpu).loss

    return lambda: model.fit(model_input).inertia_, partial(fit_peer, 1), partial(fit_peer, -1)


def prepare_modes_calls(X: np.ndarray, k: int, numeric_count: int = 0) -> Calls:
    """The columns after the first `numeric_count` become categories, one for each quartile.

    The peer updates its modes after every row, so its result differs.
    """
    from kmodes.kmodes import KModes
    from kmodes.kprototypes import KPrototypes

    table, categorical = X.astype(float), list(range(numeric_count, X.shape[1]))
    for column in table.T[numeric_count:]:
        quartile = np.searchsorted(np.quantile(column, [0.25, 0.5, 0.75]), column)
        column[:] = np.unique(quartile, return_inverse=True)[1]
    centers = table[draw_seed_indices(table, k)]
    model = pykmeans.KModes(k, categorical=categorical, gamma=1.0, init=centers, n_init=1)

    def fit_peer() -> float:
        if not numeric_count:
            return KModes(k, init=centers, n_init=1).fit(table).cost_
        peer_model = KPrototypes(k, init=np.hsplit(centers, [numeric_count]), n_init=1, gamma=1.0)
        return peer_model.fit(table, categorical=categorical).cost_

    return lambda: model.fit(table).inertia_, fit_peer


def prepare_fuzzy_calls(X: np.ndarray, k: int, m: float = 2.0) -> Calls:
    from skfuzzy.cluster import cmeans

    model = pykmeans.FuzzyCMeans(k, m=m, init=X[draw_seed_indices(X, k)], tol=0, max_iter=1).fit(X)
    memberships = model.predict_proba(X).T
    model.set_params(init=model.cluster_centers_, max_iter=20)

    def compute_objective(centers: np.ndarray) -> float:
        squares = sklearn.metrics.pairwise_distances(X, centers, metric="sqeuclidean")
        return float(((squares ** (1 / (1 - m))).sum(axis=1) ** (1 - m)).sum())

    def fit_peer() -> Callable[[], float]:
        return partial(compute_objective, cmeans(X.T, k, m, 0, 20, init=memberships)[0])

    return lambda: model.fit(X).inertia_, fit_peer


def prepare_mixture_calls(X: np.ndarray, k: int, covariance_type: str) -> Calls:
    """The calls are complete fits of at most ten iterations, from the same k-means++ draws."""
    options = {"covariance_type": covariance_type, "max_iter": 10, "reg_covar": 1e-3}

    def fit_mixture(estimator: type) -> float:
        return -estimator(k, random_state=0, **options).fit(X).lower_bound_

    libraries = pykmeans, sklearn.mixture
    return tuple(partial(fit_mixture, library.GaussianMixture) for library in libraries)


def prepare_som_calls(X: np.ndarray, k: int, is_online: bool = True) -> Calls:
    """Both sides train a square map of `k` units with their defaults, to a quantization error.

    The peer takes ten passes over the rows, either one row at a time or as a batch map.
    """
    from minisom import MiniSom

    side = math.isqrt(k)
    model = pykmeans.SelfOrganizingMap((side, side))

    def fit_peer() -> Callable[[], float]:
        peer_model = MiniSom(side, side, X.shape[1], random_seed=0)
        peer_model.random_weights_init(X)
        if is_online:
            peer_model.train(X, 10 * len(X), random_order=True)
        else:
            peer_model.train_batch_offline(X, 10)
        return partial(peer_model.quantization_error, X)

    return lambda: partial(model.fit(X).compute_quantization_error, X), fit_peer


def prepare_silhouette_calls(X: np.ndarray, k: int) -> Calls:
    labels = pykmeans.KMeans(k, random_state=0).fit(X).labels_
    libraries = pykmeans, sklearn.metrics
    return tuple(partial(library.silhouette_score, X, labels) for library in libraries)


class Benchmark(NamedTuple):
    prepare_calls: Callable[[np.ndarray, int], Calls]
    peer: str
    cases: list[tuple[str, int, int]]
    """Each is the name of a data set, the number of rows to sample from it, and k."""


SMALL_CASES = [("iris", 150, 3), ("digits", 1797, 10)]
SOFT_ASSIGNMENT_CASES = [
    *SMALL_CASES,
    ("cities", 200_000, 20),
    ("patch16", 100_000, 16),
    ("patch64", 30_000, 16),
]
SOM_CASES = [
    ("iris", 150, 25),
    ("iris", 150, 64),
    ("patch16", 500, 100),
    ("sift", 600, 100),
    ("digits", 1797, 225),
    ("cities", 30_000, 900),
    ("patch64", 20_000, 400),
]
BENCHMARKS = {
    "spherical": Benchmark(
        prepare_spherical_calls,
        "faiss",
        [*SMALL_CASES, ("sift", 100_000, 256), ("emb384", 100_000, 16), ("emb384", 100_000, 1024)],
    ),
    "medoids": Benchmark(
        prepare_medoids_calls, "kmedoids", [*SMALL_CASES, ("cities", 8000, 100), ("sift", 8000, 10)]
    ),
    "medoids-from-rows": Benchmark(
        partial(prepare_medoids_calls, is_precomputed=False),
        "kmedoids",
        [*SMALL_CASES, ("sift", 8000, 10)],
    ),
    "modes": Benchmark(prepare_modes_calls, "kmodes", [*SMALL_CASES, ("patch16", 30_000, 16)]),
    "prototypes": Benchmark(
        partial(prepare_modes_calls, numeric_count=2),
        "kmodes",
        [*SMALL_CASES, ("patch16", 10_000, 16)],
    ),
    "fuzzy": Benchmark(prepare_fuzzy_calls, "scikit-fuzzy", SOFT_ASSIGNMENT_CASES),
    "fuzzy-m1.3": Benchmark(
        partial(prepare_fuzzy_calls, m=1.3), "scikit-fuzzy", SOFT_ASSIGNMENT_CASES[1:4]
    ),
    **{
        f"mixture-{covariance_type}": Benchmark(
            partial(prepare_mixture_calls, covariance_type=covariance_type),
            "scikit-learn",
            SOFT_ASSIGNMENT_CASES,
        )
        for covariance_type in ("full", "tied", "diag", "spherical")
    },
    "som": Benchmark(prepare_som_calls, "MiniSom, online", SOM_CASES),
    "som-batch": Benchmark(
        partial(prepare_som_calls, is_online=False), "MiniSom, batch", SOM_CASES
    ),
    "silhouette": Benchmark(
        prepare_silhouette_calls,
        "scikit-learn",
        [*SMALL_CASES, ("cities", 20_000, 50), ("patch64", 20_000, 16), ("emb384", 20_000, 16)],
    ),
}


def measure_seconds_and_objective(call: Call) -> tuple[float, float]:
    seconds, objective = time_adaptively(call, repeat_below_seconds=1)
    return seconds, objective() if callable(objective) else objective


def main() -> None:
    restart_without_blas_overrides()
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=__doc__)
    choices = [*BENCHMARKS, *DATASETS]
    parser.add_argument("names", nargs="*", choices=choices, help="variants and data sets to run")
    names = parser.parse_args().names
    datasets = [name for name in DATASETS if name in names] or DATASETS
    print(describe_cpu())
    columns = ["k", "pykmeans, ms", "peer, ms", "speedup", "objective"]
    print_header(["variant", "data", "peer"], columns)
    for variant in [name for name in BENCHMARKS if name in names] or BENCHMARKS:
        prepare_calls, peer, cases = BENCHMARKS[variant]
        for dataset, row_count, k in cases:
            if dataset not in datasets:
                continue
            X = sample_rows(DATASETS[dataset](), row_count)
            calls = prepare_calls(X, k)
            (seconds, objective), *peer_results = map(measure_seconds_and_objective, calls)
            peer_seconds, peer_objective = min(peer_results)
            print_row(
                variant,
                f"{dataset} {format_shape(X.shape)}",
                peer,
                k,
                f"{1e3 * seconds:.2f}",
                f"{1e3 * peer_seconds:.2f}",
                f"{peer_seconds / seconds:.1f}×",
                f"{(objective - peer_objective) / abs(peer_objective):+.1e}",
            )


if __name__ == "__main__":
    main()
