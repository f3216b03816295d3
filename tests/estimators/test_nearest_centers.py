"""`find_nearest_centers`, on each model that has it."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from public_calls import ESTIMATORS, fit_estimator
from scipy.sparse import csr_array

import pykmeans
from pykmeans import KMeans, KMedoids, SphericalKMeans

X = np.random.default_rng(0).normal(size=(300, 5)) + np.arange(300)[:, None] % 4 * 9
NAMES = [name for name in ESTIMATORS if hasattr(getattr(pykmeans, name), "find_nearest_centers")]


def test_ties_go_to_the_lowest_index():
    model = KMeans.from_centers([[3, 4], [0, 1], [-5, 0], [0, -1], [0, 1]])
    distances, indices = model.find_nearest_centers([[0, 0], [3, 4]], 4)
    assert indices.tolist() == [[1, 3, 4, 0], [0, 1, 4, 3]]
    assert distances[0].tolist() == [1, 1, 1, 5]


def test_the_order_is_exact_where_float64_distances_are_equal():
    distances, indices = KMeans.from_centers([[1e9, 2e-9], [1e9, 1e-9]]).find_nearest_centers(
        [[0, 0]], 2
    )
    assert (distances.tolist(), indices.tolist()) == ([[1e9, 1e9]], [[1, 0]])


def test_only_models_that_label_by_the_nearest_center_have_the_method():
    assert {"KMeans", "MiniBatchKMeans", "SphericalKMeans", "FuzzyCMeans", "XMeans"} <= set(NAMES)
    assert not {"BisectingKMeans", "KMedians", "KModes", "GaussianMixture"} & set(NAMES)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in NAMES if name != "KMeansFeatures"),
        *(("KMedoids", {"metric": metric}) for metric in ("sqeuclidean", "cosine", "correlation")),
    ],
)
def test_the_result_is_the_start_of_the_sorted_transform(name, options):
    model = fit_estimator(name, X, 4, **options)
    all_distances = model.transform(X)
    m = min(3, all_distances.shape[1])
    distances, indices = model.find_nearest_centers(X, m)
    assert indices.tolist() == np.argsort(all_distances, kind="stable")[:, :m].tolist()
    assert indices[:, 0].tolist() == model.predict(X).tolist()
    np.testing.assert_allclose(distances, np.sort(all_distances)[:, :m], 1e-9, 1e-12)


def test_a_zero_row_is_at_cosine_distance_one_from_the_first_centers():
    model = SphericalKMeans.from_centers([[0, 1], [1, 1], [1, 0]])
    distances, indices = model.find_nearest_centers([[0, 0], [7, 0]], 2)
    assert indices.tolist() == [[0, 1], [2, 1]]
    np.testing.assert_allclose(distances, [[1, 1], [0, 1 - 0.5**0.5]])


@pytest.mark.parametrize("estimator", [KMeans, SphericalKMeans])
@pytest.mark.parametrize(
    "convert", [csr_array, lambda X: da.from_array(X, (70, 5)), lambda X: dd.from_array(X, 70)]
)
def test_sparse_and_dask_input_give_the_dense_result(estimator, convert):
    model = estimator.from_centers(X[:20])
    for actual, expected in zip(
        model.find_nearest_centers(convert(X), 3), model.find_nearest_centers(X, 3), strict=True
    ):
        assert actual.dtype == expected.dtype
        np.testing.assert_allclose(np.asarray(actual), expected, 1e-9, 1e-12)


@pytest.mark.parametrize("m", [0, 21, 1.5])
def test_m_must_be_a_count_of_centers(m):
    with pytest.raises(ValueError, match="'m' parameter must be an integer from 1 to 20"):
        KMeans.from_centers(X[:20]).find_nearest_centers(X, m)


@pytest.mark.parametrize("row_count", [3, 300])
@pytest.mark.parametrize("m", [1, 20])
def test_nan_is_refused_in_the_rows_and_in_the_centers(row_count, m):
    model, rows = KMeans.from_centers(X[:20], missing="keep"), X[:row_count].copy()
    rows[2, 4] = np.nan
    with pytest.raises(ValueError, match="X contains NaN at row 2, column 4"):
        model.find_nearest_centers(rows, m)
    model.cluster_centers_[19, 0] = np.nan
    with pytest.raises(ValueError, match="the centers contain NaN"):
        model.find_nearest_centers(X[:row_count], m)


def test_another_metric_is_refused():
    with pytest.raises(ValueError, match="metric='manhattan'"):
        KMedoids(2, metric="manhattan").fit(X).find_nearest_centers(X)
