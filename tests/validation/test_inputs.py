"""Invalid input is rejected with an error that names the cause, and leaves the model unchanged."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from public_calls import ESTIMATORS, create_default_estimator
from rust_backends import iterate_backends
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from pykmeans import GlobalKMeans, KMeans, k_means, kmeans_plusplus
from pykmeans.backends.jobs import FitJob

X = np.random.default_rng(0).integers(0, 100, (60, 5)).astype(float)


def insert_invalid_value(value):
    """Return a copy of X with `value` at row 41, column 2."""
    rows = X.copy()
    rows[41, 2] = value
    return rows


NAN_ROWS = insert_invalid_value(np.nan)


def test_a_scalar_sample_weight_applies_to_every_row():
    model = KMeans(3, random_state=0)
    assert model.fit(X, sample_weight=2).inertia_ == 2 * model.fit(X).inertia_


def test_random_init_accepts_weights_of_any_magnitude():
    weights = np.r_[1e308, 1e308, 5e-324, np.zeros(len(X) - 3)]
    model = KMeans(3, init="random", random_state=0).fit(X, sample_weight=weights)
    assert sorted(model.cluster_centers_.tolist()) == sorted(X[:3].tolist())


# The parameters, rows and weights of a fit, indexed by a pattern for the expected error message.
INVALID_FITS = {
    "NaN at row 41, column 2": ({}, NAN_ROWS, None),
    "infinity at row 41, column 2": ({"backend": "reference"}, insert_invalid_value(-np.inf), None),
    "X contains NaN at row 41": ({"init": "random", "n_clusters": 60}, NAN_ROWS, None),
    "contains NaN at row 41": ({"init": lambda X, k, **_: X[41:44]}, NAN_ROWS, None),
    "NaN at row 41": ({}, pd.DataFrame(NAN_ROWS).astype("Int64"), None),
    "masked": ({}, np.ma.masked_equal(X, X[0, 0]), None),
    "0 sample": ({}, X[:0], None),
    "0 feature": ({}, X[:, :0], None),
    "2D array": ({}, X[0], None),
    "dim 3": ({}, X[None], None),
    "strings": ({}, X.astype(str), None),
    "Complex": ({}, X + 1j, None),
    "real numbers": ({}, X.astype("datetime64[s]"), None),
    "n_samples=2 should be >= n_clusters=3": ({}, X[:2], None),
    "-1.0 at row 41": ({}, X, insert_invalid_value(-1)[:, 2]),
    "nan at row 41": ({}, X, NAN_ROWS[:, 2]),
    "inf at row 41": ({}, X, insert_invalid_value(np.inf)[:, 2]),
    "is zero": ({}, X, np.zeros(60)),
    "but X has 60 rows": ({}, X, np.ones(59)),
    "rows of positive weight, but there are 2": ({"init": "random"}, X, np.arange(60) < 2),
    "number of clusters 3": ({"init": X[:2]}, X, None),
    "number of features of the data 5": ({"init": X[:3, :2]}, X, None),
    "init, as float32, contains infinity": ({"init": X[:3] * 1e300}, X.astype(np.float32), None),
    **{
        f"'{name}' parameter.*Got {value!r}": ({name: value}, X, None)
        for name, values in {
            "n_clusters": [0, 2.0, True, None],
            "init": ["kmeans", None],
            "n_init": [0, "many", 10**9],
            "max_iter": [0, 1.5, 2**70],
            "tol": [-1, np.nan, np.inf, "small"],
            "algorithm": ["full"],
            "verbose": [-1],
            "copy_x": ["yes"],
            "n_threads": [0, -1, 10**6],
            "backend": ["c"],
        }.items()
        for value in values
    },
}


@pytest.mark.parametrize("message", INVALID_FITS)
def test_a_rejected_fit_leaves_the_model_unchanged(message):
    options, rows, weights = INVALID_FITS[message]
    model = KMeans(3, random_state=0).fit(pd.DataFrame(X[:, :2], columns=["a", "b"]))
    expected_pickle, parameters = pickle.dumps(model), model.get_params()
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(rows, sample_weight=weights)
    assert pickle.dumps(model.set_params(**parameters)) == expected_pickle


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("k", [1, 40])
def test_every_backend_method_reports_the_position_of_a_non_finite_value(k, value, dtype):
    rows, centers = insert_invalid_value(value).astype(dtype), X[:k].astype(dtype)
    for _, backend in iterate_backends():
        for method, *arguments in (
            (backend.fit, np.ones(60), FitJob(k, [centers])),
            (backend.predict, centers),
            (backend.compute_inertia, None, centers),
            (backend.transform, centers, np.empty((60, k))),
        ):
            with pytest.raises(ValueError, match="row 41, column 2"):
                method(rows, *arguments)


def test_k_means_and_kmeans_plusplus_validate_their_arguments():
    with pytest.raises(ValueError, match="row 41, column 2"):
        kmeans_plusplus(NAN_ROWS, 3)
    with pytest.raises(ValueError, match="x_squared_norms"):
        kmeans_plusplus(X, 3, x_squared_norms=[1.0])
    with pytest.raises(ValueError, match="n_jobs"):
        k_means(X, 3, n_jobs=2)


def test_a_dense_only_estimator_rejects_sparse_input():
    with pytest.raises(TypeError, match="dense data is required"):
        GlobalKMeans(3).fit(scipy.sparse.csr_array(X))


def test_predict_requires_a_model_fitted_on_the_same_number_of_features():
    with pytest.raises(NotFittedError):
        KMeans().predict(X)
    with pytest.raises(ValueError, match="X has 2 features, but KMeans is expecting 5"):
        KMeans().fit(X).predict(X[:, :2])


@pytest.mark.parametrize("max_iter", [None, 1])
def test_too_few_distinct_rows_warn_once(max_iter):
    with pytest.warns(ConvergenceWarning, match="only 3 distinct rows") as warnings:
        KMeans(5, init="random", max_iter=max_iter, random_state=0).fit(np.tile(X[:3], (9, 1)))
    assert len(warnings) == 1


def test_an_array_init_with_several_restarts_warns():
    with pytest.warns(RuntimeWarning, match="performing only one init"):
        KMeans(3, init=X[:3], n_init=4).fit(X)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_estimator_checks_the_row_limit_before_it_converts(name):
    # Reading a cell raises another error, and the view takes no memory.
    rows = np.broadcast_to(np.array("text"), (2**31, 1))
    with pytest.raises(ValueError, match="at most 2,147,483,647 rows"):
        create_default_estimator(name).fit(rows, [0])


def test_the_column_limit_of_sparse_rows_is_checked():
    with pytest.raises(ValueError, match="at most 2,147,483,647 columns"):
        KMeans(1).fit(scipy.sparse.coo_array((2, 2**31)))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[1, 2], [3]], "row 0 has 2 columns, and row 1 has 1"),
        ([[1, 10**400]], "at row 0, column 1"),
        ([[1.5, np.timedelta64(1, "s")]], "timedelta64.* at row 0, column 1"),
    ],
)
def test_an_invalid_list_is_reported_with_its_position(rows, message):
    with pytest.raises(ValueError, match=message):
        KMeans(1).fit(rows)
