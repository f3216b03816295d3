"""Greedy k-means++ under any distance: rows are drawn by their distance to the nearest seed."""

from collections.abc import Callable

import numpy as np

from pykmeans.algorithms.sampling import find_quantile_indices
from pykmeans.arrays.types import DenseRows, FloatArray, Indices, Weights
from pykmeans.backends.jobs import PlusPlusDraws

# The seeds are selected from a sample of max(MIN_SAMPLE_SIZE, SAMPLE_ROWS_PER_SEED × k) rows.
MIN_SAMPLE_SIZE, SAMPLE_ROWS_PER_SEED = 20_000, 200
# Its multiples modulo 1 have low discrepancy, and do not alias with any period in the row order.
INVERSE_GOLDEN_RATIO = (5**0.5 - 1) / 2


def draw_importance_sample(
    weights: FloatArray, distances: FloatArray, size: int, offset: FloatArray
) -> tuple[Indices, FloatArray]:
    """The indices of `size` rows, and weights for them that undo the bias of the sample.

    Half of a row's probability is by weight, and half by weight times its entry of `distances`,
    so that a small distant cluster is represented. `offset` is one uniform random number.
    """
    mean_distance = np.average(distances, weights=weights)
    importances = 1 + distances / (mean_distance or 1)
    fractions = np.sort((offset + np.arange(size) * INVERSE_GOLDEN_RATIO) % 1)
    indices = find_quantile_indices(weights * importances, fractions)
    return indices, 1 / importances[indices]


def select_plusplus_seeds(
    rows: DenseRows,
    weights: Weights,
    draws: PlusPlusDraws,
    compute_distances: Callable[[DenseRows, DenseRows], FloatArray],
) -> DenseRows:
    """The rows that greedy k-means++ selects with `draws`, under `compute_distances(rows, seeds)`.

    Each uniform draw gives two trials, one in each half of the cumulative mass. Otherwise all
    trials for a seed would too often be outliers.
    """
    first_uniform = draws.uniforms[:1]
    uniforms_by_seed = draws.uniforms[1:].reshape(-1, draws.trials)
    weights = np.ones(len(rows)) if weights is None else weights
    first_seed = rows[find_quantile_indices(weights, first_uniform)]
    sample_size = max(MIN_SAMPLE_SIZE, SAMPLE_ROWS_PER_SEED * (len(uniforms_by_seed) + 1))
    if len(rows) > sample_size:
        distances = compute_distances(rows, first_seed)[:, 0]
        indices, weights = draw_importance_sample(weights, distances, sample_size, first_uniform)
        rows = rows[indices]

    seeds, min_distances = [first_seed[0]], compute_distances(rows, first_seed)[:, 0]
    for uniforms in uniforms_by_seed:
        masses, fractions = weights * min_distances, np.append(uniforms, 1 + uniforms) / 2
        trials = find_quantile_indices(masses if masses.any() else weights, fractions)
        # Row t holds what `min_distances` becomes if trial t is selected.
        trial_minima = np.minimum(compute_distances(rows, rows[trials]).T, min_distances, order="C")
        best_trial = (trial_minima * weights).sum(axis=1).argmin()
        seeds.append(rows[trials[best_trial]])
        min_distances = trial_minima[best_trial]
    return np.array(seeds)
