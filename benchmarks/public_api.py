"""Every public name and subcommand against its peer, on a small data frame and a large array that
no threshold was tuned on.

Both sides use their defaults, or the same initialization. A percentage is the relative difference
between their objective values, or between the sums of their outputs.
"""

import argparse
import io
import math
import re
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import chdir, suppress
from functools import partial
from operator import attrgetter
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

import bkmeans
import ckmeans
import faiss
import joblib
import kmedoids
import mapclassify
import numpy as np
import skimage
import sklearn.cluster
import sklearn.metrics
import sklearn.mixture
import sklearn.neighbors
import subcommands
import variants
from costs import (
    compute_breaks_inertia,
    compute_class_inertia,
    compute_inertia,
    compute_squared_error,
)
from environment import describe_cpu, restart_without_blas_overrides
from k_means_constrained import KMeansConstrained
from kmodes.kmodes import KModes
from markdown_table import print_header, print_row
from matplotlib.figure import Figure
from peers import QUANTIZERS
from scipy.cluster import vq
from skfuzzy.cluster import cmeans_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, StandardScaler
from synthetic_data import HELD_OUT_INPUTS, HeldOutInput
from variants import Calls, measure_seconds_and_objective

import pykmeans
from pykmeans import image, plot, progress

SKLEARN = "scikit-learn"


class Comparison(NamedTuple):
    """One row of the table."""

    label: str
    data: HeldOutInput
    calls: Calls
    """The call to pykmeans, then those to the peer, of which the fastest counts."""
    peer: str = ""


type Comparisons = Iterator[Comparison]
type Benchmark = Callable[[str, HeldOutInput], Comparisons]

# Indexed by public name. A benchmark takes that name and the input.
BENCHMARKS: dict[str, Benchmark] = {}


def register_benchmark(*names: str) -> Callable[[Benchmark], None]:
    """Return a decorator that makes a function the benchmark of the public `names`."""
    return lambda benchmark: BENCHMARKS.update(dict.fromkeys(names, benchmark))


def attach_objective(compute_objective: Callable[[Any], float], *calls: Callable[[], Any]) -> Calls:
    """Wrap `calls` so that `compute_objective` is applied to each result, outside the timing."""
    return tuple(lambda call=call: partial(compute_objective, call()) for call in calls)


def ignore_result(_: object) -> float:
    """The objective of results that cannot be compared."""
    return math.nan


def sum_values(values: Any) -> float:
    return float(np.sum(values, dtype=float))


def bind_method(models: Iterable[Any], method: str, *arguments: Any) -> list[Callable[[], Any]]:
    return [partial(getattr(model, method), *arguments) for model in models]


def build_row_without_peer(label: str, data: HeldOutInput, call: Callable[[], Any]) -> Comparison:
    return Comparison(label, data, attach_objective(ignore_result, call))


def compare_method(
    data: HeldOutInput,
    method: str,
    models: tuple[Any, ...],
    compute_objective: Callable[[Any], float] = sum_values,
) -> Comparison:
    """Call `method` on `data.X`. `models` is the pykmeans model, then scikit-learn's if any."""
    calls = attach_objective(compute_objective, *bind_method(models, method, data.X))
    return Comparison(method, data, calls, SKLEARN if len(models) > 1 else "")


def compare_fit(data: HeldOutInput, *models: Any, label: str = "fit") -> Comparison:
    return compare_method(data, "fit", models, attrgetter("inertia_"))._replace(label=label)


def compare_with_pairwise_distances(data: HeldOutInput, model: Any, metric: str) -> Comparisons:
    """Compare `predict` and `transform` with scikit-learn's functions on the same centers."""
    for method, peer_function in [
        ("predict", sklearn.metrics.pairwise_distances_argmin),
        ("transform", sklearn.metrics.pairwise_distances),
    ]:
        peer_call = partial(peer_function, data.X, model.cluster_centers_, metric=metric)
        calls = attach_objective(sum_values, partial(getattr(model, method), data.X), peer_call)
        yield Comparison(method, data, calls, SKLEARN)


