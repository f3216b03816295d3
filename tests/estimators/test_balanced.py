"""BalancedKMeans against hand calculations, and against SciPy's solvers."""

import math
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import LinearConstraint, linear_sum_assignment, milp
from scipy.sparse import eye_array, kron
from scipy.spatial.distance import cdist
from strategies import reduce_examples

from pykmeans import BalancedKMeans, Segmenter, SphericalKMeans, load, save, verify
from pykmeans.reference.balanced import LabelingNotFoundError

BACKENDS = pytest.mark.parametrize("backend", ["rust", "reference"])
LINE = [[0], [1], [2], [3], [4], [20]]


def solve_program(distances, weights, size_min, size_max, *, is_integral):
    """Return SciPy's lower bound on the cost of the weighted assignment."""
    n, k = distances.shape
    constraints = [
        LinearConstraint(kron(eye_array(n), np.ones((1, k))), 1, 1),
        LinearConstraint(kron(weights[None], eye_array(k)), size_min, size_max),
    ]
    costs = (distances * weights[:, None]).ravel()
    options = {"mip_rel_gap": 0.002}
    result = milp(costs, integrality=is_integral, constraints=constraints, options=options)
    return result.mip_dual_bound if is_integral else result.fun


@BACKENDS
@pytest.mark.parametrize(
    ("limits", "labels", "centers", "inertia"),
    [
        ({}, [0, 0, 0, 1, 1, 1], [1, 9], 2 + 36 + 25 + 121),
        ({"size_max": 4}, [0, 0, 0, 0, 1, 1], [1.5, 12], 5 + 128),
        ({"size_min": 1.5}, [0, 0, 0, 0, 1, 1], [1.5, 12], 5 + 128),
        ({"size_min": [0, 4]}, [0, 0, 1, 1, 1, 1], [0.5, 7.25], 0.5 + 218.75),
        ({"size_max": [6, 0]}, [0] * 6, [5, 20], 280),
        ({"fixed_centers": [[-1]]}, [0, 0, 0, 1, 1, 1], [-1, 9], 14 + 182),
    ],
)
def test_fit_of_a_line_matches_a_hand_calculation(backend, limits, labels, centers, inertia):
    model = BalancedKMeans(2, init=[[0], [20]], backend=backend, **limits).fit(LINE)
    assert (model.labels_.tolist(), model.cluster_centers_.ravel().tolist()) == (labels, centers)
    assert model.inertia_ == model.lower_bound_ == inertia
    assert verify(LINE, model).ok


@BACKENDS
def test_capacity_moves_a_light_row_and_reports_the_relaxation(backend):
    # One unit must leave the center at 0. It costs 60 from the row at 2, and 80 from that at 1.
    X, weights = [[0], [1], [2], [10]], [3, 1, 4, 2]
    model = BalancedKMeans(2, size_max=7, fixed_centers=[[0], [10]], backend=backend)
    model.fit(X, sample_weight=weights)
    assert model.labels_.tolist() == [0, 1, 0, 1]
    assert (model.inertia_, model.lower_bound_) == (17 + 80, pytest.approx(17 + 60, rel=1e-14))


@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
@reduce_examples(3)
@given(st.integers(0, 2**32))
def test_labels_cost_what_linear_sum_assignment_finds(seed):
    rng = np.random.default_rng(seed)
    k, size, d = (int(rng.integers(1, high)) for high in (12, 25, 6))
    n = int(rng.integers(k, k * size + 1))
    X = rng.integers(4, size=(n, d)) if seed % 2 else rng.lognormal(size=(n, d))
    model = BalancedKMeans(k, size_max=size, init=rng.normal(size=(k, d)), max_iter=3)
    model.fit(X)
    costs = cdist(X, model.cluster_centers_, "sqeuclidean").repeat(size, axis=1)
    assert np.bincount(model.labels_).max() <= size
    assert model.inertia_ == pytest.approx(costs[linear_sum_assignment(costs)].sum(), rel=1e-12)


