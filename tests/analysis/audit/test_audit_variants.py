"""The audits of the objectives other than the sum of squares."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.datasets import load_iris

from pykmeans import KMedians, KMedoids, KModes, MinkowskiWeightedKMeans, verify
from pykmeans.analysis.audit.distances import BASE_METRICS, RowDistances

IRIS = load_iris().data
MODELS = [KMedians(3), KMedoids(3), KModes(3, categorical=[0]), MinkowskiWeightedKMeans(3, p=1.5)]


def restate_results(model, X):
    """Make the labels and the inertia of `model` consistent with its centers, and return it."""
    model.labels_, model.inertia_ = model.predict(X), -model.score(X)
    return model


@pytest.mark.parametrize("max_iter", [1, 100])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_fit_passes_and_each_wrong_attribute_fails(model, max_iter):
    X = np.column_stack([IRIS, np.ones(150)]).astype(np.float32)
    weights = np.arange(150) % 4
    model = clone(model).set_params(max_iter=max_iter, random_state=0).fit(X, sample_weight=weights)
    assert verify(X, model, weights).ok
    model.inertia_ *= 1 + 1e-8
    assert not verify(X, model, weights).inertia_is_correct
    model.labels_[5] = (model.labels_[5] + 1) % 3
    assert verify(X, model, weights).wrong_labels == [5]
    centers = model._encoded_centers if isinstance(model, KModes) else model.cluster_centers_
    centers[1, 1] += 1000 if max_iter == 1 else 0.001
    assert 1 in verify(X, restate_results(model, X), weights).wrong_centers


def test_mean_is_no_median():
    X = [[1], [2], [3], [4], [1000]]
    model = KMedians(1).fit(X)
    assert verify(X, model).exact_inertia == 1001
    model.cluster_centers_[0] = 202
    assert verify(X, restate_results(model, X)).wrong_centers == [0]


def test_mode_must_be_the_most_frequent_category():
    frame = pd.DataFrame({"color": list("aabbmmm"), "size": np.arange(7.0)})
    model = KModes(1, gamma=10).fit(frame)
    report = verify(frame, model)
    assert (report.ok, report.exact_inertia) == (True, 4 * 10 + 28)
    report = verify(frame.replace("b", "a"), model)
    assert (report.inertia_is_correct, report.wrong_centers) == (True, [0])


def test_wrong_feature_weights_fail():
    X = [[-1, -3], [1, 3]]
    model = MinkowskiWeightedKMeans(1, smoothing=0).fit(X)
    assert verify(X, model).exact_inertia == pytest.approx(2 * (0.9**2 + 0.3**2))
    model.feature_weights_[0] = 0.5
    assert verify(X, restate_results(model, X)).wrong_centers == [0]


def test_medoid_that_a_swap_improves_fails_after_a_full_search():
    X = np.array([[0.0], [1], [3], [10], [12], [13]])
    model = KMedoids(2, init=[1, 4]).fit(X)
    model.medoid_indices_[1], model.cluster_centers_[1] = 5, 13
    assert verify(X, restate_results(model, X)).wrong_centers == [1]
    report = verify(X, model.set_params(sample_size=4))
    assert report.ok
    assert "no more is established, as the search used samples" in str(report)


@pytest.mark.parametrize("metric", BASE_METRICS)
def test_each_metric_matches_scipy_on_dense_and_sparse_rows(metric):
    X, indices = (IRIS * (IRIS > 1.5))[::5], np.arange(30)
    rows = X != 0 if metric == "jaccard" else X
    expected = cdist(rows, rows, metric.replace("manhattan", "cityblock"))
    for rows in [X] if metric == "correlation" else [X, csr_array(X)]:
        distances = RowDistances(rows, metric).compute_distances(indices, indices)
        assert_allclose(distances, expected, atol=1e-14)
        assert verify(rows, KMedoids(2, metric=metric, random_state=0).fit(rows)).ok
    assert verify(expected, KMedoids(2, metric="precomputed", random_state=0).fit(expected)).ok
