"""A mask is never dropped: the values under it would be clustered."""

import dask.array as da
import numpy as np
import pytest
from public_calls import ESTIMATORS, fit_estimator, list_parameters

import pykmeans
from pykmeans import KMeans

X = np.random.default_rng(0).random((12, 2))
MASKED_X = np.ma.masked_equal(X, X[7, 1])
MASKED_WEIGHTS = np.ma.masked_equal(np.arange(12.0), 7)
CONTAINERS = {
    "array": lambda array: array,
    "list of rows": list,
    "list of lists": lambda array: [list(row) if np.ndim(row) else row for row in array],
    "list of dask rows": lambda array: list(da.from_array(array)) if array.ndim > 1 else array,
    "dask": lambda array: da.from_array(array, chunks=5),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_masked_rows_weights_and_centers_are_refused_with_their_position(container):
    convert = CONTAINERS[container]
    with pytest.raises(ValueError, match=r"X has masked cells.* row 7, column 1"):
        pykmeans.KMedians(2).fit(convert(MASKED_X))
    with pytest.raises(ValueError, match=r"sample_weight has masked cells.* row 7"):
        KMeans(2).fit(X, sample_weight=convert(MASKED_WEIGHTS))
    with pytest.raises(ValueError, match=r"init has masked cells.* row 1, column 1"):
        KMeans(2, init=convert(MASKED_X[6:8])).fit(X)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_estimator_refuses_masked_cells(name):
    with pytest.raises(ValueError, match="X has masked cells"):
        fit_estimator(name, MASKED_X)
    if "init" in list_parameters(name) and name not in ("BisectingKMeans", "KMedoids"):
        with pytest.raises(ValueError, match="init has masked cells"):
            fit_estimator(name, X, k=2, init=MASKED_X[6:8])


def test_a_mask_that_hides_nothing_is_accepted():
    rows = list(np.ma.masked_array([[1.0, 2.0], [3.0, 8.0]], False))
    model = KMeans(1).fit(rows, sample_weight=np.ma.masked_array([1, 1], False))
    assert model.cluster_centers_.tolist() == [[2, 5]]
