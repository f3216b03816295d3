"""`verify` on `KMeans(missing="keep")`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from strategies import draw_incomplete_problem, reduce_examples

from pykmeans import KMeans, verify

NAN = np.nan
ROWS = np.array([[0, 0], [0, NAN], [NAN, 2], [9, 9], [NAN, 11], [10, NAN], [30, NAN]])


def fit_rows(**options):
    return KMeans(3, init=[[0, 0], [9, 9], [30, 30]], missing="keep", **options).fit(ROWS)


@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
@reduce_examples(2)
@given(
    problem=draw_incomplete_problem(),
    tol=st.sampled_from([0, 1e-4, 0.25]),
    max_iter=st.sampled_from([None, 1]),
)
def test_a_correct_fit_passes(problem, tol, max_iter):
    X, weights, (centers, _) = problem
    model = KMeans(len(centers), missing="keep", tol=tol, max_iter=max_iter, random_state=0)
    report = verify(X, model.fit(X, sample_weight=weights), weights)
    assert report.ok, report


def test_the_inertia_is_that_of_the_observed_cells():
    assert verify(ROWS, fit_rows()).exact_inertia == 4.5


def test_a_wrong_label_is_found():
    model = fit_rows()
    model.labels_[2] = 2
    assert verify(ROWS, model).wrong_labels == [2]


@pytest.mark.parametrize("tol", [0, 1e-4])
def test_a_center_of_mean_imputed_rows_is_wrong(tol):
    model = fit_rows(tol=tol)
    model.cluster_centers_[0, 1] = (0 + 5.5 + 2) / 3
    model.inertia_ = -model.score(ROWS)
    assert verify(ROWS, model).wrong_centers == [0]


def test_an_unobserved_coordinate_must_be_the_column_mean():
    model = fit_rows(tol=0)
    model.cluster_centers_[2, 1] = 30
    assert verify(ROWS, model).wrong_centers == [2]


def test_nan_is_an_error_without_the_option():
    with pytest.raises(ValueError, match="NaN at row 1, column 1"):
        verify(ROWS, fit_rows().set_params(missing="error"))
