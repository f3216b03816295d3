"""Cluster-wise stability under the bootstrap (Hennig 2007)."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from sklearn.utils.validation import check_is_fitted

from pykmeans.algorithms.generators import MAX_SEED, resolve_generator
from pykmeans.analysis.refits import Refitter, convert_to_indexable, select_rows
from pykmeans.arrays.convert import resolve_input
from pykmeans.arrays.types import FloatArray, Indices
from pykmeans.arrays.weights import convert_to_weights
from pykmeans.estimators.clusterers import has_size_limits
from pykmeans.estimators.segmenter import Segmenter
from pykmeans.validation.parameters import validate_count

MAX_RESAMPLE_COUNT = 100_000


def compute_stability(
    X: Any,
    model: Any,
    *,
    n_resamples: int = 30,
    sample_weight: ArrayLike | None = None,
    random_state: Any = None,
) -> FloatArray:
    """The stability of each cluster of the fitted `model` on the rows of X, from 0 to 1.

    A copy of `model` is fitted to each of `n_resamples` bootstrap samples of X. A cluster's
    stability is the mean Jaccard similarity with its best match in those fits, on the distinct rows
    drawn (Hennig 2007). Above 0.75 a cluster is stable, and below 0.6 it should not be trusted. It
    is NaN for a cluster that no sample has a row of.

    `model` is any clusterer of pykmeans or scikit-learn. A refit ignores its `init` and
    `random_state`, and keeps the best of several new starts, unless one from the model's centers
    has a clearly lower objective. `sample_weight` applies to the refits and to the similarity.

    >>> from pykmeans import KMeans
    >>> X = [[0], [1], [2], [3], [4], [50], [51], [52], [53], [54]]
    >>> compute_stability(X, KMeans(2).fit(X), n_resamples=5, random_state=0).tolist()
    [1.0, 1.0]
    """
    resample_count = validate_count("n_resamples", n_resamples, maximum=MAX_RESAMPLE_COUNT)
    generator = resolve_generator(random_state, is_temporary=False)
    if isinstance(model, type) or not hasattr(model, "fit_predict"):
        raise ValueError(f"model must be a fitted clusterer, not {type(model).__name__}.")
    check_is_fitted(model)
    X = resolve_input(X, "X")
    labels = predict_labels(X, model)
    cluster_count = max(count_clusters(model), int(labels.max()) + 1)
    weights = convert_to_weights(sample_weight, labels)
    is_included = np.full(len(labels), True) if weights is None else weights > 0
    order = np.arange(cluster_count)
    if isinstance(model, Segmenter):
        order = model.order_
        # A row without a cluster cannot be scaled.
        labeled = np.flatnonzero(labels >= 0)
        if not is_included[labeled].any():
            return np.full(cluster_count, np.nan)
        X, model = model.scaled(select_rows(convert_to_indexable(X), labeled)), model.model_
        labels, is_included = labels[labeled], is_included[labeled]
        weights = None if weights is None else weights[labeled]
    if has_size_limits(model):
        # The refits keep the limits, which the nearest centers do not.
        labels = np.argsort(order)[model.assign_rows(X, weights)]
    refitter, population = Refitter(X, model, weights, cluster_count), np.flatnonzero(is_included)

    sums, counts = np.zeros((2, cluster_count))
    for _ in range(resample_count):
        drawn = generator.choice(population, len(population))
        indices, repeat_counts = np.unique(drawn, return_counts=True)
        new_labels = refitter.label_sample(indices, repeat_counts, int(generator.choice(MAX_SEED)))
        similarities = compute_best_jaccard(
            labels[indices],
            new_labels,
            None if weights is None else weights[indices] / weights.max(),
            cluster_count,
        )
        sums += np.nan_to_num(similarities)
        counts += ~np.isnan(similarities)
    stabilities: FloatArray = sums / np.where(counts > 0, counts, np.nan)
    return stabilities


def predict_labels(X: Any, model: Any) -> Indices:
    """The cluster of each row of `X`, or -1. A model without `predict` gives its `labels_`."""
    if hasattr(model, "predict"):
        return np.asarray(model.predict(X), np.intp)
    labels = np.asarray(get_final_estimator(model).labels_, np.intp)
    if (row_count := X.shape[0] if issparse(X) else len(X)) != len(labels):
        raise ValueError(
            f"X has {row_count} rows, but {type(model).__name__} has no predict method, so X must "
            f"be its {len(labels)} training rows."
        )
    return labels


def get_final_estimator(model: Any) -> Any:
    """The last step of a pipeline, or else `model` itself."""
    return get_final_estimator(model.steps[-1][1]) if hasattr(model, "steps") else model


def count_clusters(model: Any) -> int:
    """The number of clusters of the fitted `model`, including the empty ones."""
    model = get_final_estimator(model)
    for name in ("order_", "cluster_centers_", "means_"):
        if hasattr(model, name):
            return len(getattr(model, name))
    return int(np.max(getattr(model, "labels_", -1))) + 1


def compute_best_jaccard(
    labels: Indices, new_labels: NDArray[Any], weights: FloatArray | None, cluster_count: int
) -> FloatArray:
    """For each cluster of `labels`, its highest Jaccard similarity with one of `new_labels`.

    A label of -1 is no cluster. The result is NaN for a cluster without rows.
    """
    # Index 0 stands for no cluster. Only pairs that occur are counted, as k × k may be too many.
    labels, new_labels = labels + 1, new_labels.astype(np.intp) + 1
    sizes = np.bincount(labels, weights, cluster_count + 1)
    new_sizes = np.bincount(new_labels, weights)
    pairs, pair_indices = np.unique(labels * len(new_sizes) + new_labels, return_inverse=True)
    intersections = np.bincount(pair_indices, weights)
    clusters, new_clusters = np.divmod(pairs, len(new_sizes))
    unions = sizes[clusters] + (new_sizes[new_clusters] - intersections)
    is_match = (new_clusters > 0) & (intersections > 0)
    similarities = np.where(sizes > 0, 0.0, np.nan)
    np.maximum.at(similarities, clusters[is_match], intersections[is_match] / unions[is_match])
    return similarities[1:]
