"""Lloyd's algorithm on both backends, against analytical or published results."""

import math

import numpy as np
import pytest
from sklearn.datasets import load_iris

from pykmeans import KMeans


@pytest.fixture
def fit_1d(backend):
    """A function that fits `KMeans` to one column of `values`, by default with `tol=0`."""

    def fit_1d(values, initial_centers, weights=None, dtype=np.float64, **options):
        X, init = np.array(values, dtype)[:, None], np.array(initial_centers, dtype)[:, None]
        model = KMeans(len(init), init=init, backend=backend, **{"tol": 0, **options})
        return model.fit(X, sample_weight=weights)

    return fit_1d


def get_centers(model):
    return model.cluster_centers_.ravel().tolist()


def test_n_iter_counts_steps_until_no_center_changes(fit_1d):
    # (0, 1) → (0, 5) → (1, 9) → (1, 9).
    model = fit_1d([0, 1, 2, 8, 10], [0, 1], [1, 1, 1, 1, 1])
    assert (get_centers(model), model.labels_.tolist()) == ([1, 9], [0, 0, 0, 1, 1])
    assert (model.inertia_, model.n_iter_, model.converged_) == (4, 3, True)


def test_labels_are_reassigned_after_the_last_step(fit_1d):
    model = fit_1d([0, 1, 2, 8, 10], [0, 1], max_iter=1)
    assert (get_centers(model), model.labels_.tolist()) == ([0, 5.25], [0, 0, 0, 1, 1])
    assert (model.inertia_, model.converged_) == (5 + 2.75**2 + 4.75**2, False)


def test_a_fixed_point_at_max_iter_counts_as_converged(fit_1d):
    assert fit_1d([0, 1, 2, 8, 10], [0, 1], max_iter=3).converged_


def test_the_lowest_center_index_wins_a_tie(fit_1d):
    assert get_centers(fit_1d([0, 2, 4], [0, 4])) == [1, 4]
    assert get_centers(fit_1d([0, 2, 4], [4, 0])) == [3, 0]


def test_a_shift_equal_to_the_tolerance_stops_the_fit(fit_1d):
    # The center shifts by 1, and the variance is 4.
    assert fit_1d([-2, 2], [1], tol=0.25).n_iter_ == 1
    assert fit_1d([-2, 2], [1], tol=math.nextafter(0.25, 0)).n_iter_ == 2


def test_the_mean_is_exact_despite_cancellation(fit_1d):
    assert get_centers(fit_1d([1e300, 3, -1e300], [0])) == [1]


def test_a_float32_mean_is_rounded_once(fit_1d):
    # The mean is just above the midpoint of two float32 values. Float64 would round it to a tie.
    model = fit_1d([1, 1 + 2**-23], [0], [1 - 2**-53, 1], np.float32)
    assert get_centers(model) == [1 + 2**-23]


def test_a_mean_on_a_midpoint_rounds_to_even(fit_1d):
    assert get_centers(fit_1d([1, 1 + 2**-52], [0])) == [1]
    assert get_centers(fit_1d([1 + 2**-52, 1 + 2**-51], [0])) == [1 + 2**-51]


def test_a_term_below_double_double_precision_breaks_a_rounding_tie(fit_1d):
    assert get_centers(fit_1d([2, 2**-52, 2**-190, 0], [0])) == [0.5 + 2**-53]


def test_a_mean_that_underflows_is_positive_zero(fit_1d):
    assert math.copysign(1, get_centers(fit_1d([-5e-324, 0, 0], [1]))[0]) == 1


def test_centers_are_exact_when_the_inertia_overflows(fit_1d):
    model = fit_1d([-1.7e308, -1.5e308, 1.5e308, 1.7e308], [-1, 1])
    assert (get_centers(model), model.inertia_) == ([-1.6e308, 1.6e308], math.inf)


def test_empty_clusters_receive_the_farthest_rows_in_index_order(fit_1d):
    assert get_centers(fit_1d([-1, 0, 1, 7, -9], [100, 0, 200], max_iter=1)) == [-9, 0, 7]


def test_an_empty_cluster_receives_the_lowest_index_of_equidistant_rows(fit_1d):
    assert get_centers(fit_1d([5, 0, -5], [0, 100], max_iter=1)) == [-2.5, 5]


def test_the_last_row_of_a_cluster_is_not_relocated(fit_1d):
    assert get_centers(fit_1d([0, 1, 50], [0, 70, 500], max_iter=1)) == [0, 50, 1]


def test_a_cluster_of_zero_weight_rows_is_empty(fit_1d):
    assert get_centers(fit_1d([0, 2, 99], [0, 99], [1, 1, 0])) == [0, 2]


def test_an_empty_cluster_keeps_its_center_if_no_row_can_be_relocated(fit_1d):
    with pytest.warns(UserWarning, match=r"distinct clusters \(1\)"):
        assert get_centers(fit_1d([3, 3, 3], [3, 8])) == [3, 8]


def test_the_earliest_restart_wins_a_tie_in_inertia(backend):
    initial_centers = iter([[[0], [1]], [[10], [0]], [[0], [10]]])
    options = {"init": lambda *_, **__: next(initial_centers), "n_init": 3, "max_iter": 1}
    model = KMeans(2, backend=backend, **options).fit([[0], [2], [10], [12]])
    assert get_centers(model) == [11, 1]


def test_iris_reaches_its_certified_optimum(backend):
    X = load_iris().data
    model = KMeans(3, init=X[[0, 50, 100]], tol=0, backend=backend).fit(X)
    assert round(model.inertia_, 4) == 78.8514
    assert np.bincount(model.labels_).tolist() == [50, 62, 38]
