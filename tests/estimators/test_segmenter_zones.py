"""`Segmenter` with coordinates, fixed centers and size limits."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.metrics.pairwise import haversine_distances

import pykmeans
from pykmeans import KMeans, KMedoids, Segmenter, SphericalKMeans, plot

CITIES = pd.DataFrame(
    {
        "name": ["Suva", "Apia", "Nuku'alofa", "Paris", "London"],
        "lon": [178.44, -171.77, -175.2, 2.35, -0.13],
        "lat": [-18.14, -13.83, -21.14, 48.86, 51.51],
    }
)
COORDINATES = "lat", "lon"
LINE = np.array([[0.0], [1], [2], [3], [4], [20]])


def fit_cities(clusterer):
    return Segmenter(clusterer, coordinates=COORDINATES).fit(CITIES)


@pytest.mark.parametrize("name", ["SphericalKMeans", "KMedoids", "BalancedKMeans"])
def test_distances_are_those_of_scikit_learn_in_kilometers(name):
    model = fit_cities(getattr(pykmeans, name)(2, random_state=0))
    assert model.labels_.tolist() == [0, 0, 0, 1, 1]
    radians = np.radians(CITIES[list(COORDINATES)]), np.radians(model.cluster_centers_)
    expected = haversine_distances(*radians) * 6371.0088
    assert model.transform(CITIES) == pytest.approx(expected)
    assert model.distances(CITIES, model.labels_) == pytest.approx(expected.min(axis=1))


def test_a_fixed_medoid_is_a_row_index_or_a_row():
    for fixed_centers in [4], [[51.51, -0.13]], CITIES[4:]:
        model = fit_cities(KMedoids(2, fixed_centers=fixed_centers, random_state=0))
        assert model.cluster_centers_.tolist() == [[51.51, -0.13], [-21.14, -175.2]]


def test_a_fixed_center_has_categories_and_original_units():
    frame = pd.DataFrame({"x": [1.0, 2, 30, 31, 32], "plan": list("aabbb")})
    model = Segmenter(KMeans(2, fixed_centers=[[0.1, "a"]], random_state=0)).fit(frame)
    assert model.cluster_centers_.tolist() == [[0.1, "a"], [pytest.approx(31), "b"]]
    assert pykmeans.verify(frame, model).ok


@pytest.mark.parametrize("cluster", [0, 1])
def test_verify_finds_a_position_that_was_changed(cluster):
    model = fit_cities(SphericalKMeans(2, fixed_centers=[[50, 1]], random_state=0))
    assert pykmeans.verify(CITIES, model).ok
    model.cluster_centers_[cluster, 1] += 1e-5
    assert pykmeans.verify(CITIES, model).wrong_centers == [cluster]


def test_the_summary_and_the_plots_of_the_fitted_table_keep_the_limits():
    model = Segmenter(pykmeans.BalancedKMeans(2, size_max=4, random_state=0)).fit(LINE)
    assert model.summarize(LINE.astype(np.float32)).sizes.tolist() == [4, 2]
    assert model.summarize(LINE[::-1]).sizes.tolist() == [5, 1]
    for plotted in model, pykmeans.BalancedKMeans(2, size_max=4, init="first").fit(LINE):
        ticks = plot.profile(LINE, plotted, ax=Figure().add_subplot()).get_xticklabels()
        assert [tick.get_text() for tick in ticks] == ["0\n66.7%", "1\n33.3%"]


def test_stability_compares_labels_that_keep_the_limits():
    # The nearest centers give sizes of 90 and 10, and the limit gives 60 and 40.
    X = np.concatenate([np.linspace(0, 1, 90), np.full(10, 50)])[:, None]
    model = Segmenter(pykmeans.BalancedKMeans(2, size_max=60, random_state=0)).fit(X)
    assert pykmeans.compute_stability(X, model, n_resamples=3, random_state=0).min() > 0.7


def test_assign_rows_computes_a_relative_limit_from_the_new_rows():
    model = Segmenter(pykmeans.BalancedKMeans(2, size_max="1.4x", random_state=0)).fit(LINE)
    assert model.assign_rows(LINE[:3]).tolist() == [0, 0, 1]
    assert model.assign_rows(LINE[:3], size_max=[1, 2]).tolist() == [0, 1, 1]


def test_the_map_is_continuous_across_the_180th_meridian():
    model = Segmenter(SphericalKMeans(1), coordinates=COORDINATES).fit(CITIES[:3])
    ax = plot.clusters(CITIES[:3], model, cells=False, ax=Figure().add_subplot())
    x, y = ax.collections[0].get_offsets().T
    assert (x - x[0]).tolist() == pytest.approx([0, 9.79, 6.36])
    assert y.tolist() == CITIES["lat"][:3].tolist()


@pytest.mark.parametrize(
    ("clusterer", "coordinates", "expected_message"),
    [
        (KMeans(2), COORDINATES, "KMeans cannot cluster on the sphere"),
        (KMedoids(2, metric="manhattan"), COORDINATES, "metric must be 'haversine'"),
        (KMedoids(2, metric="haversine"), None, "takes radians"),
        (None, "lat", "two different columns"),
        (None, ("lat", "lat"), "two different columns"),
        (None, ("lat", "height"), "two different columns"),
        (None, ("name", "lon"), "must hold degrees"),
        (None, (1, 2), "look swapped"),
        (SphericalKMeans(2, fixed_centers=[[95, 100]]), COORDINATES, "Row 0 of fixed_centers"),
        (SphericalKMeans(2, fixed_centers=[[1, 2, 3]]), COORDINATES, "fixed_centers must hold"),
    ],
)
def test_invalid_parameters_are_refused(clusterer, coordinates, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        Segmenter(clusterer, coordinates=coordinates).fit(CITIES)
