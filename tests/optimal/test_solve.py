"""No lower bound exceeds the optimum, whenever the solver stops. Without a limit it is tight."""

import itertools
import warnings
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from optimal_problems import compute_exact_cost, create_unlimited_budget, draw_solved_problem
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning

from pykmeans import GlobalKMeans, KMeans, OptimalKMeans, lower_bound
from pykmeans.arrays.distinct_rows import find_run_starts
from pykmeans.optimal import sdp
from pykmeans.optimal.deadline import SolverBudget
from pykmeans.optimal.points import Points
from pykmeans.optimal.solve import list_subset_sizes
from pykmeans.optimal.spectral import compute_spectral_bound


def expire_budget_after(monkeypatch, poll_count):
    """Make `SolverBudget.has_time_for` true for `poll_count` calls, and false afterward."""
    counter = itertools.count()
    monkeypatch.setattr(SolverBudget, "has_time_for", lambda *_: next(counter) < poll_count)


@given(draw_solved_problem(), st.sampled_from([400, 0, 3, 4, 6, 10, 25, 60]))
def test_lower_bound_is_valid_whenever_the_budget_expires(problem, poll_count):
    X, weights, k, optimum = problem
    with pytest.MonkeyPatch.context() as monkeypatch, warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        expire_budget_after(monkeypatch, poll_count)
        model = OptimalKMeans(k, method="semidefinite").fit(X, sample_weight=weights)
    assert 0 <= Fraction(model.lower_bound_) <= optimum
    assert 0 <= model.gap_ <= 1
    cost = compute_exact_cost(X, weights, model.labels_[find_run_starts(X)])
    assert cost >= optimum
    if model.optimal_:
        assert cost * Fraction(9999, 10000) <= optimum


@given(draw_solved_problem())
def test_spectral_and_exact_bounds_do_not_exceed_the_optimum(problem):
    X, weights, k, optimum = problem
    points = Points.from_rows(X, weights, find_run_starts(X))
    spectral_bound = compute_spectral_bound(points, k, create_unlimited_budget())
    assert Fraction(points.unscale_bound(spectral_bound)) <= optimum
    assert Fraction(lower_bound(X, k, sample_weight=weights, time_limit=None)) <= optimum


@given(draw_solved_problem(), st.sampled_from(["auto", "incremental", "swap", "vns", "genetic"]))
@settings(max_examples=60)
def test_no_heuristic_costs_less_than_the_optimum(problem, method):
    X, weights, k, optimum = problem
    for model in GlobalKMeans(k, method, effort=0.2, random_state=0), KMeans(k, random_state=0):
        point_labels = model.fit(X, sample_weight=weights).labels_[find_run_starts(X)]
        assert compute_exact_cost(X, weights, point_labels) >= optimum


# The optima are from Aloise, Hansen and Liberti, "An improved column generation algorithm for
# minimum sum-of-squares clustering" (2012).
@pytest.mark.parametrize(("k", "optimum"), [(2, 152.348), (3, 78.8514), (4, 57.2285), (5, 46.4462)])
def test_published_iris_optimum_is_proved_in_under_600_steps(k, optimum):
    model = OptimalKMeans(k, time_limit=None).fit(load_iris().data)
    assert model.optimal_
    assert model.inertia_ == pytest.approx(optimum, rel=1e-5)
    assert model.gap_ == pytest.approx(1 - model.lower_bound_ / model.inertia_, abs=1e-10)
    assert model.work_["steps"] < 600


@pytest.mark.parametrize(
    "transform",
    [
        pytest.param(lambda X: X + 1e9, id="large-offset"),
        pytest.param(lambda X: X * 1e-160, id="small-scale"),
        pytest.param(lambda X: X * 1e200, id="large-scale"),
        pytest.param(lambda X: np.c_[X, np.full(len(X), 1e300)], id="large-constant-column"),
        pytest.param(lambda X: np.r_[X, np.full((1, 4), 1e12)], id="outlier"),
        pytest.param(lambda X: X.astype(np.float32), id="float32"),
    ],
)
def test_optimality_is_proved_at_extreme_scales_and_offsets(transform):
    X = transform(load_iris().data[::3])
    assert OptimalKMeans(4, method="semidefinite", time_limit=None).fit(X).optimal_


@pytest.mark.parametrize(("n", "k"), [(400, 3), (600, 3), (600, 200), (10**6, 3), (10**6, 900)])
def test_subset_sizes_ascend_within_the_point_limit(n, k):
    sizes = list_subset_sizes(n, k)
    assert sizes == sorted(set(sizes))
    assert all(k < size <= sdp.MAX_POINTS and size < n for size in sizes)
    assert sizes or n <= sdp.MAX_POINTS


def test_zero_time_limit_gives_a_good_clustering_and_the_spectral_bound():
    X = np.random.default_rng(0).normal(size=(300, 20))
    model = OptimalKMeans(3, time_limit=0).fit(X)
    assert (model.optimal_, model.method_) == (False, "spectral")
    assert 0.5 * model.inertia_ < model.lower_bound_ < model.inertia_
    assert model.inertia_ < 1.02 * KMeans(3, random_state=0).fit(X).inertia_


def test_stopped_dynamic_program_leaves_a_clustering_and_a_valid_bound(monkeypatch):
    monkeypatch.setattr("pykmeans.optimal.solve.MIN_1D_SECONDS", 0)
    # 500 classes of 120 consecutive integers have the inertia 500 × 120 × (120² − 1) / 12.
    model = OptimalKMeans(500, time_limit=0).fit(np.arange(60_000.0)[:, None])
    assert model.method_ != "dynamic-programming"
    assert model.lower_bound_ <= 71_995_000 <= model.inertia_ < 1.5 * 71_995_000


def test_step_that_would_end_after_the_deadline_does_not_start(monkeypatch):
    monkeypatch.setattr("pykmeans.optimal.deadline.OPERATIONS_PER_SECOND", 1)
    model = OptimalKMeans(3).fit(np.random.default_rng(0).normal(size=(600, 5)))
    assert (model.method_, model.work_["steps"]) == ("spectral", 0)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_bound_is_zero_for_one_row_at_the_largest_float():
    model = OptimalKMeans(2).fit(np.full((2, 2), np.finfo(float).max), sample_weight=[0, 1])
    assert (model.inertia_, model.lower_bound_) == (0, 0)