@pytest.mark.parametrize(
    ("k", "min_ratio", "max_ratio"), [(4, 0.98, 1.02), (6, 0, 1.05), (8, 0.9, 1.1)]
)
def test_weighted_labels_are_within_one_percent_of_milp(k, min_ratio, max_ratio):
    rng = np.random.default_rng(k)
    X, weights = rng.gamma(2, size=(300, 2)), rng.lognormal(size=300)
    limits = {"size_min": min_ratio * weights.sum() / k, "size_max": max_ratio * weights.sum() / k}
    model = BalancedKMeans(k, random_state=0, **limits).fit(X, sample_weight=weights)
    problem = cdist(X, model.cluster_centers_, "sqeuclidean"), weights
    assert verify(X, model, weights).ok
    assert model.lower_bound_ == pytest.approx(solve_program(*problem, **limits, is_integral=False))
    assert model.inertia_ <= 1.01 * solve_program(*problem, **limits, is_integral=True)


def test_heavy_rows_among_many_end_near_the_lower_bound():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(8000, 2)), np.ones(8000)
    weights[:40] = rng.uniform(200, 500, 40)
    model = BalancedKMeans(12, random_state=0).fit(X, sample_weight=weights)
    totals = np.bincount(model.labels_, weights)
    assert abs(totals / totals.mean() - 1).max() <= 0.01 + 1e-12
    assert model.lower_bound_ <= model.inertia_ <= 1.03 * model.lower_bound_


def test_equal_weights_allow_for_a_row_above_the_mean():
    weights = [100] + [1] * 30
    model = BalancedKMeans(4, random_state=0).fit(np.arange(31)[:, None], sample_weight=weights)
    assert sorted(np.bincount(model.labels_, weights)) == [10, 10, 10, 100]


def test_total_weight_is_compared_after_one_rounding():
    # The exact sum of a hundred times 0.1 is slightly above 10.
    X, weights = np.arange(300)[:, None] ** 2, np.full(300, 0.1)
    model = BalancedKMeans(3, size_max=10, random_state=0).fit(X, sample_weight=weights)
    assert [math.fsum(weights[model.labels_ == j]) for j in range(3)] == [10, 10, 10]


def test_rows_of_zero_weight_take_the_nearest_center():
    model = BalancedKMeans(2, size_max=2, init=[[0], [20]])
    model.fit([[0], [1], [2], [20], [0], [19]], sample_weight=[1, 1, 1, 1, 0, 0])
    assert model.labels_.tolist() == [0, 0, 1, 1, 0, 1]


@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
@pytest.mark.parametrize(
    "X",
    [
        np.ones((1000, 3)),
        np.random.default_rng(0).integers(2, size=(1000, 8)),
        np.random.default_rng(0).normal(size=(1000, 2)) + 1e12,
        np.random.default_rng(0).normal(size=(1000, 2)) + 1e9 * (np.arange(1000) < 300)[:, None],
    ],
    ids=["identical", "ties", "offset", "distant groups"],
)
def test_degenerate_rows_reach_a_proved_fixed_point(X):
    model = BalancedKMeans(7, tol=0, random_state=0).fit(X)
    assert set(np.bincount(model.labels_)) == {142, 143}
    assert model.converged_
    assert verify(X, model, rows="all").ok


def test_assign_rows_keeps_limits_and_predict_does_not():
    model, new_rows = BalancedKMeans(2, init=[[0], [20]]).fit(LINE), [[0], [2], [1], [3]]
    assert model.predict(new_rows).tolist() == [0, 0, 0, 0]
    assert model.assign_rows(new_rows).tolist() == [0, 1, 0, 1]
    assert model.assign_rows(new_rows, size_max=3).tolist() == [0, 0, 0, 1]
    assert model.assign_rows(new_rows, [1, 1, 1, 3]).tolist() == [0, 0, 0, 1]
    assert model.assign_rows([[30]]).tolist() == [1]


