"""Selects the least smoothing at which Minkowski weighted k-means does not degenerate.

With too little smoothing, a cluster puts its feature weight on columns in which few rows differ,
and absorbs the other clusters. The objective is then low, but the labels say little about the rows.
"""

from collections.abc import Callable

import numpy as np

from pykmeans.arrays.types import DenseRows, FloatArray, Labels, Weights
from pykmeans.arrays.variances import compute_column_variances
from pykmeans.backends.jobs import VariantResult

AUTO_SMOOTHINGS = (0.01, 0.1, 1.0, 10.0, 100.0)
# At this smoothing the feature weights are nearly equal.
BASELINE_SMOOTHING = 1000.0
MIN_GAIN_RATIO = 0.99
# Limits the gain from a column in which a cluster is constant.
VARIANCE_RATIO_OFFSET = 0.1


def compute_information_gain(
    rows: DenseRows, weights: Weights, variances: FloatArray, labels: Labels
) -> float:
    """The weighted sum, over clusters and columns, of log(column's variance / cluster's variance).

    It does not depend on the scales of the columns, whose `variances` must be positive.
    """
    gain, cluster_weights = 0.0, np.bincount(labels, weights)
    for label in np.flatnonzero(cluster_weights):
        is_member = labels == label
        member_weights = None if weights is None else weights[is_member]
        ratios = compute_column_variances(rows[is_member], member_weights) / variances
        log_ratios = np.log((1 + VARIANCE_RATIO_OFFSET) / (ratios + VARIANCE_RATIO_OFFSET))
        gain += cluster_weights[label] * log_ratios.sum()
    return gain


def select_smoothing(
    rows: DenseRows,
    weights: Weights,
    variances: FloatArray,
    minimize: Callable[[float], VariantResult],
) -> tuple[float, VariantResult]:
    """The least smoothing whose run gains nearly as much as the baseline's run, and that run.

    `minimize` returns the best run at a smoothing. `variances` are those of the columns.
    """
    baseline = minimize(BASELINE_SMOOTHING)
    baseline_gain = compute_information_gain(rows, weights, variances, baseline.labels)
    # One cluster has a gain of 0, up to rounding errors, at any smoothing.
    min_gain = MIN_GAIN_RATIO * baseline_gain if len(baseline.state) > 1 else -np.inf
    for smoothing in AUTO_SMOOTHINGS:
        run = minimize(smoothing)
        if compute_information_gain(rows, weights, variances, run.labels) >= min_gain:
            return smoothing, run
    return BASELINE_SMOOTHING, baseline