def fit_kpod_by_imputation(rows: Any, k: int) -> Any:
    """The centers of k-POD as published: alternate imputation and scikit-learn's k-means."""
    is_missing = np.isnan(rows)
    imputed_rows = np.where(is_missing, np.nanmean(rows, axis=0), rows)
    init, previous_inertia = "k-means++", math.inf
    while True:
        model = sklearn.cluster.KMeans(k, init=init, random_state=0).fit(imputed_rows)
        if previous_inertia - model.inertia_ <= 1e-4 * model.inertia_:
            return model.cluster_centers_
        init, previous_inertia = model.cluster_centers_, model.inertia_
        imputed_rows = np.where(is_missing, init[model.labels_], rows)


def compare_incomplete_fit(data: HeldOutInput) -> Comparison:
    """Fit the rows with a fifth of their cells missing. Each row keeps its first cell."""
    is_missing = np.random.default_rng(0).random(data.rows.shape) < 0.2
    is_missing[:, 0] = False
    rows = np.where(is_missing, np.nan, data.rows)
    model = pykmeans.KMeans(data.k, missing="keep", random_state=0)
    calls = attach_objective(
        lambda centers: -pykmeans.KMeans.from_centers(centers, missing="keep").score(rows),
        lambda: model.fit(rows).cluster_centers_,
        partial(fit_kpod_by_imputation, rows, data.k),
    )
    return Comparison("fit, missing values", data, calls, "scikit-learn in a loop")


@register_benchmark("KMeans", "MiniBatchKMeans", "BisectingKMeans")
def benchmark_drop_in_estimator(name: str, data: HeldOutInput) -> Comparisons:
    libraries = pykmeans, sklearn.cluster
    models = tuple(getattr(library, name)(data.k, random_state=0) for library in libraries)
    model, peer_model = models
    yield compare_fit(data, *models)
    if name == "BisectingKMeans":
        # Each model has its own tree, so the labels cannot be compared.
        yield compare_method(data, "predict", models, ignore_result)
    else:
        peer_model.cluster_centers_ = model.cluster_centers_
        yield compare_method(data, "predict", models)
    yield compare_method(data, "transform", models)
    yield compare_method(data, "score", models)
    if name == "MiniBatchKMeans":
        yield compare_method(data, "partial_fit", models, attrgetter("inertia_"))
    if name == "KMeans":
        run_vq = partial(vq.vq, data.X, model.cluster_centers_)
        calls = attach_objective(sum_values, partial(model.predict, data.X), lambda: run_vq()[0])
        yield Comparison("predict", data, calls, "SciPy")
        for algorithm in ("macqueen", "hartigan-wong"):
            model.set_params(algorithm=algorithm)
            yield compare_fit(data, model, label=f"fit, {algorithm}")
        yield compare_incomplete_fit(data)


@register_benchmark("BFR")
def benchmark_stream(name: str, data: HeldOutInput) -> Comparisons:
    def fit_stream(estimator: type) -> Any:
        model = estimator(data.k, random_state=0)
        for batch in np.array_split(data.rows, 10):
            model.partial_fit(batch)
        return model.cluster_centers_

    calls = attach_objective(
        partial(compute_inertia, data.rows),
        partial(fit_stream, pykmeans.BFR),
        partial(fit_stream, sklearn.cluster.MiniBatchKMeans),
    )
    yield Comparison("partial_fit", data, calls, "scikit-learn's MiniBatchKMeans")


@register_benchmark("k_means", "kmeans_plusplus")
def benchmark_drop_in_function(name: str, data: HeldOutInput) -> Comparisons:
    # scikit-learn's kmeans_plusplus takes no data frame.
    calls = attach_objective(
        lambda result: compute_inertia(data.rows, result[0]),
        partial(getattr(pykmeans, name), data.rows, data.k, random_state=0),
        partial(getattr(sklearn.cluster, name), data.rows, data.k, random_state=0),
    )
    yield Comparison("", data, calls, SKLEARN)


@register_benchmark("GlobalKMeans")
def benchmark_global_search(name: str, data: HeldOutInput) -> Comparisons:
    data = data.limit_rows(40_001)
    model = pykmeans.GlobalKMeans(data.k, random_state=0)
    calls = attach_objective(
        lambda fitted: compute_inertia(data.rows, fitted.cluster_centers_),
        partial(model.fit, data.X),
        partial(bkmeans.BKMeans(n_clusters=data.k, random_state=0).fit, data.rows),
    )
    yield Comparison("fit", data, calls, "bkmeans")
    yield from compare_with_pairwise_distances(data, model, "euclidean")


