"""The centers of a fit by the sum of squares are held to its stopping rule."""

import numpy as np
import pytest
import sklearn.cluster
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.datasets import load_iris, make_blobs

import pykmeans
from pykmeans import KMeans, MiniBatchKMeans, verify

BLOBS, _ = make_blobs(300, centers=[[0, 20], [20, 0], [20, 20]], random_state=0)
NOISE = np.random.default_rng(0).normal(size=(2000, 2))
CONVERGING_MODELS = [
    KMeans(3),
    KMeans(3, algorithm="hartigan-wong"),
    pykmeans.BisectingKMeans(3, init="k-means++"),
    pykmeans.GlobalKMeans(3, effort=0.1),
    pykmeans.SphericalKMeans(3),
    pykmeans.XMeans(),
    sklearn.cluster.KMeans(3),
]
OTHER_MODELS = [
    KMeans(3, tol=1e9),
    KMeans(3, max_iter=1, tol=0),
    MiniBatchKMeans(3),
    sklearn.cluster.MiniBatchKMeans(3),
    sklearn.cluster.KMeans(3, max_iter=1),
]


def fit_copy(model, X):
    return clone(model).set_params(random_state=0).fit(X)


def shift_centers(model, X, shift):
    """Add `shift` to the centers, and make the labels and the inertia consistent with them."""
    model.cluster_centers_ = model.cluster_centers_ + np.asarray(shift, X.dtype)
    model.labels_, model.inertia_ = model.predict(X), -model.score(X)
    return model


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("model", CONVERGING_MODELS + OTHER_MODELS, ids=repr)
def test_fit_passes_and_distant_centers_fail(model, dtype):
    for X in (BLOBS.astype(dtype), NOISE[:600].astype(dtype)):
        fitted = fit_copy(model, X)
        assert verify(X, fitted).ok
        assert verify(X, shift_centers(fitted, X, [0, 1000])).wrong_centers


@pytest.mark.parametrize("model", CONVERGING_MODELS, ids=repr)
def test_small_error_in_one_center_of_separate_clusters_fails(model):
    fitted = shift_centers(fit_copy(model, BLOBS), BLOBS, [[0, 0], [1e-6, -1e-6], [0, 0]])
    assert verify(BLOBS, fitted).wrong_centers == [1]


@pytest.mark.parametrize("model", [KMeans(5, tol=0.01), sklearn.cluster.KMeans(5, tol=0.01)])
@pytest.mark.parametrize("convert", [np.asarray, csr_array])
def test_allowance_follows_tol(model, convert):
    fitted = fit_copy(model, X := convert(NOISE))
    report = verify(X, fitted)
    assert (report.ok, report.centers_are_means) == (True, False)
    assert "consistent with a stop at tol=0.01" in str(report)
    assert not verify(X, fitted.set_params(tol=1e-9))


def test_heavy_row_that_changes_cluster_in_the_final_labeling_passes():
    # One step moves the centers by 0.1 in all. The row at 5.05 then moves a mean by 1.7.
    X, weights = [[-1], [1.2], [5.05], [15.05]], [1, 1, 1, 1]
    model = KMeans(2, init=[[0], [10.05]], tol=0.01).fit(X, sample_weight=weights)
    assert (model.n_iter_, model.labels_.tolist()) == (1, [0, 0, 0, 1])
    assert verify(X, model).ok


def test_common_shift_fails_under_any_tol():
    model = KMeans(4, tol=1e9, random_state=0).fit(NOISE)
    assert not verify(NOISE, shift_centers(model, NOISE, [1.5, 0]))


def test_empty_cluster_fails_unless_every_row_is_at_a_center():
    X = np.array([[0.0], [2], [10], [12]])
    model = KMeans(3, init=[[0], [2], [11]]).fit(X)
    assert verify(X, shift_centers(model, X, [[1], [4], [0]])).wrong_centers == [1]
    with pytest.warns(match="distinct"):
        model = KMeans(3, init=[[0], [2], [99]]).fit(X[[0, 1, 1]])
    assert verify(X[[0, 1, 1]], model).ok


def test_report_states_what_a_mini_batch_audit_leaves_open():
    model = MiniBatchKMeans(3, batch_size=50, random_state=0)
    assert "no more is established" in str(verify(BLOBS, clone(model).fit(BLOBS)))
    report = verify(BLOBS[:1], model.partial_fit(BLOBS).partial_fit(BLOBS[:1]))
    assert report.ok
    assert "not checked, as partial_fit" in str(report)


def test_mini_batch_center_may_stay_at_its_init():
    model = MiniBatchKMeans(2, init=[[0, 0], [1e6, 0]], reassignment_ratio=0).fit(NOISE)
    assert verify(NOISE, model).ok


def test_center_of_an_exact_optimum_must_be_the_mean():
    X = np.arange(2000.0)[:, None]
    model = pykmeans.OptimalKMeans(2).fit(X)
    assert verify(X, model).ok
    # A stop at tol=1e-4 could explain these shifts, as many rows are near the border.
    assert not verify(X, shift_centers(model, X, [[0.01], [-0.01]])).ok


def test_inertia_above_the_stated_gap_fails():
    X = load_iris().data[::3]
    model = pykmeans.OptimalKMeans(3, method="semidefinite", time_limit=None).fit(X)
    assert verify(X, model).ok
    assert not verify(X, shift_centers(model, X, 0.01))


def test_bisecting_labels_follow_the_tree():
    model = pykmeans.BisectingKMeans(6, random_state=0).fit(NOISE)
    nearest_labels = KMeans.from_centers(model.cluster_centers_).predict(NOISE)
    expected = np.flatnonzero(nearest_labels != model.labels_).tolist()
    assert expected
    assert verify(csr_array(NOISE), model).ok
    model.labels_ = nearest_labels
    assert verify(NOISE, model).wrong_labels == expected


def test_wrong_split_fails_for_the_clusters_below_it():
    X = np.array([[0.0], [1], [10], [14]])
    model = pykmeans.BisectingKMeans(3, init="first").fit(X)
    model.tree_.centers[2] += 0.5
    assert verify(X, model).wrong_centers == [1, 2]


@pytest.mark.parametrize("convert", [np.asarray, csr_array])
def test_spherical_inertia_is_the_sum_of_cosine_distances(convert):
    X = convert(np.array([[3.0, 0], [0, 50], [0, 0]]))
    model = pykmeans.SphericalKMeans(1).fit(X)
    report = verify(X, model)
    assert (report.ok, report.exact_inertia) == (True, pytest.approx(3 - np.sqrt(2)))
    for factor in (-1, -0.5):
        model.cluster_centers_ *= factor
        assert verify(X, model).wrong_centers == [0]
