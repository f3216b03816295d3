"""KFlats finds least-squares flats, and its default start separates flats that cross."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits

from pykmeans import KFlats, KMeans, Segmenter, load, save, verify

IRIS = load_iris().data
on_each_backend = pytest.mark.parametrize("backend", ["rust", "reference"])


def generate_flats(rng, k, n_dims, column_count, layout, noise, row_count=100):
    """Return `row_count` rows around each of `k` random flats, and each row's flat."""
    rotations = np.linalg.qr(rng.normal(size=(k, column_count, column_count))).Q
    centers = 0.3 * rng.normal(size=(k, column_count))
    if layout == "parallel":
        rotations[:] = rotations[0]
        centers = 0.15 * np.outer(range(k), rotations[0, -1])
    elif layout == "distant common point":
        centers[:] = 1e7
    X = rng.uniform(-1, 1, (k, row_count, n_dims)) @ rotations[:, :n_dims] + centers[:, None]
    X += noise * rng.normal(size=X.shape)
    return X.reshape(-1, column_count), np.arange(k).repeat(row_count)


@on_each_backend
def test_line_equals_the_hand_calculation(backend):
    # The rows are (1, 2) ± 10 × (-0.6, 0.8) and (1, 2) ± 5 × (0.8, 0.6).
    model = KFlats(1, 1, backend=backend).fit([[-5, 10], [7, -6], [5, 5], [-3, -1]])
    assert_allclose(model.cluster_centers_, [[1, 2]])
    assert_allclose(model.components_, [[[-0.6, 0.8]]])
    assert model.inertia_ == pytest.approx(50)
    assert_allclose(model.transform([[11, 2], [-59, 82]]), [[8], [0]], atol=1e-12)
    assert model.score([[11, 2]], sample_weight=[3]) == pytest.approx(-192)


@pytest.mark.parametrize(
    ("row_count", "column_count", "n_dims"), [(5000, 2, 1), (300, 7, 6), (300, 90, 5), (9, 40, 3)]
)
@pytest.mark.parametrize("scale", [1, 1e-99, 1e99])
def test_one_flat_equals_weighted_total_least_squares(row_count, column_count, n_dims, scale):
    rng = np.random.default_rng(0)
    X, weights = scale * rng.normal(5, size=(row_count, column_count)), rng.random(row_count)
    mean = np.average(X, axis=0, weights=weights)
    _, deviations, axes = np.linalg.svd(np.sqrt(weights)[:, None] * (X - mean), full_matrices=False)
    axes *= np.sign(axes[range(len(axes)), np.abs(axes).argmax(axis=1)])[:, None]
    model = KFlats(1, n_dims, init="first").fit(X, sample_weight=weights)
    assert_allclose(model.cluster_centers_[0], mean, rtol=1e-12)
    assert_allclose(model.components_[0], axes[:n_dims], atol=1e-10)
    assert_allclose(model.inertia_, np.square(deviations[n_dims:]).sum(), rtol=1e-10)


@on_each_backend
@pytest.mark.parametrize("order", [[0, 1, 2, 3], [3, 2, 1, 0], [2, 0, 3, 1]], ids=str)
def test_axes_are_accurate_when_column_scales_differ_greatly(backend, order):
    coordinates = np.random.default_rng(0).normal(size=(40, 3)) * [1e9, 1e4, 1]
    X = np.column_stack([coordinates, 0.75 * coordinates[:, 2]])[:, order]
    model = KFlats(1, 3, init="first", backend=backend).fit(X)
    assert_allclose(model.components_[0] @ model.components_[0].T, np.eye(3), atol=1e-14)
    row = np.array([1e9, 1e4, -3, 4])[order]
    assert model.transform([row])[0, 0] == pytest.approx(5, rel=1e-9)


@pytest.mark.parametrize("n_dims", [1, 2, 5])
def test_axes_are_orthonormal_when_all_variances_are_equal(n_dims):
    # The scatter matrix of the d unit vectors has the eigenvalue 1, repeated d - 1 times.
    for d in range(7, 50):
        model = KFlats(1, n_dims, init="first").fit(np.eye(d))
        assert_allclose(model.components_[0] @ model.components_[0].T, np.eye(n_dims), atol=1e-14)
        assert model.inertia_ == pytest.approx(d - 1 - n_dims)


def test_wide_rows_give_the_same_bits_for_any_thread_count():
    X, results = np.random.default_rng(0).normal(size=(600, 300)), []
    for count in 1, 3:
        with threadpool_limits(count):
            results.append(KFlats(2, 3, n_init=1, max_iter=2, random_state=0).fit(X).components_)
    assert_array_equal(*results)


