"""SelfOrganizingMap."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris

import pykmeans
from pykmeans import KMeans, Segmenter, SelfOrganizingMap

IRIS = load_iris().data


@pytest.mark.parametrize("backend", ["rust", "reference"])
def test_one_step_equals_that_of_minisom(backend):
    """The expected values are from `train_batch_offline` of MiniSom 2.3.6, at learning rate 1."""
    X = np.array([[0, 0], [1, 0], [0, 2], [3, 3], [4, 1], [5, 5], [2, 6], [6, 2]])
    init = X[[4, 0, 5, 2, 7, 1]] + 0.125
    options = {"final_radius": 0.8, "transfer_rows": False, "init": init}
    model = SelfOrganizingMap((2, 3), max_iter=1, backend=backend, **options)
    expected_columns = [
        [2.6553144552, 2.5256997445, 2.7906937675, 2.3006887947, 2.9242066499, 2.6591300039],
        [1.7994784775, 2.2118468787, 3.59858908, 1.8626743033, 1.8866563203, 2.2945362916],
    ]
    assert_allclose(model.fit(X).cluster_centers_.T, expected_columns, 1e-9)
    assert model.predict_positions(X[2:5]).tolist() == [[1, 0], [0, 2], [1, 1]]
    assert model.compute_quantization_error(X) == pytest.approx(2.2234325892516873)
    # MiniSom divides its U-matrix by the maximum.
    u_matrix = model.compute_u_matrix()
    expected = [[0.2421689589, 0.3960879521, 1], [0.3152474411, 0.4898480469, 0.4401475394]]
    assert_allclose(u_matrix / u_matrix.max(), expected, 1e-9)


@pytest.mark.parametrize(
    ("X", "init", "expected"),
    [
        # Moving 4 saves 2 × 2² and costs 3² / 2.
        ([4, 0, 7], [2, 7], [0, 5.5]),
        # The first of the two farthest rows is offered, with its copy, to the empty unit.
        ([0, 0, 3, 6, 6], [3, 50], [5, 0]),
        # The empty unit takes 20 rather than 0, because that gain is higher.
        ([0, 2, 20, 26], [1, 100, 23], [1, 20, 26]),
        # The last unit is not adjacent to the one with two rows.
        ([0, 2, 30], [1, 30, 99], [1, 30, 99]),
    ],
)
@pytest.mark.parametrize("backend", ["rust", "reference"])
def test_transfer_passes_hartigans_test_between_adjacent_units(X, init, expected, backend):
    options = {"final_radius": 0.1, "init": np.c_[init], "backend": backend}
    model = SelfOrganizingMap((1, len(init)), max_iter=1, **options)
    assert model.fit(np.c_[X]).cluster_centers_.ravel().tolist() == expected


def test_chain_has_a_unit_for_each_of_three_groups():
    X = np.repeat([[0, 0], [1, 30], [40, 0]], 20, axis=0) + np.random.default_rng(0).random((60, 2))
    assert np.bincount(SelfOrganizingMap((1, 3)).fit(X).labels_).tolist() == [20, 20, 20]


def test_radius_falls_on_a_parabola_and_then_stays():
    X = np.random.default_rng(0).normal(size=(40, 2))
    expected = X[:6]
    for radius in [2.75, 1.5, 0.75, 0.5, 0.5]:
        options = {"final_radius": radius, "transfer_rows": False, "init": expected}
        expected = SelfOrganizingMap((2, 3), max_iter=1, **options).fit(X).cluster_centers_
    options = {"radius": 2.75, "final_radius": 0.5, "ordering_steps": 3, "transfer_rows": False}
    model = SelfOrganizingMap((2, 3), init=X[:6], max_iter=5, **options).fit(X)
    assert_allclose(model.cluster_centers_, expected, 1e-9)


def test_errors_and_u_matrix_of_a_folded_chain():
    centers = [[0], [10], [2]]
    model = SelfOrganizingMap((1, 3), radius=0, init=centers).fit(centers)
    assert model.compute_u_matrix().tolist() == [[10, 9, 8]]
    # The nearest units of -1 are 0 and 2, and those of 13 are 1 and 2.
    assert model.compute_topographic_error([[-1], [13]], [1, 3]) == pytest.approx(0.25)
    assert model.compute_quantization_error([[-1], [13]], [1, 3]) == pytest.approx(2.5)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_radius_zero_is_lloyds_algorithm(dtype):
    X, weights = IRIS.astype(dtype), np.arange(150) % 4
    options = {"init": X[1::25], "tol": 0}
    model = SelfOrganizingMap((2, 3), radius=0, **options).fit(X, sample_weight=weights)
    expected = KMeans(6, **options).fit(X, sample_weight=weights)
    assert_array_equal(model.cluster_centers_, expected.cluster_centers_, strict=True)
    assert_array_equal(model.labels_, expected.labels_)
    assert (model.inertia_, model.converged_) == (expected.inertia_, True)


@pytest.mark.parametrize("shape", [(6, 12), (12, 6)])
def test_default_map_of_a_rectangle_is_ordered_along_its_sides(shape):
    X = np.random.default_rng(0).random((3000, 2)) * [2, 1]
    model = SelfOrganizingMap(shape).fit(X)
    grid = model.cluster_centers_.reshape(*shape, 2)
    assert (np.diff(grid[..., 0], axis=np.argmax(shape)) > 0).all()
    assert model.compute_topographic_error(X) < 0.02
    assert model.inertia_ < 1.1 * KMeans(72, random_state=0).fit(X).inertia_


def test_random_start_is_ordered_by_the_wide_radius():
    X = np.linspace(0, 1, 200)[:, None]
    centers = SelfOrganizingMap((1, 10), init="random", random_state=0).fit(X).cluster_centers_
    assert abs(np.sign(np.diff(centers[:, 0])).sum()) == 9


def test_rows_on_a_line_use_all_columns_of_the_grid():
    model = SelfOrganizingMap((4, 4)).fit(np.linspace(0, 1, 200)[:, None])
    assert len(set(model.labels_)) == 16


def test_integer_weights_equal_repeated_rows():
    X, weights = np.random.default_rng(0).normal(size=(40, 3)), np.arange(40) % 3
    weighted = SelfOrganizingMap((5, 4)).fit(X, sample_weight=weights)
    repeated = SelfOrganizingMap((5, 4)).fit(X.repeat(weights, axis=0))
    assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_, atol=1e-9)


@pytest.mark.parametrize("shape", [(100, 100), (1, 5000)])
def test_more_units_than_rows_need_no_array_of_all_pairs(shape):
    tracemalloc.start()
    try:
        model = SelfOrganizingMap(shape, ordering_steps=6).fit(IRIS)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()
    assert model.converged_
    assert model.compute_quantization_error(IRIS) < 0.1


@pytest.mark.parametrize("shape", [(1, 1), (3, 2)])
def test_one_distinct_row_is_every_center(shape):
    model = SelfOrganizingMap(shape).fit([[3.0, 4.0]])
    assert_allclose(model.cluster_centers_ - [3, 4], 0, atol=1e-12)
    assert_allclose(model.compute_u_matrix(), np.zeros(shape), atol=1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shape": 9}, "a height and a width"),
        ({"shape": (3, 0)}, r"shape\[1\]"),
        ({"shape": (2000, 2000)}, "at most 1,000,000 units"),
        ({"radius": -1}, "'radius'"),
        ({"radius": 1, "final_radius": 2}, "'final_radius'.* 0 to 1"),
        ({"init": "k-means++"}, "'pca', 'random'"),
        ({"init": IRIS[:3]}, "clusters 100"),
    ],
)
def test_invalid_parameter_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        SelfOrganizingMap(**options).fit(IRIS)


def test_saved_map_keeps_its_grid(tmp_path):
    model = SelfOrganizingMap((3, 5)).fit(IRIS)
    pykmeans.save(model, tmp_path / "map")
    loaded = pykmeans.load(tmp_path / "map")
    assert_array_equal(loaded.predict_positions(IRIS), model.predict_positions(IRIS))


def test_segmenter_keeps_the_unit_numbers_also_in_a_warm_start():
    segmenter = Segmenter(SelfOrganizingMap((3, 4)), warm_start=True).fit(IRIS)
    labels = segmenter.labels_
    assert_array_equal(labels, segmenter.model_.labels_)
    assert (segmenter.fit(IRIS).labels_ == labels).mean() > 0.95


def test_verify_refuses_a_map():
    with pytest.raises(ValueError, match="SelfOrganizingMap"):
        pykmeans.verify(IRIS, SelfOrganizingMap((2, 2)).fit(IRIS))
