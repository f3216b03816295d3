"""The centers and the feature weights of MinkowskiWeightedKMeans."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_digits, load_iris, make_blobs
from sklearn.metrics import adjusted_rand_score

from pykmeans import KMeans, MinkowskiWeightedKMeans


@pytest.mark.parametrize("backend", ["rust", "reference"])
def test_center_and_feature_weights_match_the_closed_form(backend):
    # With p = 3 the center of 0, 0, 0, 0, 3 solves 4c² = (3 − c)², and the dispersion is 4 + 8.
    X = np.array([[0], [0], [0], [0], [3]]) * [1, 4]
    model = MinkowskiWeightedKMeans(1, p=3, smoothing=0, backend=backend).fit(X)
    assert_allclose(model.cluster_centers_, [[1, 4]])
    assert_allclose(model.feature_weights_, [[8 / 9, 1 / 9]])
    assert model.inertia_ == pytest.approx(12 * (8 / 9) ** 3 + 12 * 64 / 9**3)


def test_noise_columns_get_low_feature_weights():
    iris, species = load_iris(return_X_y=True)
    X = np.hstack([iris, np.random.default_rng(0).random((150, 4))])
    X = (X - X.mean(axis=0)) / np.ptp(X, axis=0)
    model = MinkowskiWeightedKMeans(3, n_init=20, random_state=0).fit(X)
    assert (model.feature_weights_[:, 4:].sum(axis=1) < 0.2).all()
    assert adjusted_rand_score(species, model.labels_) > 0.8
    assert adjusted_rand_score(species, KMeans(3, n_init=20, random_state=0).fit(X).labels_) < 0.8


@pytest.mark.parametrize("seed", range(4))
def test_default_finds_clusters_that_are_compact_in_different_columns(seed):
    generator, expected = np.random.default_rng(seed), np.arange(300) % 3
    X, is_compact = 10 * generator.random((300, 12)), np.arange(12) // 2 == expected[:, None]
    X[is_compact] = generator.normal(np.repeat([2, 5, 9], 2)[is_compact.nonzero()[1]], 0.2)
    model = MinkowskiWeightedKMeans(3, random_state=seed).fit(X)
    assert adjusted_rand_score(expected, model.labels_) > 0.9
    assert (model.feature_weights_[:, 6:].sum(axis=1) < 0.1).all()


@pytest.mark.parametrize("backend", ["rust", "reference"])
@pytest.mark.parametrize("smoothing", [0, "auto"])
def test_constant_column_has_weight_zero_and_changes_nothing(backend, smoothing):
    X, weights = load_iris().data[::10], np.arange(15) % 5
    # The column is constant among the rows of positive weight.
    padded = np.insert(X, 1, np.where(weights > 0, 7.1, 0), axis=1)
    model = MinkowskiWeightedKMeans(2, smoothing=smoothing, random_state=0, backend=backend)
    expected = clone(model).fit(X, sample_weight=weights)
    model.fit(padded, sample_weight=weights)
    assert_allclose(model.cluster_centers_, np.insert(expected.cluster_centers_, 1, 7.1, axis=1))
    assert_allclose(model.feature_weights_, np.insert(expected.feature_weights_, 1, 0, axis=1))
    assert_array_equal(model.predict(padded), expected.labels_)
    assert model.inertia_ == -model.score(padded, sample_weight=weights)


@pytest.mark.parametrize("noise_scale", [0, 1e-3])
def test_large_cluster_does_not_absorb_small_ones(noise_scale):
    X, expected = make_blobs([400, 100, 30], centers=[[0, 0], [8, 0], [0, 8]], random_state=0)
    X = np.hstack([X, np.random.default_rng(0).normal(0, noise_scale, (len(X), 3))])
    labels = MinkowskiWeightedKMeans(3, random_state=0).fit_predict(X)
    assert adjusted_rand_score(expected, labels) > 0.95


def test_columns_that_are_mostly_zero_do_not_take_all_the_weight():
    X, digits = load_digits(n_class=5, return_X_y=True)
    labels = MinkowskiWeightedKMeans(5, random_state=0).fit_predict(X)
    assert adjusted_rand_score(digits, labels) > 0.7
