"""Criteria that compare k-means clusterings with different numbers of clusters."""

import math

import numpy as np

from pykmeans.arrays.types import FloatArray, Labels, Weights


def compute_aic_bic(sizes: FloatArray, inertia: float, d: int) -> tuple[float, float]:
    """The AIC and the BIC of clusters with the total weights `sizes`, in d dimensions.

    The model is spherical Gaussians with one variance, each row counted only in its own cluster.
    Lower is better. Both are infinity unless there are more rows than clusters, and otherwise
    minus infinity if `inertia` is 0.
    """
    n, k, nonzero_sizes = float(sizes.sum()), len(sizes), sizes[sizes > 0]
    if n <= k:
        return math.inf, math.inf
    if not (variance := inertia / (d * (n - k))):
        return -math.inf, -math.inf
    label_log_likelihood = float((nonzero_sizes * (np.log(nonzero_sizes) - math.log(n))).sum())
    deviance = n * d * math.log(math.tau * variance) + d * (n - k) - 2 * label_log_likelihood
    parameter_count = k * (d + 1)
    return deviance + 2 * parameter_count, deviance + parameter_count * math.log(n)


def compute_calinski_harabasz(n: float, k: int, inertia: float, total_squares: float) -> float:
    """The ratio of the variance between k clusters of n rows to the variance within them.

    `total_squares` is the inertia of one cluster. Higher is better. It is NaN unless 1 < k < n.
    """
    if not 1 < k < n:
        return math.nan
    return (total_squares - inertia) / inertia * (n - k) / (k - 1) if inertia else math.inf


def compute_davies_bouldin(
    center_distances: FloatArray, labels: Labels, row_distances: FloatArray, weights: Weights
) -> float:
    """The mean over clusters of the largest ratio of two radii's sum to their centers' distance.

    `center_distances` is k × k. A radius is the weighted mean of `row_distances`, which are from
    each row to its center. Lower is better. It is NaN with fewer than two nonempty clusters.
    """
    sizes = np.bincount(labels, weights, minlength=len(center_distances))
    nonempty = np.flatnonzero(sizes)
    if len(nonempty) < 2:
        return math.nan
    weighted_distances = row_distances if weights is None else row_distances * weights
    radii = np.bincount(labels, weighted_distances)[nonempty] / sizes[nonempty]
    separations = center_distances[np.ix_(nonempty, nonempty)]
    ratios = (radii[:, None] + radii) / np.where(separations, separations, np.inf)
    return float(ratios.max(axis=1).mean())
