"""The speedup over scikit-learn on sparse input: TF-IDF of real documentation, and one-hot rows.

`lloyd` is ten iterations from the same centers, and `one row` is a prediction. The other fits use
all defaults, and also show the inertia relative to scikit-learn's. `SphericalKMeans` is compared
with scikit-learn's `KMeans`.
"""

import argparse
import ast
from functools import cache, partial
from importlib.resources import files
from pathlib import Path

import numpy as np
import sklearn.cluster
from environment import describe_cpu, restart_without_blas_overrides
from markdown_table import format_shape, print_header, print_row
from scipy.sparse import csr_matrix
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.preprocessing import OneHotEncoder
from timing import measure_min_seconds

import pykmeans

LIBRARIES = (pykmeans, sklearn.cluster)
ESTIMATOR_NAMES = ("KMeans", "MiniBatchKMeans", "BisectingKMeans")


@cache
def read_docstrings() -> list[str]:
    """Return the distinct docstrings of the functions and classes of six installed packages."""
    docstrings = set()
    for package in ("numpy", "pandas", "scipy", "sklearn", "skimage", "matplotlib"):
        for path in Path(str(files(package))).rglob("*.py"):
            if "tests" not in path.parts:
                docstrings.update(
                    ast.get_docstring(node)
                    for node in ast.walk(ast.parse(path.read_bytes()))
                    if isinstance(node, ast.FunctionDef | ast.ClassDef)
                )
    return sorted(filter(None, docstrings))


def read_paragraphs() -> list[str]:
    paragraphs = {paragraph for text in read_docstrings() for paragraph in text.split("\n\n")}
    return sorted(paragraph for paragraph in paragraphs if len(paragraph) > 60)


def compute_tf_idf(texts: list[str], dtype: type = np.float64) -> csr_matrix:
    return TfidfVectorizer(stop_words="english", min_df=2, dtype=dtype).fit_transform(texts)


def compute_hashed_tf_idf() -> csr_matrix:
    counts = HashingVectorizer(stop_words="english", norm=None).transform(read_docstrings())
    return TfidfTransformer().fit_transform(counts)


def make_one_hot_rows() -> csr_matrix:
    category_counts = [2, 3, 5, 10, 30, 100, 1000, 5000]
    codes = np.random.default_rng(0).zipf(1.3, (50_000, 8)) % category_counts
    return OneHotEncoder().fit_transform(codes)


# Each case is a function that returns the rows, and the values of k.
CASES = {
    "docstrings": (lambda: compute_tf_idf(read_docstrings()), (10, 100)),
    "docstrings-f32": (lambda: compute_tf_idf(read_docstrings(), np.float32), (10, 100)),
    "paragraphs": (lambda: compute_tf_idf(read_paragraphs()), (10, 100)),
    "paragraphs-f32": (lambda: compute_tf_idf(read_paragraphs(), np.float32), (10, 100)),
    "hashed": (compute_hashed_tf_idf, (10,)),
    "one-hot": (make_one_hot_rows, (10, 100)),
    "many-clusters": (lambda: compute_tf_idf(read_docstrings()[::4]), (1000,)),
}


def compare_libraries(X: csr_matrix, k: int) -> list[str]:
    """Return the table's cells for `X` and `k`."""

    def time_method(models: list[object], method: str, rows: csr_matrix) -> list[float]:
        return [measure_min_seconds(partial(getattr(model, method), rows)) for model in models]

    centers = pykmeans.kmeans_plusplus(X, k, random_state=1)[0]
    models = [library.KMeans(k, init=centers, max_iter=10, tol=0) for library in LIBRARIES]
    cells, peer_fit_seconds = [], {}
    for method, rows in (("fit", X), ("predict", X), ("predict", X[:1])):
        seconds, peer_seconds = time_method(models, method, rows)
        cells.append(f"{peer_seconds / seconds:.1f}×")
    for name in ESTIMATOR_NAMES:
        models = [getattr(library, name)(k, random_state=0) for library in LIBRARIES]
        seconds, peer_fit_seconds[name] = time_method(models, "fit", X)
        inertia_change = models[0].inertia_ / models[1].inertia_ - 1
        cells.append(f"{peer_fit_seconds[name] / seconds:.1f}×, {inertia_change:+.1%}")
    [seconds] = time_method([pykmeans.SphericalKMeans(k, random_state=0)], "fit", X)
    return [*cells, f"{peer_fit_seconds['KMeans'] / seconds:.1f}×"]


def main() -> None:
    restart_without_blas_overrides()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", choices=CASES, default=list(CASES))
    names = parser.parse_args().cases
    print(describe_cpu())
    columns = ["k", "lloyd", "predict", "one row", *ESTIMATOR_NAMES, "SphericalKMeans"]
    print_header(["data"], columns)
    for name in names:
        load_rows, cluster_counts = CASES[name]
        X = load_rows()
        for k in cluster_counts:
            print_row(f"{name}, {format_shape(X.shape)}", k, *compare_libraries(X, k))


if __name__ == "__main__":
    main()
