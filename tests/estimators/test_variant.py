"""Properties that hold for all variants of k-means."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_iris, make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from pykmeans import (
    FuzzyCMeans,
    GaussianMixture,
    GMeans,
    KFlats,
    KHarmonicMeans,
    KMedians,
    KMedoids,
    KModes,
    MinkowskiWeightedKMeans,
    SphericalKMeans,
    XMeans,
    load,
    save,
)

IRIS = load_iris().data
# The variants that accept initial centers as `init`.
VARIANTS = [
    SphericalKMeans,
    KFlats,
    KMedians,
    KModes,
    FuzzyCMeans,
    KHarmonicMeans,
    MinkowskiWeightedKMeans,
]
MIXTURES = [
    GaussianMixture(3, covariance_type=covariance_type)
    for covariance_type in ("full", "tied", "diag", "spherical")
]
MODELS = [*(model_class(3) for model_class in VARIANTS), KMedoids(3), *MIXTURES, XMeans(), GMeans()]
on_each_model = pytest.mark.parametrize("model", MODELS, ids=repr)


def clone_with_seed(model, **options):
    """An unfitted copy of `model` with random_state=0 and `options`."""
    return clone(model).set_params(random_state=0, **options)


def get_centers(model):
    return model.means_ if isinstance(model, GaussianMixture) else model.cluster_centers_


@on_each_model
def test_backends_agree_within_rounding_error(model):
    X = make_blobs(45, 3, centers=3, random_state=0)[0]
    rust, reference = (
        clone_with_seed(model, backend=name).fit(X) for name in ("rust", "reference")
    )
    assert_allclose(get_centers(rust), get_centers(reference), rtol=1e-8)
    assert_array_equal(rust.predict(X), reference.predict(X))
    assert rust.score(X) == pytest.approx(reference.score(X))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@on_each_model
def test_result_is_bit_identical_for_any_thread_count(model):
    row_count = 2500 if isinstance(model, KMedoids) else 8000
    X = make_blobs(row_count, 40, random_state=0, cluster_std=9)[0]
    has_max_iter = "max_iter" in model.get_params()
    limits = {"max_iter": 4, "n_init": 1} if has_max_iter else {"max_clusters": 4}
    serial, parallel = (clone_with_seed(model, n_threads=n, **limits).fit(X) for n in (1, 3))
    assert get_centers(serial).tobytes() == get_centers(parallel).tobytes()
    assert serial.score(X) == parallel.score(X)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.uint8])
@pytest.mark.parametrize("model_class", [*VARIANTS, KMedoids])
def test_labels_and_inertia_equal_predict_and_score(model_class, dtype):
    X, weights = (IRIS * 10).astype(dtype), np.arange(150) % 4
    model = model_class(4, random_state=0).fit(X, sample_weight=weights)
    assert_array_equal(model.labels_, model.predict(X))
    assert model.inertia_ == -model.score(X, sample_weight=weights)
    label_distances = model.transform(X)[np.arange(150), model.labels_]
    assert_allclose(label_distances, model.transform(X).min(axis=1), rtol=1e-6)


@pytest.mark.parametrize("model_class", [KMedians, FuzzyCMeans, MinkowskiWeightedKMeans])
def test_default_start_finds_every_cluster_for_any_seed(model_class):
    X, expected = make_blobs(240, centers=9 * np.eye(8, 30), random_state=0)
    for seed in range(10):
        labels = model_class(8, random_state=seed).fit_predict(X)
        assert adjusted_rand_score(expected, labels) == 1


@pytest.mark.parametrize("model_class", VARIANTS)
def test_integer_weight_equals_repeating_the_row(model_class):
    weights, model = np.arange(150) % 4, model_class(3, init=IRIS[[1, 51, 101]], n_init=1)
    weighted = clone(model).fit(IRIS, sample_weight=weights)
    repeated = model.fit(IRIS.repeat(weights, 0))
    assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_, rtol=1e-9)
    assert weighted.inertia_ == pytest.approx(repeated.inertia_)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "model",
    [
        *(
            model_class(6, init="first", n_init=1)
            for model_class in VARIANTS
            if model_class not in (FuzzyCMeans, KHarmonicMeans, MinkowskiWeightedKMeans)
        ),
        # "auto" would select a different objective for each max_iter.
        FuzzyCMeans(6, m=2, init="first"),
        FuzzyCMeans(6, m=1.3, init="first"),
        KHarmonicMeans(6, p=2, init="first"),
        *(MinkowskiWeightedKMeans(6, p=p, smoothing=0.01, init="first") for p in (1.4, 2)),
        KModes(6, init="first", n_init=1, categorical=[0, 1]),
        KMedoids(6, init=range(6)),
        *(clone_with_seed(model, tol=0, reg_covar=0, init_params="random") for model in MIXTURES),
    ],
    ids=repr,
)
def test_objective_never_increases_between_steps(model):
    costs = [-clone(model).set_params(max_iter=n).fit(IRIS).score(IRIS) for n in range(1, 15)]
    assert (np.diff(costs) <= 1e-12 * np.abs(costs[1:])).all()
    assert costs[-1] < costs[0]


@on_each_model
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_nonfinite_value_is_reported_by_position_and_leaves_the_model_unchanged(model, value):
    model, invalid_rows = clone_with_seed(model).fit(IRIS), IRIS.copy()
    before, invalid_rows[7, 2] = pickle.dumps(model), value
    for method in (model.fit, model.predict, model.score):
        with pytest.raises(ValueError, match="row 7, column 2"):
            method(invalid_rows)
    assert pickle.dumps(model) == before


@on_each_model
@pytest.mark.parametrize("scale", [1e-250, 1e250])
def test_values_with_out_of_range_squares_are_rejected_unless_rows_are_normalized(model, scale):
    if isinstance(model, SphericalKMeans):
        scaled, unscaled = (clone_with_seed(model).fit(X) for X in (IRIS * scale, IRIS))
        assert_allclose(scaled.cluster_centers_, unscaled.cluster_centers_)
    else:
        options = {"categorical": []} if isinstance(model, KModes) else {}
        with pytest.raises(ValueError, match=r"row 131, column 0.*rescale"):
            clone_with_seed(model, **options).fit(IRIS * scale)


@pytest.mark.parametrize("model_class", [*VARIANTS, KMedoids])
def test_fewer_distinct_rows_than_clusters_warns_and_gives_zero_inertia(model_class):
    X = np.repeat([[1.0, 0.5], [0.5, 4.0]], 6, axis=0)
    options = {"smoothing": 0} if model_class is MinkowskiWeightedKMeans else {}
    with pytest.warns(ConvergenceWarning, match="only 2 distinct rows"):
        model = model_class(3, random_state=0, **options).fit(X)
    assert model.inertia_ == pytest.approx(0, abs=1e-20)
    assert np.isfinite(model.transform(X)).all()


@pytest.mark.parametrize("backend", ["rust", "reference"])
@pytest.mark.parametrize("model_class", [FuzzyCMeans, KHarmonicMeans])
def test_row_equal_to_a_center_has_membership_one(backend, model_class):
    model = model_class(2, init="first", backend=backend).fit([[0], [8], [0]])
    assert (model.cluster_centers_.tolist(), model.inertia_) == ([[0], [8]], 0)
    assert model.predict_proba([[8], [1e-300]]).tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize(
    "model",
    [
        *(FuzzyCMeans(m=m) for m in (1, 21, np.nan, "2", True, None)),
        *(KHarmonicMeans(p="best"), MinkowskiWeightedKMeans(smoothing="none")),
        *(KHarmonicMeans(p=1.9), MinkowskiWeightedKMeans(p=1), KModes(gamma=0)),
        *(MinkowskiWeightedKMeans(smoothing=-1), KMedians(max_iter=0), KModes(init="uniform")),
        *(KModes(categorical=value) for value in ([4], ["x"], 1, [True], "some")),
        *(KMedoids(2, init=value) for value in ([0, 0], [0, 150], [0.5, 1], "pam")),
        *(KMedoids(metric="canberra"), KMedoids(sample_size=3), GaussianMixture(reg_covar=-1)),
        *(XMeans(min_clusters=3, max_clusters=2), GMeans(alpha=0)),
    ],
    ids=repr,
)
def test_invalid_parameter_error_names_the_parameter(model):
    with pytest.raises(ValueError, match=r"The '\w+' parameter must be"):
        model.fit(IRIS)


@pytest.mark.parametrize("model", [*MODELS, KModes(3, categorical=[1])], ids=repr)
def test_loaded_model_has_the_same_score(model, tmp_path):
    model = clone_with_seed(model).fit(IRIS)
    save(model, tmp_path / "model")
    assert load(tmp_path / "model").score(IRIS[::2]) == model.score(IRIS[::2])


@pytest.mark.parametrize(
    "estimator_class", [KMedians, FuzzyCMeans, KHarmonicMeans, MinkowskiWeightedKMeans]
)
def test_default_start_on_a_sample_keeps_a_small_distant_cluster(estimator_class):
    centers = np.array([[0, 0, 5], [20, 0, 5], [1e6, 1e6, 5], [-1e7, 0, 5]])
    labels = np.repeat(range(4), [10_000, 10_000, 3, 100])
    X = centers[labels] + np.random.default_rng(0).normal(size=(len(labels), 3)) * [1, 1, 0]
    model = estimator_class(3, random_state=0).fit(X, sample_weight=labels < 3)
    assert sorted(np.bincount(model.labels_[labels < 3])) == [3, 10_000, 10_000]