@register_benchmark("OptimalKMeans")
def benchmark_optimal(name: str, data: HeldOutInput) -> Comparisons:
    model = pykmeans.OptimalKMeans(data.k, time_limit=2.0)
    yield compare_fit(data, model, label="fit, in 2 s")
    yield from compare_with_pairwise_distances(data, model, "euclidean")


@register_benchmark("lower_bound")
def benchmark_lower_bound(name: str, data: HeldOutInput) -> Comparisons:
    call = partial(pykmeans.lower_bound, data.X, data.k, time_limit=2.0)
    yield build_row_without_peer("in 2 s", data, call)


@register_benchmark("natural_breaks")
def benchmark_breaks(name: str, data: HeldOutInput) -> Comparisons:
    values = data.rows[:, 0].copy()
    calls = attach_objective(
        partial(compute_breaks_inertia, values), partial(pykmeans.natural_breaks, values, data.k)
    )
    peer_calls = attach_objective(
        partial(compute_class_inertia, values), partial(ckmeans.ckmeans, values, data.k)
    )
    yield Comparison("", data, calls + peer_calls, "ckmeans")


@register_benchmark("find_head_tail_breaks")
def benchmark_head_tail_breaks(name: str, data: HeldOutInput) -> Comparisons:
    values = data.rows[:, 0].astype(np.float64)
    calls = attach_objective(
        partial(compute_breaks_inertia, values), partial(pykmeans.find_head_tail_breaks, values)
    )
    peer_calls = attach_objective(
        lambda classifier: compute_breaks_inertia(values, np.r_[values.min(), classifier.bins]),
        partial(mapclassify.HeadTailBreaks, values),
    )
    yield Comparison("", data, calls + peer_calls, "mapclassify")


@register_benchmark("otsu")
def benchmark_thresholds(name: str, data: HeldOutInput) -> Comparisons:
    gray = data.image[..., 1].copy()
    for label, pixels, class_count, peer_function in [
        ("uint8", gray, 2, skimage.filters.threshold_otsu),
        ("float64", gray / 255, 2, skimage.filters.threshold_otsu),
        ("3 classes", gray, 3, skimage.filters.threshold_multiotsu),
    ]:
        calls = partial(pykmeans.otsu, pixels, class_count), partial(peer_function, pixels)
        yield Comparison(label, data, attach_objective(sum_values, *calls), "scikit-image")


@register_benchmark("SphericalKMeans")
def benchmark_spherical(name: str, data: HeldOutInput) -> Comparisons:
    yield Comparison("fit", data, variants.prepare_spherical_calls(data.rows, data.k), "faiss")
    model = pykmeans.SphericalKMeans(data.k, random_state=0).fit(data.X)
    yield from compare_with_pairwise_distances(data, model, "cosine")


