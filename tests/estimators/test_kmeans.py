"""KMeans as a drop-in replacement for scikit-learn's."""

import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris, load_wine, make_blobs
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pykmeans import KMeans

IRIS = load_iris(as_frame=True).data
DATASETS = {
    "iris": IRIS.to_numpy(),
    "wine": load_wine().data,
    "blobs": make_blobs(3000, 10, centers=12, cluster_std=4, random_state=0)[0],
}


@pytest.mark.parametrize("init", ["k-means++", "random"])
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("name", DATASETS)
def test_labels_match_scikit_learn_for_the_same_seed(name, seed, init):
    options = {"n_clusters": 3, "init": init, "n_init": 1, "tol": 0, "random_state": seed}
    X = DATASETS[name]
    model, expected = KMeans(**options).fit(X), sklearn.cluster.KMeans(**options).fit(X)
    assert_array_equal(model.labels_, expected.labels_, strict=True)
    assert_allclose(model.transform(X), expected.transform(X), atol=1e-7)
    assert model.score(X) == pytest.approx(expected.score(X))


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_restarts_consume_the_same_random_draws_as_scikit_learn(init):
    generators = np.random.RandomState(1), np.random.RandomState(1)
    KMeans(4, init=init, n_init=3, random_state=generators[0]).fit(IRIS)
    sklearn.cluster.KMeans(4, init=init, n_init=3, random_state=generators[1]).fit(IRIS)
    assert generators[0].random() == generators[1].random()


@pytest.mark.parametrize("init", ["k-means++", "k-means||", "random"])
def test_random_state_accepts_a_numpy_generator(init):
    first, same_seed, other_seed = (
        KMeans(9, init=init, max_iter=1, random_state=np.random.default_rng(seed)).fit(IRIS)
        for seed in (1, 1, 2)
    )
    assert first.inertia_ == same_seed.inertia_ != other_seed.inertia_


def test_callable_init_is_called_ten_times_with_read_only_rows():
    writeable_flags = []

    def select_random_rows(X, k, random_state):
        writeable_flags.append(X.flags.writeable)
        return X[random_state.permutation(len(X))[:k]]

    KMeans(3, init=select_random_rows, random_state=0).fit(DATASETS["wine"])
    assert writeable_flags == [False] * 10


def test_grid_search_selects_n_clusters_in_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), KMeans(random_state=0))
    search = GridSearchCV(pipeline, {"kmeans__n_clusters": [1, 5]}, cv=3).fit(DATASETS["blobs"])
    assert search.best_params_ == {"kmeans__n_clusters": 5}


@pytest.mark.parametrize(
    ("library", "frame_type"), [("pandas", pd.DataFrame), ("polars", pl.DataFrame)]
)
def test_data_frame_column_names_are_stored_checked_and_generated(library, frame_type):
    X = frame_type(IRIS.to_dict("list"))
    model = KMeans(2, random_state=0).set_output(transform=library)
    distances = model.fit_transform(X)
    assert isinstance(distances, frame_type)
    assert list(distances.columns) == ["kmeans0", "kmeans1"]
    assert list(model.feature_names_in_) == list(IRIS.columns)
    with pytest.raises(ValueError, match="same order"):
        model.predict(X[list(IRIS.columns[::-1])])
    assert not hasattr(model.fit(DATASETS["wine"]), "feature_names_in_")


def test_unpickled_model_predicts_the_same_labels():
    model = KMeans(3, random_state=0).fit(IRIS)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(IRIS), model.labels_)


def test_predict_uses_reassigned_centers_and_does_not_round_to_float32():
    model = KMeans(2, random_state=0).fit(np.array([[0], [2]], np.float32))
    model.cluster_centers_ = np.array([[2], [0]], np.float32)
    assert model.predict([[1 - 1e-12], [1], [1 + 1e-12]]).tolist() == [1, 0, 0]
    model.cluster_centers_ = np.array([[2 + 1e-12], [0]])
    assert model.predict(np.ones((1, 1), np.float32)).tolist() == [1]


def test_transform_is_zero_at_a_center_far_from_the_origin():
    model = KMeans(12, random_state=0).fit(DATASETS["blobs"] + 1e9)
    assert_array_equal(np.diag(model.transform(model.cluster_centers_)), 0)


@pytest.mark.parametrize(
    ("tol", "stop_reason"), [(0, "strict convergence"), (1, "within tolerance")]
)
def test_both_backends_print_the_same_steps(capsys, tol, stop_reason):
    outputs = []
    for backend in ("rust", "reference"):
        KMeans(3, tol=tol, verbose=1, random_state=0, backend=backend).fit(IRIS)
        outputs.append(capsys.readouterr().out)
    assert outputs[0] == outputs[1]
    pattern = rf"Initialization complete.\nIteration 1, inertia .*{stop_reason}"
    assert re.match(pattern, outputs[0], re.S)


def test_from_centers_copies_the_centers_and_predicts_like_the_fitted_model():
    X = load_iris().data.astype(np.float32)
    model = KMeans(5, random_state=0).fit(X)
    centers = model.cluster_centers_.copy()
    codebook = KMeans.from_centers(centers)
    centers[:] = 0
    assert codebook.cluster_centers_.dtype == np.float32
    assert_array_equal(codebook.predict(X), model.labels_)
    with pytest.raises(ValueError, match="centers contains NaN"):
        KMeans.from_centers([[np.nan]])


def test_transfer_algorithm_reads_a_sparse_frame_as_dense_rows():
    frame = pd.DataFrame([[0.0], [2.0], [9.0]]).astype(pd.SparseDtype(float, 0))
    model = KMeans(2, init=[[0], [9]], algorithm="hartigan-wong").fit(frame)
    assert model.cluster_centers_.tolist() == [[1], [9]]
