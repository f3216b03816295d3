"""KMedians against medians and Manhattan distances that are known in closed form."""

import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import pairwise_distances

from pykmeans import KMeans, KMedians

on_both_backends = pytest.mark.parametrize("backend", ["rust", "reference"])


@on_both_backends
@pytest.mark.parametrize(
    ("weights", "median"),
    [(None, 3), ([1, 1, 1, 2], 4), ([3, 1, 1, 1], 1.5), ([1, 0, 0, 1], 5), ([1, 1e-30, 0, 1], 2)],
)
def test_center_is_the_weighted_median(backend, weights, median):
    model = KMedians(1, backend=backend).fit([[1], [2], [4], [9]], sample_weight=weights)
    assert model.cluster_centers_.item() == median


@on_both_backends
def test_distances_that_round_to_the_same_float_are_compared_exactly(backend):
    model = KMedians(2, init="first", backend=backend).fit([[1e20, 2], [-1e20, 1]])
    assert model.predict([[0, 0], [0, 1.5], [0, 3]]).tolist() == [1, 0, 0]


@pytest.mark.parametrize("seed", range(3))
def test_medians_are_robust_to_outliers_that_displace_the_means(seed):
    true_centers = np.array([[0, 0], [20, 0], [0, 20]])
    X = make_blobs(900, centers=true_centers, random_state=seed)[0]
    X[:9] = np.random.default_rng(seed).uniform(150, 300, (9, 2))

    def compute_max_center_error(model):
        return pairwise_distances(true_centers, model.fit(X).cluster_centers_).min(axis=1).max()

    assert compute_max_center_error(KMedians(3, random_state=seed)) < 0.3
    assert compute_max_center_error(KMeans(3, random_state=seed)) > 5
