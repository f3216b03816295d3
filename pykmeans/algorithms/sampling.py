"""Random samples that represent a set of weighted rows."""

import numpy as np

from pykmeans.algorithms.generators import RandomGenerator
from pykmeans.arrays.residuals import compute_residual_norms
from pykmeans.arrays.types import DenseRows, FloatArray, Indices, Weights


def find_quantile_indices(masses: FloatArray, fractions: FloatArray) -> Indices:
    """For each fraction, the first index whose cumulative mass exceeds that share of the total."""
    cumulative = np.cumsum(masses)
    targets = np.minimum(fractions * cumulative[-1], np.nextafter(cumulative[-1], 0))
    return np.asarray(np.searchsorted(cumulative, targets, side="right"))


def draw_unweighted_sample(
    row_count: int, counts: FloatArray | None, max_size: int, generator: RandomGenerator
) -> Indices:
    """Up to `max_size` sorted row indices, each repeated in proportion to its entry of `counts`.

    The sample therefore needs no weights. Without `counts`, the indices are distinct.
    """
    order = generator.permutation(row_count)
    if counts is None:
        return np.sort(order[:max_size])
    size = min(max_size, round(counts.sum()))
    return np.sort(order[find_quantile_indices(counts[order], (np.arange(size) + 0.5) / size)])


def draw_priority_sample(
    masses: FloatArray,
    size: int,
    generator: RandomGenerator,
    required_indices: Indices | None = None,
) -> tuple[Indices, FloatArray]:
    """`size` distinct sorted indices, among them `required_indices`, and the mass each represents.

    `size` must be less than `len(masses)`. A row whose mass is above a threshold is always drawn,
    and each other drawn row represents the threshold.

    Duffield, Lund and Thorup (2007), doi:10.1145/1314690.1314696.
    """
    priorities = masses / (1 - generator.random(len(masses)))
    if required_indices is not None:
        priorities[required_indices] = np.inf
    order = np.argpartition(-priorities, size)
    indices, threshold = np.sort(order[:size]), priorities[order[size]]
    return indices, np.maximum(masses[indices], threshold)


def draw_coreset(
    weights: FloatArray, importances: FloatArray, size: int, generator: RandomGenerator
) -> tuple[Indices, FloatArray]:
    """`size` distinct sorted indices, and weights that make weighted sums over them unbiased.

    Half of the probability is proportional to `weights`, which must be positive, and half to
    `importances`, so that the sample includes rare rows of high cost.

    Bachem, Lucic and Krause (2018), doi:10.1145/3219819.3219973.
    """
    masses = weights / weights.sum() + importances / (importances.sum() or 1)
    masses = np.maximum(masses, np.finfo(float).tiny)
    indices, represented_masses = draw_priority_sample(masses, size, generator)
    return indices, weights[indices] / masses[indices] * represented_masses


def draw_row_coreset(
    rows: DenseRows, weights: Weights, size: int, generator: RandomGenerator
) -> tuple[DenseRows, Weights]:
    """A weighted sample of `size` rows that favors those far from the mean, or all if few more.

    The rows must pass `require_in_range`.
    """
    positive_indices = np.arange(len(rows)) if weights is None else np.flatnonzero(weights)
    if len(positive_indices) <= 2 * size:
        return rows, weights
    row_weights = np.ones(len(rows)) if weights is None else weights
    mean = np.einsum("i,ij->j", row_weights / row_weights.sum(), rows)
    costs = (
        row_weights * compute_residual_norms(rows, mean[None], np.zeros(len(rows), np.uint8)) ** 2
    )
    indices, sample_weights = draw_coreset(
        row_weights[positive_indices], costs[positive_indices], size, generator
    )
    return rows[positive_indices[indices]], sample_weights
