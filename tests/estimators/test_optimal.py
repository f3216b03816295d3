import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning

from pykmeans import OptimalKMeans, lower_bound, verify

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("shape", "k", "method"),
    [
        ((50, 3), 1, "trivial"),
        ((4, 3), 4, "trivial"),
        ((5000, 1), 6, "dynamic-programming"),
        ((20, 3), 3, "branch-and-bound"),
        ((90, 2), 4, "semidefinite"),
    ],
)
def test_auto_method_depends_on_the_shape_and_k(shape, k, method):
    X = np.random.default_rng(1).random(shape)
    model = OptimalKMeans(k, time_limit=None).fit(X)
    assert (model.method_, model.optimal_) == (method, True)
    assert model.inertia_ * (1 - 1e-4) <= model.lower_bound_ <= model.inertia_
    report = verify(X, model)
    assert report.ok
    assert report.centers_are_means


def test_duplicate_rows_are_merged_and_solved_exactly():
    distinct_rows, indices = RNG.normal(size=(10, 3)), RNG.integers(10, size=20_000)
    model = OptimalKMeans(3).fit(distinct_rows[indices])
    weighted = OptimalKMeans(3).fit(distinct_rows, sample_weight=np.bincount(indices))
    assert (model.method_, model.gap_) == ("branch-and-bound", 0)
    assert model.cluster_centers_.tolist() == weighted.cluster_centers_.tolist()


def test_zero_weight_rows_do_not_count_toward_the_limit_of_branch_and_bound():
    X, weights = np.arange(1200).reshape(600, 2), np.arange(600) < 4
    model = OptimalKMeans(2, method="branch-and-bound").fit(X, sample_weight=weights)
    assert (model.cluster_centers_.tolist(), model.inertia_) == ([[1, 2], [5, 6]], 8)


def test_too_few_distinct_rows_give_one_warning():
    with pytest.warns(ConvergenceWarning, match="only 2 distinct") as records:
        model = OptimalKMeans(3).fit([[0, 1], [5, 5], [0, 1], [5, 5]])
    assert (len(records), model.inertia_, model.optimal_) == (1, 0, True)


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({"time_limit": -1}, np.eye(3), "'time_limit' parameter"),
        ({"time_limit": "60"}, np.eye(3), "'time_limit' parameter"),
        ({"method": "exact"}, np.eye(3), "'method' parameter"),
        ({"n_clusters": 4}, np.eye(3), "n_samples=3"),
        ({}, [[0, 1], [2, np.nan], [3, 3]], "NaN at row 1, column 1"),
        ({"method": "branch-and-bound"}, RNG.random((513, 2)), "at most 512 distinct.* has 513"),
        ({"backend": "reference"}, np.eye(13), "at most 12 distinct"),
        ({"backend": "reference", "method": "semidefinite"}, np.eye(3), "has no reference"),
    ],
)
def test_rejected_fit_leaves_the_model_unchanged(options, X, message):
    model = OptimalKMeans(2).fit(pd.DataFrame({"a": [0, 1, 9], "b": [0, 0, 0]}))
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(X)
    assert (model.inertia_, model.feature_names_in_.tolist()) == (0.5, ["a", "b"])


def test_lower_bound_error_names_the_parameter_k():
    with pytest.raises(ValueError, match="'k' parameter"):
        lower_bound(np.eye(3), 0)


def test_tie_breaking_is_independent_of_row_order():
    square = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    for seed in range(5):
        model = OptimalKMeans(2).fit(np.random.default_rng(seed).permutation(square))
        assert model.cluster_centers_.tolist() == [[0, 0.5], [1, 0.5]]
