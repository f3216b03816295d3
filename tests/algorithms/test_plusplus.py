"""k-means++ under another distance, on more rows than its sample holds."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from pykmeans.algorithms.draws import draw_plusplus_uniforms
from pykmeans.algorithms.plusplus import draw_importance_sample, select_plusplus_seeds


@pytest.mark.parametrize("seed", range(5))
def test_a_small_distant_cluster_gets_a_seed(seed):
    generator = np.random.default_rng(seed)
    rows = generator.random((300_000, 1)) + np.arange(300_000)[:, None] % 2 * 10
    rows[generator.choice(len(rows), 2)] += 1e7
    draws = draw_plusplus_uniforms(3, 3, generator)
    seeds = select_plusplus_seeds(rows, None, draws, lambda a, b: cdist(a, b, "cityblock"))
    assert np.digitize(np.sort(seeds[:, 0]), [5, 100]).tolist() == [0, 1, 2]


def test_importance_weights_restore_the_weighted_mean():
    distances, weights = np.array([0.0, 1.0, 100.0]), np.array([90.0, 9.0, 1.0])
    indices, sample_weights = draw_importance_sample(weights, distances, 20_000, np.array([0.3]))
    assert np.mean(indices == 2) == pytest.approx((1 / 100 + 100 / 109) / 2, rel=0.01)
    assert np.average(distances[indices], weights=sample_weights) == pytest.approx(1.09, rel=0.01)
