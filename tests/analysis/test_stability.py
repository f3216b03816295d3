"""The bootstrap loop is shared by the backends, so it is checked against known answers."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from public_calls import ESTIMATORS, fit_estimator
from scipy.sparse import coo_array
from scipy.spatial.distance import cdist
from sklearn import cluster, mixture
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pykmeans import GaussianMixture, KMeans, KMedoids, KModes, Segmenter, compute_stability
from pykmeans.analysis.stability import compute_best_jaccard

GROUPS, _ = make_blobs(90, centers=[[30, 0], [0, 30], [-30, -30]], random_state=0)
SQUARE = np.random.default_rng(0).uniform(-1, 1, (800, 2))
DISC = SQUARE[np.hypot(*SQUARE.T) < 1]


def compute_seeded(X, model, n_resamples=3, **options):
    return compute_stability(X, model, n_resamples=n_resamples, random_state=0, **options)


@pytest.mark.parametrize(
    ("weights", "expected"),
    [(None, [2 / 3, 2 / 4, np.nan, 0]), ([1, 1, 6, 1, 1, 1, 1], [6 / 11, 2 / 9, np.nan, 0])],
)
def test_best_jaccard_matches_a_hand_calculation(weights, expected):
    labels, new_labels = np.array([0, 0, 0, 1, 1, -1, 3]), np.array([5, 5, 0, 0, 0, 0, -1])
    assert_allclose(compute_best_jaccard(labels, new_labels, weights, 4), expected)


class FixedDraws(np.random.RandomState):
    """Returns the given bootstrap samples in turn."""

    def __init__(self, samples):
        super().__init__(0)
        self.samples = iter(samples)

    def choice(self, population, size=None):
        return 0 if size is None else np.array(next(self.samples))


class MeanSplit(ClusterMixin, BaseEstimator):
    """Labels a row by whether it is above the mean. It takes no weights."""

    def fit(self, X):
        self.labels_ = (X[:, 0] > X.mean()).astype(int)
        return self


class WeightedMeanSplit(MeanSplit):
    def fit(self, X, sample_weight=None):
        self.labels_ = (X[:, 0] > np.average(X[:, 0], weights=sample_weight)).astype(int)
        return self


@pytest.mark.parametrize("model", [MeanSplit(), WeightedMeanSplit()])
def test_mean_is_over_distinct_rows_of_the_samples_that_have_the_cluster(model):
    X = np.arange(6.0)[:, None]
    # The refits are {0 | 2, 3}, {0 | 1, 2} and {0, 1 | 4, 5}.
    draws = FixedDraws([[0, 0, 0, 0, 2, 3], [0, 0, 0, 0, 1, 2], [0, 1, 1, 4, 5, 5]])
    stabilities = compute_stability(X, model.fit(X), n_resamples=3, random_state=draws)
    assert_allclose(stabilities, [(1 / 2 + 2 / 3 + 1) / 3, (1 / 2 + 1) / 2])


@pytest.mark.parametrize(
    "name", sorted(set(ESTIMATORS) - {"NearestCentroid", "KModes", "ProductQuantizer"})
)
def test_separate_groups_are_stable_under_every_clusterer(name):
    # Without these options, the clusters would be equal in size, or lines.
    options = {"size_min": 0, "n_dims": 0, "shape": (1, 3)}
    model = fit_estimator(name, GROUPS, max_iter=50, n_init=3, **options)
    state = pickle.dumps(model)
    assert compute_seeded(GROUPS, model).tolist() == [1, 1, 1]
    assert pickle.dumps(model) == state


@pytest.mark.parametrize(
    "model",
    [
        cluster.KMeans(3, random_state=0),
        cluster.MiniBatchKMeans(3, compute_labels=False, random_state=0),
        cluster.BisectingKMeans(3, random_state=0),
        cluster.AgglomerativeClustering(3),
        cluster.DBSCAN(5),
        mixture.GaussianMixture(3, random_state=0),
        make_pipeline(StandardScaler(), KMeans(3, random_state=0)),
    ],
)
def test_separate_groups_are_stable_under_scikit_learn_models(model):
    assert compute_seeded(GROUPS, model.fit(GROUPS)).tolist() == [1, 1, 1]


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames_of_categories_are_resampled(convert):
    frame = convert({"plan": ["a", "b"] * 20, "region": ["x", "y"] * 20})
    assert compute_seeded(frame, KModes(2, random_state=0).fit(frame)).tolist() == [1, 1]


@pytest.mark.parametrize("convert", [coo_array, np.ndarray.tolist, pd.DataFrame])
def test_input_type_does_not_change_the_result(convert):
    model = KMeans(3, random_state=0).fit(DISC)
    assert_array_equal(compute_seeded(convert(DISC), model), compute_seeded(DISC, model))


def test_precomputed_distances_give_the_result_of_their_rows():
    X, distances = DISC[:80], cdist(DISC[:80], DISC[:80])
    model = KMedoids(3, metric="precomputed", random_state=0).fit(distances)
    expected = compute_seeded(X, KMedoids(3, random_state=0).fit(X))
    assert_allclose(compute_seeded(distances, model), expected)
    with pytest.raises(ValueError, match=r"shape \(9, 80\).*square"):
        compute_seeded(distances[:9], model)


@pytest.mark.parametrize(
    "model",
    [
        KMeans(3, random_state=0),
        KMeans(3, init=[[0, 0.5], [0.4, -0.3], [-0.4, -0.3]]),
        Segmenter(KMeans(3, init="first")),
        GaussianMixture(3, means_init=[[0, 0.5], [0.4, -0.3], [-0.4, -0.3]], warm_start=True),
    ],
)
def test_sectors_of_a_disc_are_unstable_for_any_start(model):
    assert compute_seeded(DISC, model.fit(DISC), 15).mean() < 0.8


def test_small_groups_that_k_means_plus_plus_misses_are_stable():
    centers = 9 * np.eye(8, 20)
    X, _ = make_blobs([1500, 800, 300, 100, 50, 50, 30, 20], centers=centers, random_state=0)
    assert compute_seeded(X, KMeans(8, init=centers).fit(X), 5).min() > 0.95


def test_result_has_the_numbering_of_the_model():
    X = np.vstack([DISC, DISC[:50] / 10 + 40])
    centers = [[40, 40], [0.4, 0], [-0.4, 0]]
    assert compute_seeded(X, KMeans.from_centers(centers)).argmax() == 0
    segmenter = Segmenter(KMeans(3, init=centers), scale="none").fit(X)
    assert compute_seeded(X, segmenter).argmax() == 2


def test_cluster_without_rows_or_weight_is_nan():
    model = KMeans.from_centers([[30, 0], [0, 30], [-30, -30], [99, 99]])
    assert np.isnan(compute_seeded(GROUPS, model)).tolist() == [False, False, False, True]
    weights = model.predict(GROUPS) != 1
    stabilities = compute_seeded(GROUPS, model, sample_weight=weights)
    assert np.isnan(stabilities).tolist() == [False, True, False, True]


@pytest.mark.parametrize("cls", [KMeans, KMedoids])
def test_sample_may_have_fewer_distinct_rows_than_clusters(cls):
    X = [[0], [5], [20]]
    assert compute_seeded(X, cls(3).fit(X), 10).tolist() == [1, 1, 1]


def test_sample_may_have_no_observed_cell_in_a_column():
    X = np.column_stack([GROUPS, GROUPS, np.full(90, np.nan)])
    X[0, 4], X[::4, 1] = 7, np.nan
    model = KMeans(3, missing="keep", random_state=0).fit(X)
    assert compute_seeded(X, model, 8).tolist() == [1, 1, 1]


def test_rows_that_a_segmenter_does_not_label_are_left_out():
    frame = pd.DataFrame({"amount": GROUPS[:, 0], "plan": np.where(GROUPS[:, 1] > 15, "a", "b")})
    model = Segmenter(KMeans(3, random_state=0)).fit(frame)
    # As `pykmeans fit --missing drop` stores it.
    model.table_ = {"missing": "drop"}
    frame.loc[::7, "amount"] = np.nan
    assert model.predict(frame).min() == -1
    assert compute_seeded(frame, model).tolist() == [1, 1, 1]


def test_invalid_arguments_are_rejected():
    with pytest.raises(NotFittedError, match="KMeans"):
        compute_stability(GROUPS, KMeans(3))
    with pytest.raises(ValueError, match="fitted clusterer, not list"):
        compute_stability(GROUPS, [0] * 90)
    with pytest.raises(ValueError, match=r"'n_resamples'.* from 1 to 100000"):
        compute_stability([[0], [1]], KMeans(1).fit([[0], [1]]), n_resamples=2**31)
    with pytest.raises(ValueError, match="'n_resamples'"):
        compute_seeded(GROUPS, KMeans(3).fit(GROUPS), 0)
    model = cluster.AgglomerativeClustering(3).fit(GROUPS)
    with pytest.raises(ValueError, match=r"9 rows.*90 training rows"):
        compute_seeded(GROUPS[:9], model)
    with pytest.raises(ValueError, match=r"AgglomerativeClustering\.fit takes none"):
        compute_seeded(GROUPS, model, sample_weight=2)


@settings(max_examples=15, deadline=None)
@given(seed=st.integers(0, 2**32 - 1), k=st.integers(1, 4), has_weights=st.booleans())
def test_backends_and_thread_counts_agree(seed, k, has_weights):
    rng = np.random.default_rng(seed)
    X, weights = rng.integers(-5, 6, (20, 2)), rng.random(20) if has_weights else None
    expected, *results = (
        compute_seeded(X, KMeans(k, random_state=seed, **options).fit(X), 2, sample_weight=weights)
        for options in ({"backend": "reference"}, {"n_threads": 1}, {"n_threads": 3})
    )
    assert_array_equal(results, [expected, expected])
