"""KMedoids against scikit-learn's distances and an exhaustive search of swaps."""

from itertools import combinations, product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris, make_blobs
from sklearn.metrics import pairwise_distances

from pykmeans import KMedoids

IRIS = load_iris().data


@pytest.mark.parametrize(
    "metric", ["euclidean", "sqeuclidean", "l1", "chebyshev", "cosine", "correlation"]
)
def test_no_swap_lowers_the_cost(metric):
    distances = pairwise_distances(IRIS, metric=metric)
    model = KMedoids(4, metric=metric, random_state=0).fit(IRIS)
    assert_allclose(model.transform(IRIS), distances[:, model.medoid_indices_], atol=1e-7)
    for other_medoids, row in product(combinations(model.medoid_indices_, 3), range(150)):
        assert distances[[*other_medoids, row]].min(axis=0).sum() >= model.inertia_ - 1e-6
    precomputed = KMedoids(4, metric="precomputed", init=model.medoid_indices_).fit(distances)
    assert precomputed.inertia_ == pytest.approx(model.inertia_)
    assert_array_equal(precomputed.predict(distances[:20]), precomputed.labels_[:20])


def test_sampled_fit_approximates_the_full_fit_and_keeps_a_high_weight_row():
    X = make_blobs(2000, centers=5, random_state=1)[0]
    full, sampled = (KMedoids(5, sample_size=n, random_state=0).fit(X) for n in (2000, 300))
    assert sampled.inertia_ == pytest.approx(full.inertia_, rel=0.03)
    weights = np.where(np.arange(2000) == 77, 1e6, np.arange(2000) % 2)
    model = KMedoids(5, sample_size=100, random_state=0).fit(X, sample_weight=weights)
    assert 77 in model.medoid_indices_
    assert weights[model.medoid_indices_].all()


@pytest.mark.parametrize("metric", ["hamming", "jaccard", "cosine", "cityblock"])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("sample_size", [40, 100])
def test_counts_are_clustered_by_scipys_distances(metric, convert, sample_size):
    groups = np.arange(100) % 2
    X = np.random.default_rng(0).poisson(np.where(np.arange(60) % 2 == groups[:, None], 2, 0.02))
    model = KMedoids(2, metric=metric, sample_size=sample_size, random_state=0).fit(convert(X))
    distances = cdist(X, X[model.medoid_indices_], metric)
    assert_array_equal(model.cluster_centers_, X[model.medoid_indices_])
    assert_array_equal(model.labels_, groups ^ model.labels_[0])
    assert_allclose(model.transform(convert(X)), distances, atol=1e-12)
    assert model.inertia_ == pytest.approx(distances.min(axis=1).sum())


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("sample_size", [6, 200])
def test_one_sampled_run_finds_small_clusters_at_every_scale(seed, sample_size):
    sizes = [5000, 1, 2, 3, 4, 5]
    X = np.repeat([0, 1e7, 1e11, 1e15, 1e19, 1e23], sizes)[:, None]
    X += np.random.default_rng(0).normal(size=X.shape)
    model = KMedoids(6, sample_size=sample_size, n_init=1, random_state=seed).fit(X)
    assert sorted(np.bincount(model.labels_)) == sorted(sizes)


@pytest.mark.parametrize(
    ("outlier_weight", "expected"), [(0, [0, 10]), (1e-3, [0, 10]), (1, [0, 1e4])]
)
def test_sampled_outliers_get_a_medoid_only_if_their_weight_justifies_it(outlier_weight, expected):
    """By hand: merging the large clusters costs 10,000, and the outliers 30,000 × their weight."""
    X = np.repeat([0, 10, 1e4], [3000, 1000, 3])[:, None]
    weights = np.where(X[:, 0] > 10, outlier_weight, 1)
    model = KMedoids(2, sample_size=100, random_state=0).fit(X, sample_weight=weights)
    assert sorted(model.cluster_centers_[:, 0]) == expected


def test_sample_size_is_checked_against_the_available_memory():
    with pytest.raises(MemoryError, match="Lower sample_size"):
        KMedoids(2, sample_size=10**7).fit(np.zeros((10**7, 1), np.uint8))


def test_extreme_outlier_does_not_affect_the_other_medoids():
    X = np.array([[0], [1], [2], [10], [11], [12], [1e90]])
    assert sorted(KMedoids(3, init=[0, 1, 2]).fit(X).medoid_indices_) == [1, 4, 6]


@pytest.mark.parametrize("backend", ["rust", "reference"])
def test_cosine_metric_rejects_a_zero_row(backend):
    with pytest.raises(ValueError, match=r"Row 0 of X .* all zeros"):
        KMedoids(2, metric="cosine", backend=backend).fit([[0, 0], [2, 0], [0, 3], [0, 0]])


@pytest.mark.parametrize(
    ("index", "value", "message"),
    [
        ((3, 140), 50, "row 3, column 140 .* symmetric"),
        ((90, 90), 1, "row 90, column 90 .* diagonal"),
        ((100, 4), -1, "row 100, column 4 .* from 0 to"),
        ((100, 4), np.nan, "NaN at row 100, column 4"),
    ],
)
def test_invalid_distance_matrix_is_rejected(index, value, message):
    distances, model = pairwise_distances(IRIS), KMedoids(3, metric="precomputed")
    with pytest.raises(ValueError, match=r"square .* shape \(150, 149\)"):
        model.fit(distances[:, 1:])
    distances[index] = value
    with pytest.raises(ValueError, match=message):
        model.fit(distances)
