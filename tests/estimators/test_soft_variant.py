"""The default exponent of FuzzyCMeans and KHarmonicMeans keeps their centers apart."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import load_digits, load_iris, make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from pykmeans import FuzzyCMeans, KHarmonicMeans

on_each_class = pytest.mark.parametrize("model_class", [FuzzyCMeans, KHarmonicMeans])
# With two distant groups of clusters, the global mean is unstable and each group merges alone.
NESTED_CENTERS = np.column_stack([9 * np.eye(6, 150), np.repeat([0, 80], 3)])


def make_groups(centers, sizes):
    """Return `sizes` Gaussian rows around each of `centers`, and each row's center index."""
    return make_blobs(np.broadcast_to(sizes, len(centers)), centers=centers, random_state=0)


@on_each_class
@pytest.mark.parametrize(
    "centers", [7 * np.eye(8, 40), 12 * np.eye(10, 400), NESTED_CENTERS], ids=np.shape
)
def test_default_recovers_clusters_in_many_columns(model_class, centers):
    X, expected = make_groups(centers, 30)
    model = model_class(len(centers), random_state=0).fit(X)
    assert adjusted_rand_score(expected, model.labels_) == 1
    assert pdist(model.cluster_centers_).min() > 0.75 * pdist(centers).min()
    terms = cdist(X, model.cluster_centers_, "sqeuclidean") ** (-1 / (model.m_ - 1))
    assert_allclose(model.predict_proba(X), terms / terms.sum(axis=1, keepdims=True), atol=1e-12)


@on_each_class
def test_default_on_digits_is_below_the_bound_of_yu_cheng_and_huang(model_class):
    X, digits = load_digits(return_X_y=True)
    directions = (X - X.mean(axis=0)) / np.linalg.norm(X - X.mean(axis=0), axis=1, keepdims=True)
    max_eigenvalue = np.linalg.eigvalsh(directions.T @ directions / len(X))[-1]
    model = model_class(10, random_state=0).fit(X)
    assert model.m_ == 1.25 < 1 / (1 - 2 * max_eigenvalue)
    assert adjusted_rand_score(digits, model.labels_) > 0.6


@pytest.mark.parametrize(
    ("model_class", "options"), [(FuzzyCMeans, {"m": 2}), (KHarmonicMeans, {"p": 3.5})]
)
def test_explicit_exponent_is_kept_and_is_the_default_in_few_columns(model_class, options):
    iris, ((name, value),) = load_iris().data, options.items()
    default, explicit = (model_class(3, random_state=0, **each).fit(iris) for each in ({}, options))
    assert_array_equal(default.cluster_centers_, explicit.cluster_centers_)
    assert (getattr(default, f"{name}_"), default.m_) == (value, 2)

    X, _ = make_groups(12 * np.eye(10, 400), 10)
    with pytest.warns(ConvergenceWarning, match=f"coincide at {name}={value}"):
        merged = model_class(10, random_state=0, **options).fit(X)
    assert pdist(merged.cluster_centers_).max() < 1


def test_harmonic_default_reports_squared_distances_when_it_is_sharpened():
    model = KHarmonicMeans(10, random_state=0).fit(make_groups(12 * np.eye(10, 400), 10)[0])
    assert model.p_ == 2 > model.m_


def test_default_keeps_a_center_on_a_small_cluster():
    X, expected = make_groups([[0, 0, 0], [10, 0, 0]], [3000, 30])
    options = {"init": [X[expected == label].mean(axis=0) for label in (0, 1)]}
    assert adjusted_rand_score(expected, FuzzyCMeans(2, m=2, **options).fit_predict(X)) < 0.1
    assert_array_equal(FuzzyCMeans(2, **options).fit_predict(X), expected)


def test_default_stays_at_two_if_no_fuzziness_separates_the_centers():
    model = FuzzyCMeans(2, init=[[1], [1]], max_iter=1).fit([[0], [1], [2], [9]])
    assert (model.m_, model.cluster_centers_.tolist()) == (2, [[3], [3]])
