"""`fixed_centers` of KMedoids, against hand calculations and an exhaustive search of swaps."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.pipeline import make_pipeline

import pykmeans
from pykmeans import KMedoids, compute_stability, verify

LINE = np.array([[0], [1], [3], [10], [12], [13]])
POINTS = np.random.default_rng(0).normal(size=(80, 2))


@pytest.mark.parametrize("backend", ["rust", "reference"])
@pytest.mark.parametrize("init", ["random", "build", [1], [1, 0]])
def test_fixed_medoid_is_kept_although_a_swap_would_lower_the_cost(init, backend):
    """By hand: 0 + 1 + 3 around the fixed row, and 2 + 0 + 1 around 12. The optimum is 6."""
    model = KMedoids(2, fixed_centers=[0], init=init, random_state=0, backend=backend).fit(LINE)
    assert (model.medoid_indices_.tolist(), model.inertia_) == ([0, 4], 7)


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
@pytest.mark.parametrize("init", ["random", "build"])
def test_no_swap_of_a_free_medoid_lowers_the_weighted_cost(metric, init):
    distances, weights = cdist(POINTS, POINTS), np.arange(80) % 4
    X = distances if metric == "precomputed" else POINTS
    model = KMedoids(5, metric=metric, fixed_centers=[41, 8], init=init, random_state=0)
    medoids = model.fit(X, sample_weight=weights).medoid_indices_
    assert medoids[:2].tolist() == [41, 8]
    for slot in 2, 3, 4:
        remaining = distances[np.delete(medoids, slot)].min(axis=0)
        assert (
            np.minimum(distances[weights > 0], remaining) @ weights
        ).min() > model.inertia_ - 1e-9
    assert verify(X, model, sample_weight=weights).ok


@pytest.mark.parametrize("init", ["random", "build", [5, 6]])
@pytest.mark.parametrize("sample_size", [4, 50])
def test_samples_include_the_fixed_medoids(init, sample_size):
    groups = np.arange(400) % 4
    X = 100.0 * groups[:, None] + np.random.default_rng(0).normal(size=(400, 1))
    weights = np.arange(400) != 399
    model = KMedoids(4, fixed_centers=[399, 0], init=init, sample_size=sample_size, random_state=0)
    medoids = model.fit(X, sample_weight=weights).medoid_indices_
    assert medoids[:2].tolist() == [399, 0]
    assert sorted(groups[medoids]) == [0, 1, 2, 3]


def test_all_medoids_may_be_fixed_and_are_saved(tmp_path):
    fixed_centers = np.array([5, 2])
    model = KMedoids(2, fixed_centers=fixed_centers).fit(LINE)
    assert not np.shares_memory(model.medoid_indices_, fixed_centers)
    pykmeans.save(model, tmp_path / "fixed.model")
    loaded = pykmeans.load(tmp_path / "fixed.model")
    assert_array_equal(loaded.fixed_centers, [5, 2])
    assert (loaded.labels_.tolist(), loaded.inertia_) == ([1, 1, 1, 0, 0, 0], 9)
    assert verify(LINE, loaded).ok


def test_verify_detects_a_moved_fixed_medoid_and_an_improvable_free_medoid():
    moved = KMedoids(2, fixed_centers=[1]).fit(LINE).set_params(fixed_centers=[0])
    assert verify(LINE, moved).wrong_centers == [0]
    improvable = KMedoids(2, fixed_centers=[0, 3]).fit(LINE).set_params(fixed_centers=[0])
    assert verify(LINE, improvable).wrong_centers == [1]


@pytest.mark.parametrize("wrap", [lambda model: model, make_pipeline])
def test_stability_keeps_the_fixed_rows_in_every_resample(wrap):
    model = wrap(KMedoids(3, fixed_centers=[79, 3, 40])).fit(POINTS)
    assert_array_equal(compute_stability(POINTS, model, n_resamples=3, random_state=0), 1)
    with pytest.raises(ValueError, match="must be its 80 training rows"):
        compute_stability(POINTS[1:], model)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fixed_centers": [4, 1, 4]}, r"fixed_centers\[0\] and fixed_centers\[2\] are both 4"),
        ({"fixed_centers": [0, 6]}, r"fixed_centers\[1\] is 6, .* from 0 to 5"),
        ({"fixed_centers": [-1]}, r"fixed_centers\[0\] is -1"),
        ({"fixed_centers": [[3], [10]]}, r"row indices of X, but has shape \(2, 1\)"),
        ({"fixed_centers": [0.5, 2.5]}, "dtype float64. To fix a center at given coordinates"),
        ({"fixed_centers": LINE[:, 0] > 11}, "np.flatnonzero"),
        ({"fixed_centers": [0, 1, 2, 3]}, "4 row indices, which is more than n_clusters=3"),
        ({"fixed_centers": [0], "init": [1, 2, 3]}, "2 distinct row indices below 6 besides"),
        (
            {"fixed_centers": [0]},
            "2 rows of positive weight besides fixed_centers, but there are 1",
        ),
    ],
)
def test_invalid_fixed_centers_are_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        KMedoids(3, **options).fit(LINE, sample_weight=[1, 1, 0, 0, 0, 0])
