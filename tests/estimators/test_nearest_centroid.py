"""`NearestCentroid` against scikit-learn's, and against exact means."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neighbors
from sklearn.datasets import load_wine

from pykmeans import NearestCentroid


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"metric": "manhattan"},
        {"shrink_threshold": 0.7},
        {"priors": "empirical"},
        {"priors": "empirical", "metric": "manhattan"},
        {"priors": [0.333333, 0.333333, 0.333334]},
        {"priors": [0.1, 0.1, 0.8], "shrink_threshold": 0.2},
    ],
)
@pytest.mark.parametrize("is_sparse", [False, True])
def test_attributes_and_predictions_agree_with_scikit_learn(options, is_sparse):
    X, y = load_wine(return_X_y=True)
    if is_sparse:
        # Negative values, and columns of which about half is zero.
        X = (X - np.quantile(X, 0.2, axis=0)) * (np.random.default_rng(0).random(X.shape) < 0.6)
    rows = sparse.csr_array(X) if is_sparse else X
    model = NearestCentroid(**options).fit(rows, y)
    expected = neighbors.NearestCentroid(**options).fit(X, y)
    for name in ("centroids_", "deviations_", "within_class_std_dev_", "class_prior_"):
        assert_allclose(getattr(model, name), getattr(expected, name), atol=1e-9)
    assert_array_equal(model.predict(rows), expected.predict(X))
    if "metric" not in options:
        assert_allclose(model.decision_function(rows), expected.decision_function(X))
        assert_allclose(model.predict_proba(rows), expected.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("backend", ["rust", "reference"])
def test_centroid_is_the_exact_mean_despite_cancellation(backend):
    model = NearestCentroid(backend=backend).fit([[1e30], [3], [-1e30], [7]], [0, 0, 0, 1])
    assert model.centroids_.tolist() == [[1], [7]]


def test_median_of_a_sparse_column_that_is_half_zero():
    rows = sparse.csr_array([[4, 0, -2], [0, 0, -6], [0, 0, 0], [0, 0, 0], [0, 0, 0]])
    model = NearestCentroid("manhattan").fit(rows, [0, 0, 1, 1, 1])
    assert model.centroids_.tolist() == [[2, 0, -4], [0, 0, 0]]


@pytest.mark.parametrize("options", [{"metric": "manhattan"}, {"priors": "empirical"}])
def test_predict_runs_in_blocks(options):
    """All distances would take 96 MB."""
    X = np.random.default_rng(0).normal(size=(30_000, 3))
    training_data = X[:1000], np.arange(1000) % 400
    model = NearestCentroid(**options).fit(*training_data)
    tracemalloc.start()
    try:
        classes = model.predict(X)
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()
    expected = neighbors.NearestCentroid(**options).fit(*training_data).predict(X[::100])
    assert_array_equal(classes[::100], expected)
    X[20_000, 1] = np.nan
    with pytest.raises(ValueError, match="NaN at row 20000, column 1"):
        model.predict(X)


def test_equal_rows_are_rejected_but_equal_centroids_are_not():
    with pytest.raises(ValueError, match="All features have zero variance"):
        NearestCentroid().fit([[1], [1], [1]], [0, 0, 1])
    assert NearestCentroid().fit([[0], [2], [1]], [0, 0, 1]).centroids_.tolist() == [[1], [1]]


def test_score_is_the_weighted_accuracy_and_masked_targets_are_rejected():
    X, masked_targets = [[0], [1], [9]], np.ma.masked_equal([0, -1, 1], -1)
    model = NearestCentroid().fit(X, [0, 0, 1])
    assert model.score(X, [0, 1, 1], sample_weight=[1, 4, 3]) == 0.5
    for method in (model.fit, model.score):
        with pytest.raises(ValueError, match="y has masked cells"):
            method(X, masked_targets)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_extreme_scale_is_rejected_only_where_variances_are_needed(scale):
    X, y = scale * np.array([[0], [1], [8], [9]]), [0, 0, 1, 1]
    model = NearestCentroid().fit(X, y)
    assert model.predict(X).tolist() == y
    with pytest.raises(ValueError, match="rescale the data"):
        model.predict_proba(X)
    with pytest.raises(ValueError, match="rescale the data"):
        NearestCentroid(shrink_threshold=0.1).fit(X, y)
