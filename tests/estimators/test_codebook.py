"""`train_codebook`: its quality, its guarantees and its errors."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from assertions import serialize_array

from pykmeans import KMeans, SphericalKMeans, train_codebook
from pykmeans.algorithms.codebook.levels import allocate_centers
from pykmeans.algorithms.codebook.nonempty import fill_empty_clusters
from pykmeans.backends.rust.backend import RustBackend

RNG = np.random.default_rng(0)
X = (
    RNG.normal(size=(300, 24))[RNG.integers(300, size=12_000)] + RNG.normal(size=(12_000, 24)) / 2
).astype(np.float32)


def test_the_result_has_centers_and_no_labels():
    frame = pd.DataFrame({"a": [0, 2, 10, 14], "b": [1, 1, 5, 5]})
    model = train_codebook(frame, 2, random_state=0)
    assert type(model) is KMeans
    assert sorted(model.cluster_centers_.tolist()) == [[1, 1], [12, 5]]
    assert model.feature_names_in_.tolist() == ["a", "b"]
    assert not hasattr(model, "labels_")


@pytest.mark.parametrize(
    ("metric", "estimator"), [("euclidean", KMeans), ("cosine", SphericalKMeans)]
)
def test_the_inertia_falls_toward_that_of_a_full_fit(metric, estimator):
    models = [
        train_codebook(X, 200, effort=effort, metric=metric, random_state=0)
        for effort in (0.02, 1, 30)
    ]
    low, default, high = (
        -model.score(X) / estimator(200, random_state=0).fit(X).inertia_ for model in models
    )
    assert type(models[0]) is estimator
    assert low > default > high
    assert default < 1.15
    assert high < 1.02


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_centers_do_not_depend_on_the_threads_or_the_storage(metric):
    def train(rows, n_threads=None):
        model = train_codebook(
            rows, 150, effort=0.5, metric=metric, random_state=1, n_threads=n_threads
        )
        return serialize_array(model.cluster_centers_)

    assert (
        train(X, 1)
        == train(X, 3)
        == train(np.asfortranarray(X))
        == train(da.from_array(X, (5000, 24)))
    )


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("effort", [1e-9, 1, 1e300])
def test_distinct_rows_that_the_sample_misses_become_centers(metric, effort):
    rows = np.zeros((20_000, 24), np.float32)
    rows[1::2], rows[:: 20_000 // 99][:99] = 1, X[:99]
    k = 100 if metric == "cosine" else 101
    model = train_codebook(rows, k, effort=effort, metric=metric, random_state=0)
    assert len(set(model.predict(rows).tolist())) == k
    with pytest.raises(ValueError, match=f"k={k + 1} distinct centers needs as many distinct rows"):
        train_codebook(rows, k + 1, effort=effort, metric=metric, random_state=0)


@pytest.mark.parametrize("weights", [None, np.arange(len(X)) % 3 + 0.0])
@pytest.mark.parametrize("storage", ["array", "dask", "shards"])
def test_outliers_that_the_sample_misses_get_centers(storage, weights, tmp_path):
    rows, outliers = X.copy(), [1, 4001, 8002]
    rows[outliers, :3] = 1e4 * np.eye(3)
    np.save(tmp_path / "part.npy", rows)
    source = {"array": rows, "dask": da.from_array(rows, (5000, 24)), "shards": tmp_path}[storage]
    model = train_codebook(source, 70, effort=0.01, sample_weight=weights, random_state=0)
    assert (model.cluster_centers_[model.predict(rows[outliers])] == rows[outliers]).all()


def test_the_groups_in_a_long_tail_get_more_centers():
    rows = np.random.default_rng(0).lognormal(0, 2, (100_000, 8))
    full_inertia = KMeans(128, max_iter=20, random_state=0).fit(rows).inertia_
    assert -train_codebook(rows, 128, random_state=0).score(rows) < 1.7 * full_inertia


def test_a_small_group_of_outliers_gets_several_centers():
    rows = X.copy()
    rows[:4, 0] = [7e3, 8e3, 9e3, 10e3]
    model = train_codebook(rows, 400, effort=0.2, random_state=0)
    assert len(set(model.predict(rows[:4]).tolist())) == 4


@pytest.mark.parametrize("weights", [None, np.full(100_000, 7.0)])
def test_an_outlier_in_the_sample_represents_only_itself(weights):
    rows = np.tile([[0.0], [1], [10], [11]], (25_000, 1))
    rows[0] = 100_000
    model = train_codebook(rows, 1, effort=0.01, sample_weight=weights, random_state=0)
    assert model.cluster_centers_[0, 0] == pytest.approx(rows.mean(), abs=0.5)


def test_rows_count_by_their_weights():
    rows, weights = np.vstack([X, X + 100]), np.repeat([0, 1], len(X))
    weights[0] = 10**6
    centers = train_codebook(
        rows, 70, effort=0.1, sample_weight=weights, random_state=0
    ).cluster_centers_
    assert centers[centers[:, 0] < 50].tolist() == [X[0].tolist()]


def test_a_center_that_loses_its_witness_to_a_replacement_is_replaced_too():
    rows, centers = np.array([[0.0], [4], [5], [20]]), np.array([[0.0], [7], [100], [20]])
    labels = np.array([0, 2, 1, 3], np.int32)
    fill_empty_clusters(RustBackend().get_codebook_backend(), rows, centers, labels, list)
    assert centers[:, 0].tolist() == [0, 5, 4, 20]


def test_centers_are_allocated_by_share_within_the_group_sizes():
    assert allocate_centers(10, np.array([6.0, 3, 1]), np.full(3, 99)).tolist() == [6, 3, 1]
    assert allocate_centers(10, np.array([100.0, 1, 0]), np.array([2, 99, 99])).tolist() == [
        2,
        7,
        1,
    ]


def test_nan_outside_the_sample_is_refused():
    rows = X.copy()
    rows[7777, 3] = np.nan
    with pytest.raises(ValueError, match="NaN at row 7777, column 3"):
        train_codebook(rows, 2, effort=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 0}, "'k' parameter"),
        ({"k": 12_001}, "n_samples=12000 should be >= n_clusters=12001"),
        ({"k": 2, "effort": 0}, "'effort' parameter must be a positive number"),
        ({"k": 2, "metric": "l1"}, "'euclidean', 'cosine'"),
    ],
)
def test_invalid_parameters_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        train_codebook(X, **options)
