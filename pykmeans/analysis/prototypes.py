"""Prototypes: one input row to represent each cluster."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pykmeans.arrays.residuals import compute_residual_norms
from pykmeans.estimators.kmeans import KMeans
from pykmeans.validation.inputs import UNNAMED_INPUT, validate_input


class Prototypes(NamedTuple):
    rows: NDArray[Any]
    """One row of X for each cluster."""
    weights: NDArray[np.float64]
    """The total weight of the rows that each prototype represents."""
    indices: NDArray[np.intp]
    """The row indices of the prototypes in X, in ascending order."""


def prototypes(
    X: Any, k: int, *, sample_weight: ArrayLike | None = None, **options: Any
) -> Prototypes:
    """Select the row nearest to the center from each cluster of ``KMeans(k, **options)``.

    The result's weights sum to the total weight of X. There are fewer than k prototypes if X has
    fewer than k distinct rows. The distance is Euclidean. For another metric, use the
    `medoid_indices_` of `KMedoids`.

    >>> result = prototypes([[0], [1], [3], [50]], 2, random_state=0)
    >>> result.rows.tolist(), result.weights.tolist(), result.indices.tolist()
    ([[1.0], [50.0]], [3.0, 1.0], [1, 3])
    """
    rows, weights, *_ = validate_input(X, sample_weight, UNNAMED_INPUT)
    model = KMeans(k, **options).fit(rows, sample_weight=weights)
    labels = model.labels_
    distances = compute_residual_norms(rows, model.cluster_centers_, labels)
    has_weight = np.full(len(rows), True) if weights is None else weights > 0
    min_distances = np.full(k, np.inf)
    np.minimum.at(min_distances, labels[has_weight], distances[has_weight])
    candidates = np.flatnonzero(has_weight & (distances == min_distances[labels]))
    # A tie goes to the lowest row index.
    indices = np.sort(candidates[np.unique(labels[candidates], return_index=True)[1]])
    cluster_weights = np.bincount(labels, weights, minlength=k).astype(np.float64)
    return Prototypes(rows[indices], cluster_weights[labels[indices]], indices)
