"""The tree, the split order and the errors of BisectingKMeans."""

import numpy as np
import pytest
from assertions import serialize_array
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning
from strategies import draw_problem

from pykmeans import BisectingKMeans

STRATEGIES = ["biggest_inertia", "largest_cluster"]


@pytest.mark.filterwarnings("ignore:Number of distinct")
@pytest.mark.parity
@given(draw_problem(1000), st.sampled_from(STRATEGIES), st.sampled_from(["random", "k-means++"]))
def test_backends_build_identical_trees_and_predict_equals_labels(problem, strategy, init):
    X, weights, k, _ = problem

    def fit_and_serialize(backend):
        options = {"bisecting_strategy": strategy, "init": init, "backend": backend}
        model = BisectingKMeans(k, random_state=0, **options).fit(X, sample_weight=weights)
        assert serialize_array(model.predict(X)) == serialize_array(model.labels_)
        return [*map(serialize_array, model.tree_), serialize_array(model.labels_), model.inertia_]

    assert fit_and_serialize("rust") == fit_and_serialize("reference")


@pytest.mark.parametrize(
    ("strategy", "centers", "inertia"),
    [("biggest_inertia", [1.5, 100, 120], 5), ("largest_cluster", [0.5, 2.5, 110], 201)],
)
def test_strategy_selects_the_cluster_to_split(strategy, centers, inertia):
    def select_first_and_last(X, k, random_state):
        return X[[0, -1]]

    model = BisectingKMeans(3, init=select_first_and_last, bisecting_strategy=strategy)
    model.fit([[0], [1], [2], [3], [100], [120]])
    assert (model.cluster_centers_.ravel().tolist(), model.inertia_) == (centers, inertia)
    assert model.tree_.sizes[:3].tolist() == [6, 4, 2]
    assert model.tree_.inertias[1:3].tolist() == [5, 200]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_identical_rows_are_never_split(strategy):
    X = np.array([[0.0]] * 9 + [[5], [6]])
    assert BisectingKMeans(3, bisecting_strategy=strategy, random_state=0).fit(X).inertia_ == 0
    with pytest.warns(ConvergenceWarning, match="only 3 distinct"):
        model = BisectingKMeans(5, bisecting_strategy=strategy, random_state=0).fit(X)
    assert (model.cluster_centers_.shape, model.inertia_) == ((5, 1), 0)


@pytest.mark.parametrize("k", [1, 2])
def test_predict_error_names_the_position_of_a_nan(k):
    with pytest.raises(ValueError, match="row 1, column 0"):
        BisectingKMeans(k).fit([[0], [1]]).predict([[0], [np.nan]])


def test_invalid_result_of_a_callable_init_raises_in_the_caller():
    with pytest.raises(ValueError, match="number of clusters 2"):
        BisectingKMeans(2, init=lambda X, k, random_state: X).fit([[0], [1], [2]])


def test_the_result_of_a_callable_init_is_validated():
    model = BisectingKMeans(2, init=lambda X, k, random_state: [[0], [9]])
    assert sorted(model.fit([[0], [2], [9]]).cluster_centers_.tolist()) == [[1], [9]]
    with pytest.raises(ValueError, match="does not match the number of features"):
        model.fit([[0, 0], [2, 2], [9, 9]])
