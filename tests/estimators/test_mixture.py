"""GaussianMixture against scikit-learn's, and on weighted and degenerate data."""

import numpy as np
import pytest
import sklearn.mixture
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris, load_wine, make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from pykmeans import GaussianMixture, KMeans

IRIS = load_iris().data
MIXTURE_CLASSES = (GaussianMixture, sklearn.mixture.GaussianMixture)
FITTED_ATTRIBUTES = [
    "weights_",
    "means_",
    "covariances_",
    "precisions_",
    "precisions_cholesky_",
    "lower_bound_",
    "n_iter_",
]
on_each_covariance_type = pytest.mark.parametrize(
    "covariance_type", ["full", "tied", "diag", "spherical"]
)


@pytest.mark.parametrize("init", ["kmeans", "k-means++", "random_from_data"])
@on_each_covariance_type
@pytest.mark.parametrize("X", [IRIS, load_wine().data], ids=["iris", "wine"])
def test_fit_matches_scikit_learn_for_the_same_seed(X, covariance_type, init):
    options = {"covariance_type": covariance_type, "init_params": init, "tol": 1e-5}
    if covariance_type == "tied" and init != "kmeans":
        options["precisions_init"] = np.eye(X.shape[1])
    model = GaussianMixture(3, random_state=1, **options).fit(X)
    sklearn_model = sklearn.mixture.GaussianMixture(3, random_state=1, **options).fit(X)
    for name in FITTED_ATTRIBUTES:
        actual = np.asarray(getattr(model, name))
        expected = np.asarray(getattr(sklearn_model, name))
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        assert_allclose(actual, expected, rtol=1e-6, atol=1e-8)
    for name in ("predict", "predict_proba", "score_samples", "score", "bic", "aic"):
        actual, expected = getattr(model, name)(X), getattr(sklearn_model, name)(X)
        assert_allclose(actual, expected, rtol=1e-6, atol=1e-8)


@on_each_covariance_type
def test_weighted_warm_start_equals_one_fit_on_repeated_rows_and_samples_follow_it(covariance_type):
    weights = np.arange(150) % 3
    initial = GaussianMixture(3, covariance_type=covariance_type, random_state=0).fit(IRIS)
    options = {
        "covariance_type": covariance_type,
        "random_state": 0,
        "tol": 0,
        "weights_init": initial.weights_,
        "means_init": initial.means_,
        "precisions_init": initial.precisions_,
    }
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        repeated = GaussianMixture(3, max_iter=4, **options).fit(IRIS.repeat(weights, 0))
    model = GaussianMixture(3, max_iter=2, warm_start=True, **options)
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        model.fit(IRIS, sample_weight=weights).fit(IRIS, sample_weight=weights)
    assert_allclose(model.covariances_, repeated.covariances_)
    rows, components = model.sample(30_000)
    refitted = GaussianMixture(covariance_type=covariance_type).fit(rows[components == 0])
    assert_allclose(refitted.means_[0], model.means_[0], atol=0.03)
    assert_allclose(refitted.covariances_[0], model.covariances_[0], atol=0.03)


@pytest.mark.parametrize("backend", ["rust", "reference"])
@on_each_covariance_type
def test_singular_covariance_is_regularized_or_raises_without_reg_covar(backend, covariance_type):
    X = [[0, 0], [0, 0], [1e9, 5], [1e9, 5]]
    options = {"covariance_type": covariance_type, "random_state": 0, "backend": backend}
    model = GaussianMixture(3, **options).fit(X)
    assert sorted(model.weights_) == [0, 0.5, 0.5]
    assert model.score(X) == pytest.approx(np.log(0.5 / (2 * np.pi * 1e-6)))
    assert model.predict_proba([[1e90, -1e90]]).sum() == pytest.approx(1)
    with pytest.raises(ValueError, match=r"Component 0 has an ill-defined .* reg_covar"):
        GaussianMixture(2, reg_covar=0, **options).fit(X)


def test_mixture_separates_clusters_of_unequal_variance_where_kmeans_fails():
    centers = [[0.5, 0.5], [0.25, 0.75], [0.75, 0.75]]
    X, labels = make_blobs(
        [300, 100, 100], centers=centers, cluster_std=[0.12, 0.04, 0.04], random_state=0
    )
    assert adjusted_rand_score(labels, GaussianMixture(3, random_state=0).fit_predict(X)) > 0.9
    assert adjusted_rand_score(labels, KMeans(3, random_state=0).fit_predict(X)) < 0.7