@BACKENDS
def test_cosine_clusters_directions(backend):
    X = [[3, 0], [40, 9], [4, 3], [0, 7]]
    model = BalancedKMeans(2, metric="cosine", init=[[1, 0], [0, 1]], backend=backend).fit(X)
    assert model.labels_.tolist() == [0, 0, 1, 1]
    np.testing.assert_allclose(model.cluster_centers_[1], np.array([1, 2]) / 5**0.5)
    assert model.inertia_ == pytest.approx(4 - 2 * (81 / 82) ** 0.5 - 2 * 0.8**0.5)
    spherical = SphericalKMeans.from_centers(model.cluster_centers_)
    np.testing.assert_allclose(model.transform(X), spherical.transform(X), atol=1e-15)
    assert model.score(X) == pytest.approx(spherical.score(X))
    assert verify(X, model).ok


def test_loaded_model_keeps_its_limits(tmp_path):
    model = BalancedKMeans(2, size_max=[4, math.inf], init=[[0], [20]]).fit(LINE)
    save(model, tmp_path / "zones.model")
    loaded = load(tmp_path / "zones.model")
    assert loaded.assign_rows(LINE).tolist() == [0, 0, 0, 0, 1, 1]
    assert verify(LINE, loaded).ok


@pytest.mark.parametrize(
    ("limits", "weights", "message"),
    [
        ({"size_max": 1}, None, "3 clusters × size_max=1 < 6 rows"),
        ({"size_min": 3}, None, "3 clusters × size_min=3 > 6 rows"),
        ({"size_max": [1, 2, 2]}, None, "sum(size_max)=5 < 6 rows"),
        ({"size_min": [0, 3, 0], "size_max": 2}, None, "size_min=3 > size_max=2 for cluster 1"),
        ({"size_max": 2.5}, [2] * 6, "3 clusters × size_max=2.5 < a total weight of 12"),
        ({"size_max": 6}, [1, 1, 7, 1, 1, 1], "row 2 (counting from 0) has weight 7 > size_max=6"),
        ({"size_min": 1}, [5, 5, 0, 0, 0, 0], "3 clusters with a positive size_min > 2 rows"),
        ({"size_max": 3}, [2, 2, 2, 2, 0, 0], "No labeling was found that keeps the size limits"),
        ({"size_max": [3, 3]}, None, "one number for each of n_clusters=3 clusters"),
        ({"size_max": "3"}, None, "size_max must be None, a number"),
        ({"size_min": -1}, None, "size_min must be a number of at least 0, but has -1"),
        ({"size_max": math.nan}, None, "size_max must be a number of at least 0, but has nan"),
        ({"metric": "cosine"}, None, "Row 0 of X (counting from 0) is all zeros"),
    ],
)
def test_invalid_limits_are_refused_with_their_cause(limits, weights, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        BalancedKMeans(3, **limits).fit(LINE, sample_weight=weights)


def test_too_many_clusters_are_refused():
    with pytest.raises(ValueError, match="at most 10,000 clusters"):
        BalancedKMeans(10_001).fit(np.zeros((10_001, 1)))


@BACKENDS
def test_a_failed_search_raises_its_own_exception(backend):
    with pytest.raises(LabelingNotFoundError):
        BalancedKMeans(3, size_max=3, backend=backend).fit(LINE, sample_weight=[2, 2, 2, 2, 0, 0])


@BACKENDS
def test_lower_bound_is_that_of_the_best_start(backend):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(12, 2)), rng.uniform(1, 2, 12)
    model = BalancedKMeans(3, size_max=7, n_init=4, max_iter=2, random_state=0, backend=backend)
    model.fit(X, sample_weight=weights)
    distances = cdist(X, model.cluster_centers_, "sqeuclidean")
    expected = solve_program(distances, weights, 0, 7, is_integral=False)
    assert model.lower_bound_ == pytest.approx(expected)


def test_a_wrapping_segmenter_gives_the_training_table_its_fitted_labels():
    segmenter = Segmenter.around(BalancedKMeans(2, init="first").fit(LINE))
    table = segmenter._read_table(LINE)
    assert segmenter._label_table(table, None).tolist() == [0, 0, 0, 1, 1, 1]
    assert segmenter.predict(LINE).tolist() == [0, 0, 0, 0, 0, 1]
