from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from optimal_problems import create_naive_incumbent, create_unlimited_budget, draw_solved_problem
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs

from pykmeans import OptimalKMeans
from pykmeans.backends.rust.backend import RustBackend
from pykmeans.optimal import sdp, subsets
from pykmeans.optimal.incumbent import Incumbent


@given(draw_solved_problem(), st.sampled_from([0, 48]))
@settings(max_examples=60)
def test_subset_bound_does_not_exceed_the_optimum(problem, max_branch_and_bound_size):
    X, weights, k, optimum = problem
    incumbent = create_naive_incumbent(X, weights, k)
    tree = subsets.SubsetTree(RustBackend(), incumbent, 3)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(subsets, "MAX_BRANCH_AND_BOUND_SUBSET_SIZE", max_branch_and_bound_size)
        for max_size in 3, 5, 9:
            tree.solve_level(max_size, 0.9999, create_unlimited_budget())
            assert Fraction(incumbent.points.unscale_bound(tree.combine_bounds())) <= optimum


def test_relaxation_on_subsets_proves_the_optimum_above_the_point_limit(monkeypatch):
    monkeypatch.setattr(sdp, "MAX_POINTS", 250)
    X = make_blobs(1000, 5, centers=4, random_state=0)[0]
    model = OptimalKMeans(4, time_limit=None).fit(X)
    assert (model.method_, model.work_["nodes"]) == ("subsets", 0)
    inertia = KMeans(4, n_init=3, random_state=0).fit(X).inertia_
    assert (1 - 1e-4) * inertia < model.lower_bound_ < min(inertia, model.inertia_)


def test_stratified_subsets_have_nearly_the_same_cluster_means():
    X, true_labels = make_blobs(2048, 12, centers=2, random_state=0)
    incumbent = Incumbent(RustBackend(), X, None, np.arange(2048), 2)
    incumbent.update_if_better(np.array([X[true_labels == j].mean(axis=0) for j in range(2)]))
    order = subsets.SubsetTree(RustBackend(), incumbent, 128).order
    assert sorted(order) == list(range(2048))
    total_subset_cost = sum(
        incumbent.points.select_subset(indices).compute_cost(incumbent.labels[indices])
        for indices in order.reshape(16, -1)
    )
    # For random subsets, the expected loss from fitting 32 means instead of 2 is 30 / 2048.
    assert 1 - total_subset_cost / incumbent.cost < 15 / 2048
