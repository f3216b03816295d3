"""The haversine metric, against scikit-learn and angles that are known by geometry."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn import metrics

from pykmeans import KMedoids, plot, silhouette_samples, verify
from pykmeans.arrays import sphere

METER = 1 / 6_371_000
GLOBE = np.random.default_rng(0).uniform(-1, 1, (300, 2)) * [np.pi / 2, np.pi]


@pytest.mark.parametrize("backend", ["rust", "reference"])
@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ((0.7, 2), (0.7, 2), 0),
        ((0.7, 2), (0.7 + METER, 2), METER),
        ((0, np.pi - METER), (0, METER - np.pi), 2 * METER),
        ((0.3, -1), (0.3, 2 * np.pi - 1), 0),
        ((np.pi / 2, 0), (np.pi / 2, 3), 0),
        ((np.pi / 2 - METER, 0), (np.pi / 2 - METER, np.pi), 2 * METER),
        ((np.pi / 4, 0), (np.pi / 4, np.pi / 2), np.pi / 3),
        ((np.pi / 2, 1), (0, -2), np.pi / 2),
        ((0.7, 2), (-0.7, 2 - np.pi), np.pi),
        ((0.7, 2), (METER - 0.7, 2 - np.pi), np.pi - METER),
    ],
)
def test_distances_equal_known_angles(a, b, expected, backend):
    model = KMedoids(1, metric="haversine", backend=backend).fit([a])
    for distances in model.transform([b]), model.find_nearest_centers([b])[0]:
        assert_allclose(distances, [[expected]], rtol=3e-15, atol=1e-15)


@pytest.mark.parametrize("convert", [np.asarray, np.float32, csr_array])
def test_fit_and_silhouette_match_scikit_learns_distances(convert):
    X = convert(GLOBE)
    distances = metrics.pairwise.haversine_distances(csr_array(X).toarray().astype(float))
    model = KMedoids(6, metric="haversine", random_state=0).fit(X)
    expected = KMedoids(6, metric="precomputed", random_state=0).fit(distances)
    assert_array_equal(model.medoid_indices_, expected.medoid_indices_)
    assert_array_equal(model.predict(X), expected.labels_)
    assert model.inertia_ == pytest.approx(expected.inertia_, rel=1e-12)
    assert verify(X, model).ok
    for m in 2, 6:
        nearest, indices = model.find_nearest_centers(X, m)
        assert_allclose(nearest, np.sort(expected.transform(distances))[:, :m], rtol=1e-11)
        assert_array_equal(indices, np.argsort(expected.transform(distances))[:, :m])
    assert_allclose(
        silhouette_samples(X, model.labels_, metric="haversine"),
        metrics.silhouette_samples(distances, model.labels_, metric="precomputed"),
        atol=1e-12,
    )


def test_medoids_near_the_antipode_are_ordered_by_angle():
    X = [[0, 0], [METER / 100, 0]]
    model = KMedoids(2, metric="haversine", init=[0, 1]).fit(X)
    assert model.find_nearest_centers([[0, np.pi]], 2)[1].tolist() == [[1, 0]]


def test_poles_in_float32_are_accepted_and_plotted():
    X = np.float32([*GLOBE, (np.pi / 2, 0), (-np.pi / 2, 2 * np.pi)])
    model = KMedoids(3, metric="haversine", random_state=0).fit(X)
    assert len(plot.clusters(X, model).images) == 1


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([48.9, 2.4], r"latitude at row 2 .* is 48.9, .* in degrees, pass np.radians\(X\)"),
        ([1.3, 103.8], r"longitude at row 2 .* is 103.8, .* in degrees, pass np.radians"),
        ([2.5, 0.6], "latitude at row 2 .* is 2.5, .* latitude must be the first column"),
        ([-122.4, 37.8], "latitude at row 2 .* is -122.4, which is beyond ±90 degrees"),
        ([0, np.nan], "NaN at row 2, column 1"),
    ],
)
def test_invalid_coordinates_are_rejected(row, message):
    X, model = [*GLOBE[:2], row], KMedoids(2, metric="haversine").fit(GLOBE[:3])
    for call in (
        model.fit,
        model.predict,
        lambda X: silhouette_samples(X, [0, 0, 1], metric="haversine"),
    ):
        with pytest.raises(ValueError, match=message):
            call(X)


@pytest.mark.parametrize("column_count", [1, 3])
def test_other_column_counts_are_rejected(column_count):
    with pytest.raises(ValueError, match=f"must have 2 columns, but it has {column_count}"):
        KMedoids(1, metric="haversine").fit(np.zeros((4, column_count)))


def test_sphere_conversions_have_known_values():
    coordinates = np.radians([[0, 0], [0, -90], [90, 0], [-45, 180]])
    vectors = np.array([[1, 0, 0], [0, -1, 0], [0, 0, 1], [-(0.5**0.5), 0, -(0.5**0.5)]])
    assert_allclose(sphere.convert_to_unit_vectors(coordinates), vectors, atol=1e-15)
    assert_allclose(sphere.convert_to_coordinates(3 * vectors), coordinates, atol=1e-15)
    assert_allclose(sphere.convert_chords_to_angles([0, 1, 2.000001]), np.radians([0, 60, 180]))
