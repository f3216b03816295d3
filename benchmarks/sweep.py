"""Varies one property at a time around 100,000 × 32 float32 rows in 64 clusters, and prints each
call's speedup over scikit-learn. Both libraries run the same number of iterations."""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import NamedTuple

import numpy as np
import pandas as pd
import sklearn.cluster
from environment import describe_cpu, restart_without_blas_overrides
from markdown_table import print_header, print_row
from synthetic_data import convert_to_uint8, make_blobs
from timing import measure_min_seconds

import pykmeans

MAX_ITER = 10
CALL_NAMES = ("lloyd", "seed", "predict", "transform", "score", "one row")
# Above this many values times clusters, scikit-learn's seeding takes many minutes.
MAX_SEEDING_WORK = 4e9


class Case(NamedTuple):
    X: np.ndarray | pd.DataFrame
    k: int
    weights: np.ndarray | None = None


def make_sorted_rows(d: int) -> np.ndarray:
    X = make_blobs(d=d)
    return X[np.argsort(X[:, 0])]


def make_rows_with_outliers(d: int, mark: float) -> np.ndarray:
    """Return blobs in which every thousandth row holds `mark` in each column."""
    X = make_blobs(d=d, dtype=np.float64)
    X[::1000] = mark
    return X


def make_rows_with_marks(d: int, mark: float) -> np.ndarray:
    """Return blobs in which one cell in a thousand holds `mark`."""
    X = make_blobs(d=d, dtype=np.float64)
    return np.where(np.random.default_rng(1).random(X.shape) < 0.001, mark, X)


def list_input_kinds(d: int, k: int) -> dict[str, Callable[[], Case]]:
    """Return a function that makes the case, for each kind of input with `d` columns."""
    make_rng, make_rows = partial(np.random.default_rng, 1), partial(make_blobs, d=d)
    shape, is_first_column = (100_000, d), np.arange(d) == 0
    column_scales = np.where(is_first_column, 1e6, 1).astype(np.float32)
    grid_levels = 12 if d < 8 else 2
    return {
        "float64": lambda: Case(make_rows(dtype=np.float64), k),
        "float16": lambda: Case(make_rows().astype(np.float16), k),
        "uint8": lambda: Case(convert_to_uint8(make_rows()), k),
        "uniform noise": lambda: Case(make_rng().random(shape, np.float32), k),
        "sorted rows": lambda: Case(make_sorted_rows(d), k),
        "weights": lambda: Case(make_rows(), k, make_rng().random(shape[0])),
        "integer grid": lambda: Case(make_rng().integers(0, grid_levels, shape).astype(float), k),
        "offset 1e9": lambda: Case(make_rows(dtype=np.float64) + 1e9, k),
        "huge column": lambda: Case(make_rows() * column_scales, k),
        "huge steps": lambda: Case(
            make_rows() + is_first_column * make_rng().integers(3, size=(shape[0], 1)) * 1e6, k
        ),
        "far outliers": lambda: Case(make_rows_with_outliers(d, -1e30), k),
        "no-data marks": lambda: Case(make_rows_with_marks(d, -3.4e38), k),
        "scale 1e-152": lambda: Case(make_rows(dtype=np.float64) * 1e-152, k),
        "shifted outliers": lambda: Case(
            make_rows_with_outliers(d, -1e4) + is_first_column * 1e4, k
        ),
        "repeated rows": lambda: Case(make_rows()[make_rng().integers(500, size=shape[0])], k),
        "Fortran frame": lambda: Case(pd.DataFrame(np.asfortranarray(make_rows())), k),
    }


CASES: dict[str, Callable[[], Case]] = {
    **{
        f"d={d}": lambda d=d: Case(make_blobs(d=d), 64)
        for d in (1, 2, 3, 4, 5, 8, 16, 32, 64, 128, 384, 1536)
    },
    **{f"k={k}": lambda k=k: Case(make_blobs(), k) for k in (2, 8, 256, 1024, 4096, 16_384)},
    **{
        f"n={n}": lambda n=n: Case(make_blobs(n), min(64, n // 10))
        for n in (100, 1000, 10_000, 1_000_000, 10_000_000)
    },
    "one-hot": lambda: Case(np.eye(500)[np.random.default_rng(1).integers(500, size=20_000)], 64),
    **{
        f"{kind}, d={d}, k={k}": make_case
        for d, k in ((3, 16), (32, 64), (256, 256))
        for kind, make_case in list_input_kinds(d, k).items()
    },
}


def time_calls(
    library: ModuleType, case: Case, max_iter: int, call_names: list[str]
) -> tuple[dict[str, float], int]:
    """Return the seconds of "lloyd" and of each of `call_names`, and the iterations of "lloyd"."""
    X, k, weights = case
    rows = np.asarray(X)
    centers = rows[np.random.default_rng(2).choice(len(rows), k, replace=False)].astype(float)
    model = library.KMeans(k, init=centers, n_init=1, max_iter=max_iter, tol=0)
    seeding_model = library.KMeans(k, max_iter=1, random_state=0)
    calls = {
        "lloyd": partial(model.fit, X, sample_weight=weights),
        "seed": partial(seeding_model.fit, X, sample_weight=weights),
        "predict": partial(model.predict, X),
        "transform": partial(model.transform, X[: 20_000_000 // k]),
        "score": partial(model.score, X, sample_weight=weights),
        "one row": partial(model.predict, X[:1]),
    }
    # "lloyd" runs first, because it fits the model that the other calls use.
    names = dict.fromkeys(["lloyd", *call_names])
    return {name: measure_min_seconds(calls[name]) for name in names}, model.n_iter_


def measure_speedups(case: Case, call_names: list[str]) -> dict[str, float]:
    if case.X.size * case.k > MAX_SEEDING_WORK:
        call_names = [name for name in call_names if name != "seed"]
    seconds, iterations = time_calls(pykmeans, case, MAX_ITER, call_names)
    peer_seconds, peer_iterations = time_calls(sklearn.cluster, case, iterations, call_names)
    if peer_iterations < iterations:
        seconds |= time_calls(pykmeans, case, peer_iterations, [])[0]
    return {name: peer_seconds[name] / seconds[name] for name in call_names}


def main() -> None:
    restart_without_blas_overrides()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "filters", nargs="*", help="substrings of the case names to run; ^ and $ match their ends"
    )
    parser.add_argument("--calls", nargs="+", choices=CALL_NAMES, default=list(CALL_NAMES))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print(describe_cpu())
    print_header(["case"], options.calls)
    for name, make_case in CASES.items():
        if not options.filters or any(text in f"^{name}$" for text in options.filters):
            speedups = measure_speedups(make_case(), options.calls)
            cells = {call: f"{speedup:.1f}" for call, speedup in speedups.items()}
            print_row(name, *(cells.get(call, "") for call in options.calls))


if __name__ == "__main__":
    main()
