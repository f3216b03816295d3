"""scikit-learn's two k-means functions."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pykmeans.algorithms.draws import compute_default_trials, draw_plusplus_uniforms
from pykmeans.algorithms.generators import resolve_generator
from pykmeans.arrays.types import Centers, Indices, Labels, densify_rows, get_center_dtype
from pykmeans.estimators.kmeans import KMeans
from pykmeans.validation.inputs import AcceptedInput, require_enough_rows, validate_input
from pykmeans.validation.parameters import (
    validate_backend,
    validate_count,
    validate_flag,
    validate_optional_count,
)

MAX_TRIALS = 10_000


def k_means(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: ArrayLike | None = None,
    return_n_iter: bool = False,
    **options: Any,
) -> tuple[Centers, Labels, float] | tuple[Centers, Labels, float, int]:
    """Fit ``KMeans(n_clusters, **options)``, and return its centers, labels and inertia.

    With `return_n_iter`, the number of steps follows them.

    >>> centers, labels, inertia = k_means([[0], [2], [9]], 2, init=[[0], [9]])
    >>> centers.tolist(), labels.tolist(), inertia
    ([[1.0], [9.0]], [0, 0, 1], 2.0)
    """
    return_n_iter = validate_flag("return_n_iter", return_n_iter)
    model = KMeans(n_clusters).set_params(**options).fit(X, sample_weight=sample_weight)
    result = model.cluster_centers_, model.labels_, model.inertia_
    return (*result, model.n_iter_) if return_n_iter else result


def kmeans_plusplus(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: ArrayLike | None = None,
    x_squared_norms: ArrayLike | None = None,
    random_state: Any = None,
    n_local_trials: int | None = None,
    n_threads: int | None = None,
    backend: str = "rust",
) -> tuple[Centers, Indices]:
    """The rows that greedy k-means++ selects, and their indices.

    Each seed after the first is the best of `n_local_trials` draws, by default 2 + ⌊ln k⌋.
    Only the length of `x_squared_norms` is checked. The other parameters are as in `KMeans`.

    >>> kmeans_plusplus([[0], [1], [50]], 2, random_state=0)[1].tolist()
    [1, 2]
    """
    k = validate_count("n_clusters", n_clusters)
    trials = validate_optional_count("n_local_trials", n_local_trials, maximum=MAX_TRIALS)
    selected_backend = validate_backend(backend, n_threads)
    accepted = AcceptedInput("any", reads_names=False)
    rows, weights, *_ = validate_input(X, sample_weight, accepted, selected_backend)
    require_enough_rows(rows, k)
    if x_squared_norms is not None and (length := len(np.atleast_1d(x_squared_norms))) != len(rows):
        raise ValueError(
            f"The length of x_squared_norms {length} should be equal to the length of "
            f"n_samples {len(rows)}."
        )
    draws = draw_plusplus_uniforms(
        k, trials or compute_default_trials(k), resolve_generator(random_state)
    )
    indices = np.array(selected_backend.select_seed_rows(rows, weights, draws), np.intp)
    return densify_rows(rows[indices]).astype(get_center_dtype(rows), copy=False), indices
