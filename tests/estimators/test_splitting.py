"""`XMeans` and `GMeans`."""

import numpy as np
import pytest
from lattice_blobs import generate_lattice_blobs
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning

from pykmeans import GMeans, XMeans


@pytest.mark.parametrize("estimator_class", [XMeans, GMeans])
@pytest.mark.parametrize("seed", range(3))
def test_cluster_count_equals_the_number_of_gaussians(estimator_class, seed):
    X = generate_lattice_blobs(4, 100, seed)
    assert estimator_class(random_state=seed).fit(X).n_clusters_ == 16
    for k in (1, 7):
        X = make_blobs(2000, 8, centers=k, random_state=seed)[0]
        assert estimator_class(random_state=seed).fit(X).n_clusters_ == k


@pytest.mark.parametrize("distinct_count", [1, 2, 3])
def test_cluster_count_equals_a_small_distinct_row_count(distinct_count):
    X = np.repeat([[0.1, 0], [5, 1], [2, 7]][:distinct_count], 20, axis=0)
    assert XMeans(random_state=0).fit(X).n_clusters_ == distinct_count
    assert GMeans(random_state=0).fit(X).n_clusters_ == distinct_count


def test_three_distant_rows_are_enough_for_a_cluster():
    model = XMeans(random_state=0).fit([[0], [1], [2], [100], [101], [102]])
    assert sorted(model.cluster_centers_.tolist()) == [[1], [101]]


@pytest.mark.parametrize("estimator_class", [XMeans, GMeans])
def test_cluster_count_stays_within_min_clusters_and_max_clusters(estimator_class):
    with pytest.warns(ConvergenceWarning, match="max_clusters=11"):
        model = estimator_class(max_clusters=11, random_state=0).fit(generate_lattice_blobs(4, 400))
    assert model.n_clusters_ == 11
    model = estimator_class(min_clusters=6, random_state=0).fit(generate_lattice_blobs(2))
    assert model.n_clusters_ == 6


def test_gmeans_does_not_split_elongated_gaussians():
    X = make_blobs(3000, centers=[[0, 0], [0, 60]], random_state=0)[0] * [8, 1]
    assert GMeans(random_state=0).fit(X).n_clusters_ == 2


@pytest.mark.parametrize("estimator_class", [XMeans, GMeans])
def test_weights_may_sum_to_one_and_zero_weight_rows_are_ignored(estimator_class):
    blobs = generate_lattice_blobs(2, 100)
    X, weights = np.vstack([blobs, blobs + 100]), np.repeat([1 / 400, 0], 400)
    model = estimator_class(random_state=0).fit(X, sample_weight=weights)
    assert model.n_clusters_ == 4
    assert model.inertia_ == pytest.approx(2, rel=0.15)


def test_alpha_decides_whether_gmeans_splits_overlapping_gaussians():
    X = make_blobs(140, centers=[[0, 0], [5, 0]], random_state=0)[0]
    assert [GMeans(alpha=alpha).fit(X).n_clusters_ for alpha in (1e-4, 1e-20)] == [2, 1]


@pytest.mark.parametrize("estimator_class", [XMeans, GMeans])
def test_centers_depend_on_neither_the_seed_nor_a_limit_that_is_not_reached(estimator_class):
    X = generate_lattice_blobs(2)
    expected = estimator_class(random_state=0).fit(X).cluster_centers_
    model = estimator_class(max_clusters=4, random_state=1).fit(X)
    assert model.cluster_centers_.tolist() == expected.tolist()