@pytest.mark.parametrize("seed", range(8))
def test_kmeans_start_stops_at_the_same_step_as_in_scikit_learn(seed):
    # With more components than clusters, k-means converges slowly and its tolerance ends it.
    X, options = make_blobs(1500, centers=4, random_state=seed)[0], {"random_state": seed}
    model, expected = (cls(7, max_iter=0, **options).fit(X) for cls in MIXTURE_CLASSES)
    assert_allclose(model.means_, expected.means_)


def test_restarts_select_the_same_run_as_scikit_learn():
    X = np.random.default_rng(0).random((200, 2))
    for seed in range(4):
        options = {"n_init": 4, "random_state": seed, "tol": 0.01}
        model, expected = (cls(5, **options).fit(X) for cls in MIXTURE_CLASSES)
        assert_allclose(model.means_, expected.means_)


@pytest.mark.parametrize(
    ("covariance_type", "k", "angle"),
    [("diag", 2, 0), ("diag", 4, 0), ("full", 3, 0), ("full", 2, np.pi / 4), ("tied", 2, 1)],
)
def test_restarts_find_clusters_across_a_direction_of_high_variance(covariance_type, k, angle):
    expected = np.arange(600) % k
    X = np.random.default_rng(0).normal(0, [500, 1], (600, 2)) + np.outer(expected, [0, 12])
    X = X @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
    model = GaussianMixture(k, covariance_type=covariance_type, n_init=2, random_state=0)
    assert adjusted_rand_score(expected, model.fit_predict(np.insert(X, 1, 3, axis=1))) == 1


@pytest.mark.parametrize("reg_covar", [1e-6, 0])
def test_rescaled_start_does_not_collapse_on_a_binary_column(reg_covar):
    X, expected = make_blobs(400, centers=[[0, 0], [5, 0]], random_state=0)
    X = np.column_stack([X, np.random.default_rng(0).random(400) < 0.5])
    labels = GaussianMixture(2, n_init=3, reg_covar=reg_covar, random_state=0).fit_predict(X)
    assert adjusted_rand_score(expected, labels) > 0.9


@on_each_covariance_type
def test_random_start_leaves_the_global_mean(covariance_type):
    X, expected = make_blobs(600, centers=[[0, 0], [10, 0]], random_state=0)
    options = {"covariance_type": covariance_type, "init_params": "random"}
    for seed in range(5):
        labels = GaussianMixture(2, random_state=seed, **options).fit_predict(X)
        assert adjusted_rand_score(expected, labels) == 1


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_warm_start_of_single_steps_converges_at_the_same_step_as_in_scikit_learn():
    models = [cls(3, warm_start=True, max_iter=1, random_state=0) for cls in MIXTURE_CLASSES]
    actual, expected = ([model.fit(IRIS).converged_ for _ in range(25)] for model in models)
    assert actual == expected
    assert (actual[0], actual[-1]) == (False, True)


def test_float32_precisions_are_inverted_in_float64():
    precisions = np.full((1, 4), 3, np.float32)
    model = GaussianMixture(1, covariance_type="diag", max_iter=0, precisions_init=precisions)
    assert model.fit(IRIS).covariances_.tolist() == [[1 / 3] * 4]


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("weights_init", [0.5, 0.4], r"normalized, but got sum\(weights\) = 0.90000"),
        ("weights_init", [1.5, -0.5], "max value 1.50000, min value -0.50000"),
        ("weights_init", np.ma.masked_equal([0, 1], 0), "mask"),
        ("means_init", [[0] * 4], r"shape of \(2, 4\), but got \(1, 4\)"),
        ("means_init", [[0] * 4, [0, 0, np.nan, 0]], r"means_init\[1, 2\] is nan"),
        ("precisions_init", [np.eye(4), -np.eye(4)], "positive-definite"),
        ("precisions_init", [1e-12 * np.tri(4)] * 2, "symmetric"),
    ],
)
def test_invalid_initial_parameter_is_rejected_by_name(name, value, message):
    with pytest.raises(ValueError, match=message) as error:
        GaussianMixture(2, **{name: value}).fit(IRIS)
    assert name in str(error.value)