@register_benchmark("BalancedKMeans")
def benchmark_balanced(name: str, data: HeldOutInput) -> Comparisons:
    data = data.limit_rows(10_001)
    options = {"size_max": -(-data.n // data.k), "n_init": 1, "random_state": 0}
    models = pykmeans.BalancedKMeans(data.k, **options), KMeansConstrained(data.k, **options)

    def compute_cost(model: Any) -> float:
        return float(np.square(data.rows - model.cluster_centers_[model.labels_]).sum())

    calls = attach_objective(compute_cost, *bind_method(models, "fit", data.X))
    yield Comparison("fit", data, calls, "k-means-constrained")
    calls = partial(models[0].assign_rows, data.X), partial(models[1].predict, data.X)
    yield Comparison(
        "assign_rows", data, attach_objective(ignore_result, *calls), "k-means-constrained"
    )


@register_benchmark("KMedians", "KHarmonicMeans", "MinkowskiWeightedKMeans", "XMeans", "GMeans")
def benchmark_estimator_without_peer(name: str, data: HeldOutInput) -> Comparisons:
    data = data if name == "KMedians" else data.limit_rows(40_001)
    chooses_k = name in ("XMeans", "GMeans")
    options = {"max_clusters": 2 * data.k} if chooses_k else {"n_clusters": data.k}
    model = getattr(pykmeans, name)(**options, random_state=0)
    yield compare_fit(data, model)
    if name == "MinkowskiWeightedKMeans":
        yield compare_method(data, "predict", (model,))
        yield compare_method(data, "transform", (model,))
    else:
        metric = "manhattan" if name == "KMedians" else "euclidean"
        yield from compare_with_pairwise_distances(data, model, metric)


@register_benchmark("KFlats")
def benchmark_flats(name: str, data: HeldOutInput) -> Comparisons:
    data = data.limit_rows(100_001)
    model = pykmeans.KFlats(data.k, random_state=0)
    yield compare_fit(data, model)
    yield compare_method(data, "predict", (model,))
    yield compare_method(data, "transform", (model,))


@register_benchmark("KMedoids")
def benchmark_medoids(name: str, data: HeldOutInput) -> Comparisons:
    subset = data.limit_rows(5001)
    for label, is_precomputed in ("fit", False), ("fit, precomputed", True):
        calls = variants.prepare_medoids_calls(subset.rows, subset.k, is_precomputed)
        yield Comparison(label, subset, calls, "kmedoids")
    distances = sklearn.metrics.pairwise_distances(subset.rows)
    options = {"metric": "precomputed", "random_state": 0}
    models = pykmeans.KMedoids(subset.k, **options), kmedoids.KMedoids(subset.k, **options)
    calls = attach_objective(attrgetter("inertia_"), *bind_method(models, "fit", distances))
    yield Comparison("fit, precomputed, by its estimator", subset, calls, "kmedoids")
    model = pykmeans.KMedoids(subset.k, random_state=0).fit(subset.X)
    yield from compare_with_pairwise_distances(data, model, "euclidean")


@register_benchmark("KModes")
def benchmark_modes(name: str, data: HeldOutInput) -> Comparisons:
    data = data.limit_rows(5001)
    for label, numeric_count in ("fit", 0), ("fit, with numbers", 2):
        calls = variants.prepare_modes_calls(data.rows, data.k, numeric_count)
        yield Comparison(label, data, calls, "kmodes")
    strings = data.frame.rank(pct=True).mul(6).round().astype(str)
    model = pykmeans.KModes(data.k, init=strings.to_numpy()[: data.k], max_iter=1).fit(strings)
    peer_model = KModes(data.k, init="random", n_init=1, max_iter=1, random_state=0).fit(strings)
    calls = attach_objective(ignore_result, *bind_method((model, peer_model), "predict", strings))
    yield Comparison("predict", data, calls, "kmodes")
    yield build_row_without_peer("transform", data, partial(model.transform, strings))


@register_benchmark("FuzzyCMeans")
def benchmark_fuzzy(name: str, data: HeldOutInput) -> Comparisons:
    yield Comparison("fit", data, variants.prepare_fuzzy_calls(data.rows, data.k), "scikit-fuzzy")
    model = pykmeans.FuzzyCMeans(data.k, m=2, max_iter=5, random_state=0).fit(data.X)
    calls = attach_objective(
        lambda memberships: sum_values(memberships**2),
        partial(model.predict_proba, data.X),
        lambda: cmeans_predict(data.rows.T, model.cluster_centers_, 2, 0, 1)[0],
    )
    yield Comparison("predict_proba", data, calls, "scikit-fuzzy")
    yield from compare_with_pairwise_distances(data, model, "euclidean")


@register_benchmark("GaussianMixture")
def benchmark_mixture(name: str, data: HeldOutInput) -> Comparisons:
    data = data.limit_rows(30_001)
    for covariance_type in ("full", "diag"):
        calls = variants.prepare_mixture_calls(data.X, data.k, covariance_type)
        yield Comparison(f"fit, {covariance_type}", data, calls, SKLEARN)
    models = tuple(
        library.GaussianMixture(data.k, max_iter=1, random_state=0).fit(data.X)
        for library in (pykmeans, sklearn.mixture)
    )
    for method in ("predict", "predict_proba", "score_samples"):
        yield compare_method(data, method, models)


@register_benchmark("SelfOrganizingMap")
def benchmark_som(name: str, data: HeldOutInput) -> Comparisons:
    data = data.limit_rows(10_001)
    for mode in ("online", "batch"):
        calls = variants.prepare_som_calls(data.rows, 100, is_online=mode == "online")
        yield Comparison(f"fit, against {mode}", data, calls, "MiniSom")
    model = pykmeans.SelfOrganizingMap().fit(data.X)
    yield from compare_with_pairwise_distances(data, model, "euclidean")


@register_benchmark("silhouette_score", "silhouette_samples")
def benchmark_silhouette(name: str, data: HeldOutInput) -> Comparisons:
    data = data.limit_rows(10_001)
    calls = bind_method((pykmeans, sklearn.metrics), name, data.X, data.true_labels)
    yield Comparison("", data, attach_objective(sum_values, *calls), SKLEARN)


@register_benchmark("choose_k")
def benchmark_choose_k(name: str, data: HeldOutInput) -> Comparisons:
    """The peer is the usual loop over k, with neither the global search nor the gap statistic."""

    def run_pykmeans() -> float:
        return sum_values(pykmeans.choose_k(data.X, range(2, 11), random_state=0).table["inertia"])

    def run_peer() -> float:
        X, metrics, total_inertia = data.X, sklearn.metrics, 0.0
        for k in range(2, 11):
            model = sklearn.cluster.KMeans(k, random_state=0).fit(X)
            # The sample can contain a single cluster, for which the score is undefined.
            with suppress(ValueError):
                metrics.silhouette_score(X, model.labels_, sample_size=5000, random_state=0)
            metrics.calinski_harabasz_score(X, model.labels_)
            metrics.davies_bouldin_score(X, model.labels_)
            total_inertia += model.inertia_
        return total_inertia

    yield Comparison("", data, (run_pykmeans, run_peer), SKLEARN)


@register_benchmark("variance_decomposition")
def benchmark_variance(name: str, data: HeldOutInput) -> Comparisons:
    def compute_variance_ratio() -> float:
        variance = pykmeans.variance_decomposition(data.X, data.true_labels)
        return variance.between / (data.k - 1) / (variance.within / (data.n - data.k))

    peer_call = partial(sklearn.metrics.calinski_harabasz_score, data.X, data.true_labels)
    yield Comparison("", data, (compute_variance_ratio, peer_call), SKLEARN)


@register_benchmark("NearestCentroid")
def benchmark_nearest_centroid(name: str, data: HeldOutInput) -> Comparisons:
    for metric, methods in ("euclidean", ["predict", "predict_proba"]), ("manhattan", ["predict"]):
        models = pykmeans.NearestCentroid(metric), sklearn.neighbors.NearestCentroid(metric)
        calls = attach_objective(
            lambda model: sum_values(model.centroids_),
            *bind_method(models, "fit", data.X, data.true_labels),
        )
        yield Comparison(f"fit, {metric}", data, calls, SKLEARN)
        for method in methods:
            yield compare_method(data, method, models)._replace(label=f"{method}, {metric}")


@register_benchmark("KMeansFeatures")
def benchmark_features(name: str, data: HeldOutInput) -> Comparisons:
    model = pykmeans.KMeansFeatures(data.k, random_state=0)
    peer_model = sklearn.cluster.KMeans(data.k, random_state=0)
    yield compare_fit(data, model, peer_model)
    peer_model.cluster_centers_ = model.cluster_centers_

    def compute_triangle_features() -> np.ndarray:
        distances = peer_model.transform(data.X)
        return np.maximum(distances.mean(axis=1, keepdims=True) - distances, 0)

    calls = partial(model.transform, data.X), compute_triangle_features
    yield Comparison("transform", data, attach_objective(sum_values, *calls), SKLEARN)


@register_benchmark("train_codebook")
def benchmark_codebook(name: str, data: HeldOutInput) -> Comparisons:
    k, rows = math.isqrt(data.n), data.rows.astype(np.float32)

    def train_with_faiss() -> np.ndarray:
        model = faiss.Kmeans(data.d, k, min_points_per_centroid=1)
        model.train(rows)
        return model.centroids

    train = partial(pykmeans.train_codebook, data.X, k, random_state=0)
    calls = lambda: train().cluster_centers_, train_with_faiss
    yield Comparison(
        "", data, attach_objective(partial(compute_inertia, data.rows), *calls), "faiss"
    )
    model = train()
    calls = (
        lambda: model.find_nearest_centers(data.X, 4)[0] ** 2,
        lambda: faiss.knn(rows, model.cluster_centers_, 4)[0],
    )
    yield Comparison("find_nearest_centers", data, attach_objective(sum_values, *calls), "faiss")


@register_benchmark("ProductQuantizer")
def benchmark_product_quantizer(name: str, data: HeldOutInput) -> Comparisons:
    rows = data.rows.astype(np.float32)
    model, peer = pykmeans.ProductQuantizer(data.d, 16), faiss.ProductQuantizer(data.d, data.d, 4)
    peer.cp.min_points_per_centroid = 1
    calls = partial(model.fit, data.X), partial(peer.train, rows)
    yield Comparison("fit", data, attach_objective(ignore_result, *calls), "faiss")
    calls = partial(model.transform, data.X), partial(peer.compute_codes, rows)
    yield Comparison("transform", data, attach_objective(ignore_result, *calls), "faiss")


@register_benchmark("fit_kmeans_batch")
def benchmark_batch(name: str, data: HeldOutInput) -> Comparisons:
    problems = data.rows[: data.n // 100 * 100].reshape(-1, 100, data.d)
    calls = attach_objective(
        sum_values,
        lambda: pykmeans.fit_kmeans_batch(problems, 4, random_state=0)[2],
        lambda: [sklearn.cluster.k_means(rows, 4, random_state=0)[2] for rows in problems],
    )
    yield Comparison("", data, calls, SKLEARN)


@register_benchmark("open_shards")
def benchmark_shards(name: str, data: HeldOutInput) -> Comparisons:
    (directory := Path(f"shards-{data.n}")).mkdir()
    for index, rows in enumerate(np.array_split(data.rows, 10)):
        np.save(directory / f"{index}.npy", rows)
    yield build_row_without_peer("", data, partial(pykmeans.open_shards, directory))


@register_benchmark("prototypes")
def benchmark_prototypes(name: str, data: HeldOutInput) -> Comparisons:
    def run_pykmeans() -> np.ndarray:
        return pykmeans.prototypes(data.X, data.k, random_state=0).rows

    def run_peer() -> np.ndarray:
        centers = sklearn.cluster.KMeans(data.k, random_state=0).fit(data.X).cluster_centers_
        return data.rows[sklearn.metrics.pairwise_distances_argmin(centers, data.rows)]

    calls = attach_objective(partial(compute_inertia, data.rows), run_pykmeans, run_peer)
    yield Comparison("", data, calls, SKLEARN)


@register_benchmark("compute_stability")
def benchmark_stability(name: str, data: HeldOutInput) -> Comparisons:
    """The peer is the same loop in scikit-learn: five new starts, and one from the centers."""
    data = data.limit_rows(5_000)
    rows, k = data.rows, data.k
    model = pykmeans.KMeans(k, random_state=0).fit(rows)

    def run_pykmeans() -> float:
        return float(np.nanmean(pykmeans.compute_stability(rows, model, random_state=0)))

    def run_peer() -> float:
        generator, similarities = np.random.RandomState(0), []
        for _ in range(30):
            indices, counts = np.unique(generator.choice(len(rows), len(rows)), return_counts=True)
            cold, warm = (
                sklearn.cluster.KMeans(k, **options).fit(rows[indices], sample_weight=counts)
                for options in (
                    {"n_init": 5, "random_state": generator.choice(2**32 - 1)},
                    {"init": model.cluster_centers_},
                )
            )
            labels = (warm if warm.inertia_ < 0.99 * cold.inertia_ else cold).labels_
            shared = sklearn.metrics.cluster.contingency_matrix(model.labels_[indices], labels)
            unions = shared.sum(axis=1, keepdims=True) + shared.sum(axis=0) - shared
            similarities.append((shared / unions).max(axis=1).mean())
        return float(np.mean(similarities))

    yield Comparison("", data, (run_pykmeans, run_peer), SKLEARN)


@register_benchmark("Segmenter")
def benchmark_segmenter(name: str, data: HeldOutInput) -> Comparisons:
    model = pykmeans.Segmenter(pykmeans.KMeans(data.k, random_state=0))
    pipeline = make_pipeline(StandardScaler(), sklearn.cluster.KMeans(data.k, random_state=0))
    calls = lambda: model.fit(data.X).model_.inertia_, lambda: pipeline.fit(data.X)[-1].inertia_
    yield Comparison("fit", data, calls, SKLEARN)
    yield compare_method(data, "predict", (model, pipeline), ignore_result)


@register_benchmark("save", "load")
def benchmark_storage(name: str, data: HeldOutInput) -> Comparisons:
    model, calls = pykmeans.KMeans(data.k, random_state=0).fit(data.X), []
    for save, load in (pykmeans.save, pykmeans.load), (joblib.dump, joblib.load):
        save(model, path := Path(save.__name__))
        calls.append(partial(save, model, path) if name == "save" else partial(load, path))
    yield Comparison("", data, attach_objective(ignore_result, *calls), "joblib")


@register_benchmark("verify", "Report")
def benchmark_verify(name: str, data: HeldOutInput) -> Comparisons:
    data = data.limit_rows(20_001)
    call = partial(pykmeans.verify, data.X, pykmeans.KMeans(data.k).fit(data.X), rows=300)
    yield build_row_without_peer("", data, call if name == "verify" else partial(str, call()))


@register_benchmark("reference")
def benchmark_reference(name: str, data: HeldOutInput) -> Comparisons:
    data = data.limit_rows(1001)
    model = pykmeans.KMeans(data.k, init="first", max_iter=1, backend="reference")
    yield build_row_without_peer("one Lloyd iteration", data, partial(model.fit, data.rows))


@register_benchmark("image.quantize", "image.segment")
def benchmark_image(name: str, data: HeldOutInput) -> Comparisons:
    function = attrgetter(name)(pykmeans)

    def segment_with_slic(pixels: np.ndarray, k: int) -> np.ndarray:
        regions = skimage.segmentation.slic(pixels, k, 20, enforce_connectivity=False)
        return skimage.color.label2rgb(regions, pixels, kind="avg")

    peers = {"scikit-image": segment_with_slic} if name == "image.segment" else QUANTIZERS
    for peer, peer_function in peers.items():
        calls = attach_objective(
            partial(compute_squared_error, expected=data.image),
            lambda: function(data.image, data.k).to_array(),
            partial(peer_function, data.image, data.k),
        )
        yield Comparison("", data, calls, peer)


@register_benchmark("image.Paletted")
def benchmark_paletted(name: str, data: HeldOutInput) -> Comparisons:
    paletted = image.quantize(data.image, data.k)
    yield build_row_without_peer("to_array", data, paletted.to_array)
    yield build_row_without_peer("to_image", data, paletted.to_image)


@register_benchmark("plot.colors")
def benchmark_plot_colors(name: str, data: HeldOutInput) -> Comparisons:
    yield build_row_without_peer("", data, partial(plot.colors, data.k))


@register_benchmark(
    "plot.clusters", "plot.elbow", "plot.profile", "plot.silhouette", "plot.steps", "plot.u_matrix"
)
def benchmark_plot(name: str, data: HeldOutInput) -> Comparisons:
    if name == "plot.elbow":
        arguments = [pykmeans.choose_k(data.rows[:500], random_state=0)]
    elif name == "plot.u_matrix":
        arguments = [pykmeans.SelfOrganizingMap().fit(data.X)]
    elif name == "plot.steps":
        arguments = [data.X, data.rows[: data.k], 5]
    else:
        arguments = [data.X, pykmeans.KMeans(data.k, random_state=0).fit(data.X)]

    def render_png() -> None:
        attrgetter(name)(pykmeans)(*arguments, ax=(figure := Figure()).subplots())
        figure.savefig(io.BytesIO())

    yield build_row_without_peer("as PNG", data, render_png)


@register_benchmark("patch_sklearn")
def benchmark_patch(name: str, data: HeldOutInput) -> Comparisons:
    model = KBinsDiscretizer(8, strategy="kmeans", random_state=0)

    def fit_with_patch() -> None:
        pykmeans.patch_sklearn()
        model.fit(data.X)
        pykmeans.unpatch_sklearn()

    calls = attach_objective(ignore_result, fit_with_patch, partial(model.fit, data.X))
    yield Comparison("around `KBinsDiscretizer.fit`", data, calls, SKLEARN)


@register_benchmark("unpatch_sklearn")
def benchmark_unpatch(name: str, data: HeldOutInput) -> Comparisons:
    yield build_row_without_peer("", data, pykmeans.unpatch_sklearn)


@register_benchmark("progress.bar")
def benchmark_progress_bar(name: str, data: HeldOutInput) -> Comparisons:
    def fit_with_bar() -> None:
        with progress.bar("Clustering"):
            pykmeans.KMeans(data.k, random_state=0).fit(data.X)

    yield build_row_without_peer("around a fit", data, fit_with_bar)


@register_benchmark(*(f"command.{name}" for name in subcommands.SUBCOMMANDS))
def benchmark_subcommand(name: str, data: HeldOutInput) -> Comparisons:
    name, directory = name.removeprefix("command."), Path(str(data.n))
    directory.mkdir(exist_ok=True)
    subcommands.write_input_files(name, data, directory)
    commands = subcommands.build_commands(name, data.k)
    calls = attach_objective(
        lambda _: subcommands.compute_output_error(name, data, directory),
        *(partial(subcommands.run_command, command, directory) for command in commands),
    )
    yield Comparison("", data, calls, subcommands.SUBCOMMANDS[name].peer)


def list_public_names() -> set[str]:
    """Return the names of the package and its public modules, and the subcommands of --help."""
    names = {name for name in dir(pykmeans) if not name.startswith("_")}
    for module_name in ("image", "plot", "progress"):
        names.remove(module_name)
        names.update(f"{module_name}.{name}" for name in getattr(pykmeans, module_name).__all__)
    help_text = subprocess.check_output([*subcommands.PYKMEANS_COMMAND, "--help"], text=True)
    return names | {f"command.{name}" for name in re.findall(r"^ {4}(\S+)", help_text, re.M)}


def measure_comparison(comparison: Comparison) -> tuple[list[str], float | None]:
    """Time the calls of `comparison`. Return the table's cells for its input, and the speedup."""
    (seconds, objective), *peer_results = map(measure_seconds_and_objective, comparison.calls)
    milliseconds = f"{1e3 * seconds:,.{2 if seconds < 0.01 else 0}f}"
    if not peer_results:
        return [milliseconds, ""], None
    peer_seconds, peer_objective = min(peer_results)
    change, speedup = (objective - peer_objective) / abs(peer_objective), peer_seconds / seconds
    change_text = f" ({change:+.1%})" if abs(change) >= 0.0005 else ""
    return [milliseconds, f"{speedup:.1f}×{change_text}"], speedup


def print_benchmark(name: str, sizes: Iterable[str]) -> list[float]:
    """Print a row for each call of the public `name` on `sizes`, and return the speedups."""
    rows: dict[tuple[str, str], dict[str, list[str]]] = {}
    speedups = []
    for size in sizes:
        for comparison in BENCHMARKS[name](name, HELD_OUT_INPUTS[size]):
            cells, speedup = measure_comparison(comparison)
            if comparison.data.n != HELD_OUT_INPUTS[size].n:
                cells[0] += f" ({comparison.data.n:,} rows)"
            rows.setdefault((comparison.label, comparison.peer), {})[size] = cells
            speedups += [speedup] if speedup else []
    for (label, peer), cells_by_size in rows.items():
        cells = [cell for size in sizes for cell in cells_by_size.get(size, ["", ""])]
        print_row(f"`{name}` {label}".strip(), peer, *cells)
    return speedups


def main() -> None:
    restart_without_blas_overrides()
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=__doc__)
    choices = [*BENCHMARKS, *HELD_OUT_INPUTS]
    parser.add_argument("names", nargs="*", choices=choices, help="public names and inputs to run")
    names = parser.parse_args().names
    if mismatches := list_public_names().symmetric_difference(BENCHMARKS):
        sys.exit(f"Public names and benchmarks differ in: {', '.join(sorted(mismatches))}.")
    sizes = [size for size in HELD_OUT_INPUTS if size in names] or HELD_OUT_INPUTS
    print(describe_cpu())
    print_header(["call", "peer"], [text for size in sizes for text in (f"{size}, ms", "speedup")])
    speedups = []
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        for name in [name for name in BENCHMARKS if name in names] or BENCHMARKS:
            speedups += print_benchmark(name, sizes)
    if speedups:
        slower_count = sum(speedup < 1 for speedup in speedups)
        mean = geometric_mean(speedups)
        print(f"\n{len(speedups)} speedups: geometric mean {mean:.1f}×, {slower_count} below 1")


if __name__ == "__main__":
    main()
