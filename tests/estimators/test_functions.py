"""`k_means` and `kmeans_plusplus` against the estimator and scikit-learn."""

import numpy as np
import pytest
import sklearn.cluster
from numpy.testing import assert_array_equal
from sklearn.datasets import load_iris, make_blobs

from pykmeans import KMeans, k_means, kmeans_plusplus


@pytest.mark.parametrize("trials", [None, 1, 40])
def test_kmeans_plusplus_selects_the_same_rows_as_scikit_learn(trials):
    X = make_blobs(3000, 10, centers=12, cluster_std=4, random_state=0)[0]
    weights = np.random.default_rng(0).random(len(X))
    options = {"sample_weight": weights, "random_state": 3, "n_local_trials": trials}
    centers, indices = kmeans_plusplus(X, 20, **options)
    expected_centers, expected_indices = sklearn.cluster.kmeans_plusplus(X, 20, **options)
    assert_array_equal(centers, expected_centers, strict=True)
    assert_array_equal(indices, expected_indices, strict=True)


def test_k_means_returns_the_fitted_attributes_of_the_estimator():
    X = load_iris(as_frame=True).data
    model = KMeans(3, random_state=0).fit(X)
    centers, labels, inertia, n_iter = k_means(X, 3, random_state=0, return_n_iter=True)
    assert_array_equal(centers, model.cluster_centers_)
    assert_array_equal(labels, model.labels_)
    assert (inertia, n_iter) == (model.inertia_, model.n_iter_)
