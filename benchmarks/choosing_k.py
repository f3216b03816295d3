"""How often `choose_k`, `XMeans` and `GMeans` return the number of groups that generated a table.

The peer is the usual method: scikit-learn's KMeans at the k of the highest mean silhouette.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import sklearn.cluster
import sklearn.metrics
from environment import describe_cpu, restart_without_blas_overrides
from markdown_table import print_header, print_row
from scipy.spatial.distance import pdist
from timing import time_call
from workloads import WORKLOADS

import pykmeans

GROUP_COUNTS = 2, 3, 4, 5, 7, 9
RNG = np.random.default_rng(0)


def generate_gaussians(k: int, d: int, sizes: object, separation: float = 7) -> np.ndarray:
    """Unit Gaussians whose two nearest means are `separation` apart."""
    centers = max(RNG.normal(size=(20, k, d)), key=lambda points: pdist(points).min())
    rows = (centers * separation / pdist(centers).min()).repeat(sizes, axis=0)
    return rows + RNG.normal(size=rows.shape)


def repeat_unevenly(X: np.ndarray) -> np.ndarray:
    return X.repeat(RNG.geometric(0.3, len(X)), axis=0)


def append_noise_columns(X: np.ndarray) -> np.ndarray:
    return np.hstack([X, RNG.normal(size=(len(X), 30))])


GROUPED_TABLES: dict[str, Callable[[int], np.ndarray]] = {
    "7 standard deviations apart": lambda k: generate_gaussians(k, 5, 100),
    "4 standard deviations apart": lambda k: generate_gaussians(k, 5, 100, 4),
    "3 standard deviations apart": lambda k: generate_gaussians(k, 5, 100, 3),
    "5 rows each, 10 apart": lambda k: generate_gaussians(k, 3, 5, 10),
    "20 to 2,000 rows each": lambda k: generate_gaussians(
        k, 3, np.geomspace(20, 2000, k, dtype=int)
    ),
    "rounded to integers": lambda k: generate_gaussians(k, 2, 300).round(),
    "unevenly repeated rows": lambda k: repeat_unevenly(generate_gaussians(k, 3, 60)),
    "30 columns of noise": lambda k: append_noise_columns(generate_gaussians(k, 2, 100)),
}
# Each takes the number of columns.
UNGROUPED_TABLES: dict[str, Callable[[int], np.ndarray]] = {
    "one Gaussian": lambda d: RNG.normal(size=(1000, d * d)),
    "uniform": lambda d: RNG.random((1000, d)),
    "log-normal": lambda d: RNG.lognormal(size=(1000, d)),
}


def choose_by_silhouette(X: np.ndarray) -> int:
    def compute_score(k: int) -> float:
        labels = sklearn.cluster.KMeans(k, n_init=3, random_state=0).fit_predict(X)
        return sklearn.metrics.silhouette_score(X, labels, sample_size=5000, random_state=0)

    return max(range(2, min(11, len(X))), key=compute_score)


METHODS: dict[str, Callable[[np.ndarray], int]] = {
    "`choose_k`": lambda X: pykmeans.choose_k(X, random_state=0).k,
    "`XMeans`": lambda X: pykmeans.XMeans().fit(X).n_clusters_,
    "`GMeans`": lambda X: pykmeans.GMeans().fit(X).n_clusters_,
    "silhouette": choose_by_silhouette,
}


def main() -> None:
    restart_without_blas_overrides()
    print(describe_cpu())
    print_header([f"right, of {len(GROUP_COUNTS)}"], list(METHODS))
    for name, generate_rows in (GROUPED_TABLES | UNGROUPED_TABLES).items():
        cases = [(generate_rows(k), k if name in GROUPED_TABLES else 1) for k in GROUP_COUNTS]
        print_row(name, *(sum(choose(X) == k for X, k in cases) for choose in METHODS.values()))
    for name, X in {
        "8 groups": generate_gaussians(8, 20, 12_500),
        "one group": RNG.normal(size=(100_000, 20)),
    }.items():
        seconds = (time_call(partial(choose, X)).seconds for choose in METHODS.values())
        print_row(f"seconds on 100,000 × 20, {name}", *(f"{value:.1f}" for value in seconds))
    X = WORKLOADS["emb384-k16"].load_rows()[:35_000]
    fit_seconds = sum(time_call(partial(pykmeans.KMeans(k).fit, X)).seconds for k in range(1, 11))
    ratio = time_call(partial(pykmeans.choose_k, X)).seconds / fit_seconds
    print(f"\nchoose_k on 35,000 × 384: {ratio:.1f} times the time of its ten plain fits")


if __name__ == "__main__":
    main()
