"""The search methods of GlobalKMeans: optima, parity and limits."""

import numpy as np
import pytest
from assertions import serialize_array
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_iris
from strategies import draw_problem, reduce_examples

from pykmeans import GlobalKMeans, KMeans, verify
from pykmeans.algorithms import global_search
from pykmeans.engine import NativeCaller

METHODS = list(global_search.METHODS)
# Proved by Aloise, Hansen and Liberti (2012), and rounded to six digits.
IRIS_OPTIMA = {2: 152.348, 3: 78.8514, 4: 57.2285, 5: 46.4462, 7: 34.2982, 8: 29.9889}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("k", IRIS_OPTIMA)
def test_search_reaches_the_proven_optima_of_iris(method, k):
    X = load_iris().data
    model = GlobalKMeans(k, method, effort=2, random_state=0).fit(X)
    # The incremental method is greedy, so it may miss the optimum.
    tolerance = 2e-3 if method == "incremental" else 1e-5
    assert model.inertia_ == pytest.approx(IRIS_OPTIMA[k], tolerance)
    assert verify(X, model).ok


@pytest.mark.parametrize("seed", range(3))
def test_genetic_search_keeps_its_population_on_the_budget_of_large_data(seed, monkeypatch):
    monkeypatch.setattr(global_search, "WORK_BUDGET", 1)
    model = GlobalKMeans(7, "genetic", random_state=seed).fit(load_iris().data)
    assert model.inertia_ == pytest.approx(IRIS_OPTIMA[7], 1e-5)


@pytest.mark.filterwarnings("ignore:Number of distinct")
@pytest.mark.parity
@reduce_examples(3)
@given(draw_problem(150), st.sampled_from(METHODS), st.sampled_from([1, global_search.WORK_BUDGET]))
def test_backends_are_bit_identical(problem, method, work_budget):
    X, weights, k, _ = problem

    def fit_and_serialize(backend):
        effort = 0.6 if method == "genetic" else 0.1
        model = GlobalKMeans(k, method, effort=effort, random_state=0, backend=backend)
        model.fit(X, sample_weight=weights)
        return (
            serialize_array(model.cluster_centers_),
            serialize_array(model.labels_),
            model.inertia_,
        )

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(global_search, "WORK_BUDGET", work_budget)
        assert fit_and_serialize("rust") == fit_and_serialize("reference")


def test_large_data_gets_one_center_per_blob_for_any_thread_count():
    grid = np.mgrid[:10, :10].reshape(2, -1).T
    X = grid.repeat(1200, axis=0) + np.random.default_rng(0).normal(0, 0.15, (120_000, 2))
    serial, parallel = (GlobalKMeans(100, random_state=0, n_threads=n).fit(X) for n in (1, 3))
    assert serialize_array(serial.cluster_centers_) == serialize_array(parallel.cluster_centers_)
    assert sorted(serial.cluster_centers_.round().tolist()) == grid.tolist()
    assert serial.inertia_ < 0.95 * KMeans(100, random_state=0).fit(X).inertia_


@pytest.mark.parametrize("method", METHODS)
def test_zero_time_limit_gives_a_valid_clustering(method):
    X = load_iris().data
    model = GlobalKMeans(6, method, effort=1e30, time_limit=0, random_state=0).fit(X)
    assert not model.converged_
    assert len(set(model.labels_)) == 6
    assert verify(X, model).ok


@pytest.mark.parametrize("option", [{"method": "best"}, {"effort": 0}, {"time_limit": -1}])
def test_invalid_parameter_error_names_the_parameter(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        GlobalKMeans(2, **option).fit([[0], [1]])


def make_large_rows():
    """Return rows for which "auto" runs breathing k-means, and the passes use windows."""
    return np.random.default_rng(0).normal(size=(6000, 2))


@pytest.mark.parametrize("method", METHODS)
def test_expired_time_limit_takes_a_bounded_number_of_backend_calls(method, monkeypatch):
    original_call, functions = NativeCaller.call, []

    def record_call(self, function, *arguments, **options):
        functions.append(function)
        return original_call(self, function, *arguments, **options)

    monkeypatch.setattr(NativeCaller, "call", record_call)
    model = GlobalKMeans(500, method, time_limit=0, random_state=0).fit(X := make_large_rows())
    assert len(functions) <= 2
    assert len(set(model.labels_)) == 500
    assert verify(X, model).ok


def test_time_limit_that_does_not_expire_changes_nothing():
    X, options = make_large_rows(), {"effort": 0.01, "random_state": 0}
    limited, unlimited = (GlobalKMeans(40, time_limit=t, **options).fit(X) for t in (1e6, None))
    assert serialize_array(limited.cluster_centers_) == serialize_array(unlimited.cluster_centers_)
