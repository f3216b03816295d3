"""`to_sklearn`. scikit-learn's own inference is the reference for each exported model."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import cluster
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError
from threadpoolctl import threadpool_limits

from pykmeans import (
    BisectingKMeans,
    GaussianMixture,
    KMeans,
    KMeansFeatures,
    MiniBatchKMeans,
    NearestCentroid,
)

X, y = make_blobs(200, 3, centers=3, cluster_std=3, random_state=0)
MODELS = [
    KMeans(5, random_state=0),
    KMeans(5, init="maximin", algorithm="hartigan-wong", random_state=np.random.default_rng(0)),
    KMeans(3, fixed_centers=X[:1].round(), init=X[1:3]),
    MiniBatchKMeans(5, random_state=np.random.RandomState(0)),
    MiniBatchKMeans(5, compute_labels=False, random_state=0),
    BisectingKMeans(1),
    BisectingKMeans(9, init="first"),
    *(
        GaussianMixture(3, covariance_type=name, random_state=0)
        for name in ("full", "tied", "diag", "spherical")
    ),
    NearestCentroid(shrink_threshold=0),
    NearestCentroid(shrink_threshold=0.5, priors=[0.8, 0.1, 0.1]),
    NearestCentroid("manhattan"),
]


@pytest.fixture(autouse=True, scope="module")
def limit_threads():
    # On a busy machine, scikit-learn's OpenMP threads spend seconds in spin waits.
    with threadpool_limits(1):
        yield


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_twin_has_the_same_attributes_and_outputs(model, dtype):
    frame = pd.DataFrame(X.astype(dtype), columns=["a", "b", "c"])
    model = clone(model).fit(frame, y)
    serialized = pickle.dumps(model.to_sklearn())
    assert b"pykmeans" not in serialized
    twin = pickle.loads(serialized)
    assert type(twin).__name__ == type(model).__name__
    assert twin.feature_names_in_.tolist() == ["a", "b", "c"]
    for name, value in vars(twin).items():
        if name.endswith("_") and not name.startswith("precisions"):
            assert_array_equal(value, getattr(model, name), strict=True)
    assert_array_equal(twin.predict(frame), model.predict(frame))
    assert twin.score(frame, y) == pytest.approx(model.score(frame, y), rel=1e-5)
    for name in ("transform", "predict_proba", "score_samples", "bic"):
        if hasattr(model, name):
            assert_allclose(getattr(twin, name)(frame), getattr(model, name)(frame), atol=1e-2)
    clone(twin).fit(frame, y)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_modifying_the_twin_leaves_the_model_unchanged(model):
    model = clone(model).fit(X, y)
    twin, expected = model.to_sklearn(), pickle.dumps(model)
    for value in vars(twin).values():
        if isinstance(value, np.ndarray):
            value += 1
        elif isinstance(value, list):
            value.clear()
        elif isinstance(value, np.random.RandomState):
            value.random()
    if hasattr(twin, "_bisecting_tree"):
        twin._bisecting_tree.center += 1
    assert pickle.dumps(model) == expected


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_an_unfitted_model_is_refused(model):
    with pytest.raises(NotFittedError):
        model.to_sklearn()


def test_only_parameters_that_scikit_learn_rejects_become_defaults():
    twin = KMeans(3, init="maximin", tol=0.5, n_threads=1).fit(X).to_sklearn()
    assert twin.get_params() == cluster.KMeans(3, tol=0.5).get_params()


def test_twin_of_given_centers_keeps_the_output_container():
    twin = KMeans.from_centers([[0], [10]]).set_output(transform="pandas").to_sklearn()
    assert twin.transform([[4.0]]).to_dict("list") == {"kmeans0": [4], "kmeans1": [6]}


def test_minibatch_twin_continues_the_running_means():
    twin = MiniBatchKMeans(2, init=[[0], [9]]).partial_fit([[1], [2], [8]]).to_sklearn()
    assert twin.partial_fit([[3.0]]).cluster_centers_.tolist() == [[2], [8]]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_bisecting_twin_with_fewer_leaves_than_clusters_labels_sparse_rows():
    rows = sparse.csr_array([[0.0], [0.0], [5.0], [5.0]])
    model = BisectingKMeans(3, random_state=0).fit(rows)
    assert_array_equal(model.to_sklearn().predict(rows), model.labels_)


def test_mixture_twin_uses_the_assigned_parameters():
    model = GaussianMixture(covariance_type="spherical")
    model.weights_, model.means_, model.precisions_ = [1], [[0]], [0.25]
    assert model.to_sklearn().score([[0]]) == pytest.approx(-np.log(2 * np.sqrt(2 * np.pi)))


def test_missing_values_are_refused():
    with pytest.raises(ValueError, match="missing='keep' has no scikit-learn equivalent"):
        KMeans(2, missing="keep").fit(X).to_sklearn()


def test_a_subclass_is_refused_only_if_it_overrides_inference():
    class ThreeMeans(KMeans):
        def __init__(self):
            vars(self).update(KMeans(3).get_params())

    assert type(ThreeMeans().fit(X).to_sklearn()) is cluster.KMeans
    with pytest.raises(ValueError, match=r"KMeansFeatures has no .* method transform differs"):
        KMeansFeatures(2).fit(X).to_sklearn()
