"""The number of groups equals the number that generated the rows, however they were recorded."""

import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris, load_wine
from sklearn.preprocessing import scale

from pykmeans.algorithms.groups.search import compute_bic_gain, find_groups
from pykmeans.backends.factory import select_backend

TRIANGLE = [[0, 0], [9, 0], [0, 9]]


def generate_blobs(centers, sizes, std=1.0, seed=0):
    rows = np.repeat(np.array(centers, float), sizes, axis=0)
    return rows + std * np.random.default_rng(seed).normal(size=rows.shape)


def count_groups(X, weights=None):
    return len(find_groups(select_backend("rust"), np.array(X, float), weights).members)


def find_sorted_centers(X, weights=None):
    centers = find_groups(select_backend("rust"), X, weights).compute_centers(X, 100)
    return centers[np.lexsort(centers.T)]


@pytest.mark.parametrize(
    ("centers", "sizes", "std"),
    [
        pytest.param(TRIANGLE, 100, 1, id="spherical"),
        pytest.param([[0, 0], [10, 10]], 5, 1, id="ten rows"),
        pytest.param([[10, 10], [20, 20], [10, 30]], 4, 1, id="twelve rows"),
        pytest.param([[0, 0], [9, 0]], [2000, 20], 1, id="unequal sizes"),
        pytest.param([[0, 0], [6, 0]], 150, [1, 0.1], id="narrow column"),
        pytest.param([[0, 0], [0, 8]], 300, [6, 1], id="wide noise column"),
        pytest.param([[0], [8], [500], [508]], 60, 1, id="nested"),
        pytest.param(8 * np.eye(5, 300), 60, 1, id="more columns than rows in a group"),
        pytest.param([[0, 0], [1, 0]], 100, [0, 0.05], id="code column"),
        pytest.param([[0, 0], [9, 0], [1e4, 0]], [100, 100, 1], 1, id="outlier"),
    ],
)
def test_group_count_equals_the_number_of_gaussians(centers, sizes, std):
    assert count_groups(generate_blobs(centers, sizes, np.array(std))) == len(centers)


@pytest.mark.parametrize(
    "generate_rows",
    [
        pytest.param(lambda rng: rng.normal(size=(600, 100)), id="many columns"),
        pytest.param(lambda rng: rng.normal(size=(40, 300)), id="more columns than rows"),
        pytest.param(lambda rng: rng.normal(size=(600, 3)) * [10, 2, 1], id="elongated"),
        pytest.param(lambda rng: rng.normal(size=(3000, 2)).round(), id="rounded"),
        pytest.param(lambda rng: rng.integers(1, 6, (1000, 1)), id="rating"),
        pytest.param(lambda rng: np.log1p(rng.poisson(1.5, (1000, 2))), id="log counts"),
        pytest.param(lambda rng: rng.lognormal(size=(1000, 3)), id="skewed"),
        pytest.param(lambda rng: rng.dirichlet([1, 1, 1], 10_000), id="triangle"),
        pytest.param(lambda rng: np.c_[rng.normal(size=500), rng.random(500) < 0.5], id="flag"),
        pytest.param(
            lambda rng: rng.normal(size=(300, 2)).repeat(np.r_[900, rng.integers(1, 9, 299)], 0),
            id="unevenly repeated",
        ),
    ],
)
def test_unimodal_rows_are_one_group(generate_rows):
    assert count_groups(generate_rows(np.random.default_rng(0))) == 1


@pytest.mark.parametrize("decimals", [0, 10])
def test_order_units_repeats_and_constant_columns_change_no_group(decimals):
    X = generate_blobs(TRIANGLE, 80).round(decimals)
    expected = find_sorted_centers(X)
    assert len(expected) == 3
    assert_array_equal(find_sorted_centers(X[::-1].copy()), expected)
    assert_allclose(find_sorted_centers(1000 * X + 5), 1000 * expected + 5)
    assert_array_equal(find_sorted_centers(np.tile(X, (7, 1))), expected)
    assert_array_equal(find_sorted_centers(X, np.full(len(X), 7.0)), expected)
    assert_allclose(find_sorted_centers(np.c_[np.full(len(X), 0.1), X])[:, 1:], expected)


def test_counts_of_a_histogram_are_its_density():
    ages = np.arange(100.0)[:, None]
    densities = scipy.stats.norm.pdf(ages, [30, 65], 8).sum(axis=1)
    assert count_groups(ages, 1 + (1000 * densities).round()) == 2
    assert count_groups(ages) == 1


def test_weights_on_unrounded_values_add_no_evidence():
    rng = np.random.default_rng(0)
    assert count_groups(rng.normal(size=(60, 1)), rng.integers(1, 1000, 60).astype(float)) == 1


def test_rows_of_negligible_weight_are_ignored():
    weights = np.repeat([1, 1, 1e-3], 100)
    assert count_groups(generate_blobs(TRIANGLE, 100), weights) == 2


@pytest.mark.parametrize("repeat_count", [50, 100_000])
def test_often_repeated_row_outside_the_other_groups_is_a_group(repeat_count):
    X = np.r_[generate_blobs([[9, 9, 9], [20, 0, 0]], 100), np.zeros((repeat_count, 3))]
    assert count_groups(X) == 3


def test_each_of_a_few_often_repeated_rows_is_a_group():
    assert count_groups(np.eye(7).repeat(5, axis=0)) == 7
    assert count_groups(np.arange(7).repeat(5)[:, None]) == 1


def list_group_classes(X, classes):
    groups = find_groups(select_backend("rust"), X, None)
    return [classes[groups.observations.row_indices[group]] for group in groups.members]


def test_groups_of_real_tables_are_their_published_classes():
    # Only setosa, class 0, is clearly apart from the other two species.
    iris, wine = load_iris(), load_wine()
    assert [0] * 50 in [classes.tolist() for classes in list_group_classes(iris.data, iris.target)]
    wine_counts = [np.bincount(c) for c in list_group_classes(scale(wine.data), wine.target)]
    assert sorted(counts.argmax() for counts in wine_counts) == [0, 1, 2]
    assert sum(counts.max() for counts in wine_counts) > 0.9 * len(wine.data)


def test_bic_gain_matches_scipy_densities():
    X = generate_blobs([[0, 0], [3, 1]], [40, 20])
    left_vectors, singular_values, _ = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    X, clusters = left_vectors * singular_values, [np.arange(40), np.arange(40, 60)]
    covariance = sum(len(rows) * np.cov(X[rows].T, bias=True) for rows in clusters) / 60
    mixture_densities = sum(
        len(rows) / 60 * scipy.stats.multivariate_normal.pdf(X, X[rows].mean(axis=0), covariance)
        for rows in clusters
    )
    densities = scipy.stats.multivariate_normal.pdf(X, cov=np.cov(X.T, bias=True))
    expected = 2 * np.log(mixture_densities / densities).sum() - 3 * np.log(500)
    assert compute_bic_gain(X, clusters, 500) == pytest.approx(expected)
