"""SphericalKMeans against the definition of the cosine distance."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris

from pykmeans import SphericalKMeans

IRIS = load_iris().data
on_both_backends = pytest.mark.parametrize("backend", ["rust", "reference"])


def test_centers_are_normalized_sums_of_unit_rows_for_any_row_norms():
    scales = 10.0 ** np.random.default_rng(0).integers(-200, 200, (150, 1))
    model = SphericalKMeans(3, random_state=0, tol=0).fit(IRIS * scales)
    unit_rows = IRIS / np.linalg.norm(IRIS, axis=1, keepdims=True)
    sums = np.eye(3)[model.labels_].T @ unit_rows
    assert_allclose(model.cluster_centers_, sums / np.linalg.norm(sums, axis=1, keepdims=True))
    assert_allclose(model.transform(IRIS), 1 - unit_rows @ model.cluster_centers_.T, atol=1e-14)


@on_both_backends
def test_zero_row_has_cosine_distance_one_and_moves_no_center(backend):
    X = [[0, 0], [2, 0], [0, 3], [0, 0]]
    model = SphericalKMeans(2, init="first", backend=backend).fit(X, sample_weight=[1, 1, 1, 2])
    assert model.cluster_centers_.tolist() == [[1, 0], [0, 1]]
    assert (model.labels_.tolist(), model.inertia_) == ([0, 0, 1, 0], 3)
    assert (model.transform(X[:1]).tolist(), model.score(X[:1])) == ([[1, 1]], -1)
    with pytest.raises(ValueError, match="Row 0 of init"):
        SphericalKMeans(2, init=X[:2], backend=backend).fit(X)
    with pytest.raises(ValueError, match="none has a direction"):
        SphericalKMeans(1, backend=backend).fit(X[:1])


@on_both_backends
def test_center_is_unchanged_if_its_rows_sum_to_zero(backend):
    model = SphericalKMeans(1, init=[[0, 5]], backend=backend).fit([[1, 0], [-1, 0]])
    assert (model.cluster_centers_.tolist(), model.inertia_) == ([[0, 1]], 2)


def test_from_centers_keeps_only_their_directions():
    model = SphericalKMeans.from_centers([[30, 40], [0, -2]])
    assert_allclose(model.cluster_centers_, [[0.6, 0.8], [0, -1]])
    assert model.predict([[1, 1], [1, -9]]).tolist() == [0, 1]
    with pytest.raises(ValueError, match=r"Row 1 of centers .* is all zeros"):
        SphericalKMeans.from_centers([[1, 0], [0, 0]])


@on_both_backends
def test_partial_fit_gives_the_direction_of_the_sum_of_all_batches(backend):
    model = SphericalKMeans.from_centers([[1, 0.5], [-1, 0]], backend=backend)
    model.partial_fit([[5, 0], [0, 0]], sample_weight=[3, 9])
    assert (model.cluster_centers_.tolist(), model.inertia_) == ([[1, 0], [-1, 0]], 9)
    model.partial_fit([[0, 0]]).partial_fit([[0, 7]], sample_weight=[4])
    assert_allclose(model.cluster_centers_, [[0.6, 0.8], [-1, 0]])
    assert model.labels_.tolist() == [0]


def test_partial_fit_continues_a_fit():
    model = SphericalKMeans(1).partial_fit([[1, 0], [2, 0], [3, 0]]).partial_fit([[0, 1]] * 4)
    assert_allclose(model.cluster_centers_, [[0.6, 0.8]])


@on_both_backends
def test_verbose_prints_the_cosine_cost_of_each_step(backend, capsys):
    model = SphericalKMeans(2, init="first", verbose=1, tol=0, backend=backend).fit(IRIS)
    assert f"Iteration {model.n_iter_}, inertia {model.inertia_}." in capsys.readouterr().out