def test_zero_dimensions_equal_kmeans():
    options = {"init": IRIS[[0, 1, 2, 3]], "n_init": 1, "tol": 0}
    flats, means = KFlats(4, 0, **options).fit(IRIS), KMeans(4, **options).fit(IRIS)
    assert_array_equal(flats.labels_, means.labels_)
    assert_allclose(flats.cluster_centers_, means.cluster_centers_, rtol=1e-12)
    assert_allclose(flats.transform(IRIS), means.transform(IRIS), rtol=1e-9)
    assert flats.components_.shape == (4, 0, 4)
    # The optimum for Iris: Aloise, Hansen and Liberti (2012).
    assert KFlats(3, 0, random_state=0).fit(IRIS).inertia_ == pytest.approx(78.8514, rel=1e-4)


@pytest.mark.parametrize("shape", [(3, 1, 2), (3, 1, 3), (3, 2, 3), (3, 4, 6)], ids=str)
@pytest.mark.parametrize("layout", ["crossing", "parallel", "distant common point"])
def test_default_start_separates_flats(shape, layout):
    k, n_dims, _ = shape
    for seed, noise in enumerate([0, 0.01]):
        X, expected = generate_flats(np.random.default_rng(seed), *shape, layout, noise)
        model = KFlats(k, n_dims, random_state=seed).fit(X)
        groups = X.reshape(k, -1, X.shape[1])
        deviations = np.linalg.svdvals(groups - groups.mean(axis=1, keepdims=True))
        assert model.inertia_ <= 1.01 * np.square(deviations[:, n_dims:]).sum() + 1e-10
        assert model.converged_
        assert noise or adjusted_rand_score(expected, model.labels_) == 1


@pytest.mark.parametrize("sizes", [(150, 15, 15, 15, 15), (30_000, 30, 15)], ids=str)
@pytest.mark.parametrize("n_dims", [1, 2])
def test_default_start_finds_small_groups_that_cross_a_large_one(sizes, n_dims):
    k = len(sizes)
    for seed in range(3):
        rng = np.random.default_rng(seed)
        X, _ = generate_flats(rng, k, n_dims, n_dims + 1, "crossing", 0.003, sizes[0])
        groups = [group[:size] for group, size in zip(np.split(X, k), sizes, strict=True)]
        expected = sum(np.linalg.svdvals(group - group.mean(axis=0))[-1] ** 2 for group in groups)
        assert (
            KFlats(k, n_dims, random_state=seed).fit(np.vstack(groups)).inertia_ <= 1.01 * expected
        )


@on_each_backend
def test_basis_vectors_beyond_the_rank_of_a_cluster_are_zero(backend):
    X = [[t, -t, 0.1] for t in range(4)] + [[50.1, 50.1, 50.1]] * 3
    model = KFlats(2, 2, init=[X[0], X[-1]], backend=backend).fit(X)
    expected = np.zeros((2, 2, 3))
    expected[0, 0, :2] = 0.5**0.5, -(0.5**0.5)
    assert_allclose(model.components_, expected, atol=1e-12)


@on_each_backend
def test_empty_cluster_receives_the_farthest_row(backend):
    X = [[0, 0], [1, 0], [2, 0], [3, 0], [1, 9]]
    model = KFlats(2, 1, init=[[1, 0], [-99, -99]], backend=backend).fit(X)
    assert (model.labels_.tolist(), model.inertia_) == ([0, 0, 0, 0, 1], 0)


def test_rows_of_zero_weight_do_not_affect_the_fit():
    X, _ = generate_flats(np.random.default_rng(0), 2, 1, 2, "crossing", 0.01)
    model, weights = KFlats(2, random_state=0), np.repeat([1, 0], [len(X), len(IRIS)])
    weighted = clone(model).fit(np.vstack([X, IRIS[:, :2]]), sample_weight=weights)
    assert_allclose(weighted.components_, model.fit(X).components_)


@pytest.mark.parametrize("n_dims", [4, 5, -1, 1.5, None])
def test_invalid_dimension_is_rejected(n_dims):
    with pytest.raises(ValueError, match="n_dims"):
        KFlats(2, n_dims).fit(IRIS)


@pytest.mark.parametrize("n_dims", [0, 2])
def test_loaded_model_keeps_its_flats(n_dims, tmp_path):
    model = KFlats(2, n_dims, n_init=1, random_state=0).fit(IRIS)
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model").set_params(n_dims=1)
    assert_array_equal(loaded.transform(IRIS), model.transform(IRIS))


def test_segmenter_keeps_the_flats_and_verify_rejects_them():
    X, expected = generate_flats(np.random.default_rng(0), 2, 1, 2, "crossing", 0)
    segmenter = Segmenter(KFlats(2, random_state=0)).fit(X)
    assert adjusted_rand_score(expected, segmenter.predict(X)) == 1
    assert_allclose(segmenter.transform(X).min(axis=1), 0, atol=1e-12)
    for model in segmenter, segmenter.model_:
        with pytest.raises(ValueError, match="cannot audit KFlats"):
            verify(X, model)
