"""`fixed_centers` of KMeans and SphericalKMeans. The expected values are calculated by hand."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import pykmeans
from pykmeans import KMeans, SphericalKMeans, verify
from pykmeans.algorithms.draws import SEEDINGS

LINE = [[0.0], [2.0], [10.0], [12.0]]
ROWS = np.random.default_rng(0).normal(size=(120, 3))
FIXED = [[0.1, 0.2, 0.3], [50.0, 0.0, 0.0]]
both_backends = pytest.mark.parametrize("backend", ["rust", "reference"])


@both_backends
@pytest.mark.parametrize("init", [*SEEDINGS, [[7]], [[99], [7]], lambda X, k, random_state: X[:k]])
def test_a_fixed_center_takes_rows_and_does_not_move(init, backend):
    model = KMeans(2, fixed_centers=[[3]], init=init, random_state=0, backend=backend)
    model.fit([[10], [12], [4], [3]])
    assert (model.cluster_centers_.tolist(), model.inertia_) == ([[3], [11]], 3)


@both_backends
def test_a_fixed_center_without_rows_gets_no_relocation_and_no_warning(backend):
    model = KMeans(3, fixed_centers=[[100]], init=[[0], [1]], backend=backend).fit(LINE)
    assert model.cluster_centers_.tolist() == [[100], [1], [11]]
    model = KMeans(3, fixed_centers=[[100], [200]], backend=backend).fit([[5]] * 4)
    assert model.labels_.tolist() == [2] * 4


@both_backends
def test_an_empty_free_cluster_takes_the_last_row_of_a_fixed_one(backend):
    model = KMeans(3, fixed_centers=[[0], [100]], init=[[900]], backend=backend)
    assert model.fit([[0], [0], [90]]).cluster_centers_.tolist() == [[0], [100], [90]]
    with pytest.warns(ConvergenceWarning, match="only 1 distinct rows"):
        model.fit([[0], [0], [0]])


@both_backends
def test_all_centers_or_none_can_be_fixed(backend):
    model = KMeans(2, fixed_centers=[[13], [-1]], backend=backend).fit(LINE)
    assert (model.labels_.tolist(), model.inertia_, model.n_iter_) == ([1, 1, 0, 0], 20, 1)
    expected = KMeans(3, random_state=0).fit(ROWS[:20]).cluster_centers_
    for empty in ([], np.empty((0, 3))):
        model = KMeans(3, fixed_centers=empty, random_state=0, backend=backend).fit(ROWS[:20])
        np.testing.assert_array_equal(model.cluster_centers_, expected)


@both_backends
@pytest.mark.parametrize("init", ["k-means++", "maximin", "k-means||", "bradley-fayyad"])
def test_the_first_seed_avoids_the_fixed_centers(init, backend):
    # A seed at 0 or 10 would coincide with a fixed center, and need a second step to leave it.
    X = [[0]] * 3 + [[10]] * 3 + [[4]] * 3
    model = KMeans(3, fixed_centers=[[0], [10]], init=init, tol=0, backend=backend)
    for seed in range(3):
        model.set_params(random_state=seed).fit(X)
        assert (model.cluster_centers_[2], model.n_iter_) == (4, 1)


@both_backends
def test_the_tolerance_counts_the_inertia_of_a_distant_fixed_center(backend):
    # The first step has a shift of 99², and an inertia of 100² over 2 rows, far above 4 Σ x² = 16.
    model = KMeans(2, fixed_centers=[[-100]], init=[[101]], tol=2, backend=backend)
    model.fit([[0], [2]])
    assert model.n_iter_ == 1


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, da.from_array])
def test_float32_rows_do_not_round_the_fixed_centers(convert):
    X = ROWS.astype(np.float32)
    model = KMeans(5, fixed_centers=FIXED, tol=0, random_state=0).fit(convert(X))
    assert model.cluster_centers_[:2].tolist() == FIXED
    np.testing.assert_array_equal(model.labels_, model.predict(X))
    assert verify(X, model).centers_are_means
    assert model.set_params(fixed_centers=[[1, 2, 3]]).fit(X).cluster_centers_.dtype == np.float32


@pytest.mark.parametrize("tol", [0, 0.1])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", ["means", "missing", "spherical"])
def test_verify_accepts_a_fixed_center_only_at_its_position(kind, dtype, tol):
    X = ROWS.astype(dtype)
    model = SphericalKMeans() if kind == "spherical" else KMeans()
    if kind == "missing":
        X[::3, 1] = np.nan
        model.set_params(missing="keep")
    model.set_params(n_clusters=4, fixed_centers=FIXED, tol=tol, random_state=0).fit(X)
    assert verify(X, model).ok
    model.cluster_centers_[1, 0] *= 1 + 1e-15
    assert verify(X, model).wrong_centers == [1]


@both_backends
def test_spherical_fixed_centers_keep_their_direction_through_partial_fit(backend):
    model = SphericalKMeans(3, fixed_centers=[[0.6, 0.8], [0, -2]], backend=backend)
    model.fit([[1, 1], [1, 2], [-3, 0], [-5, 0]]).partial_fit([[2, 1], [1, -9]])
    assert model.cluster_centers_.tolist() == [[0.6, 0.8], [0, -1], [-1, 0]]


def test_the_columns_of_a_frame_are_matched_by_name_also_after_loading(tmp_path):
    X = pd.DataFrame(ROWS, columns=["a", "b", "c"])
    fixed = pd.DataFrame({"name": ["depot"], "c": [3.0], "a": [1.0], "b": [2.0]})
    model = KMeans(3, fixed_centers=fixed).fit(X)
    pykmeans.save(model, tmp_path / "model")
    for copy in (model, pykmeans.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert verify(X, copy).ok
        assert copy.fit(X).cluster_centers_[0].tolist() == [1, 2, 3]
    with pytest.raises(ValueError, match="fixed_centers lacks the column 'b' of X"):
        model.set_params(fixed_centers=fixed[["a", "c"]]).fit(X)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fixed_centers": [0, 1, 2]}, "a row of coordinates for each center"),
        ({"fixed_centers": 2}, "a row of coordinates for each center"),
        ({"fixed_centers": [[0, 1]]}, "fixed_centers has 2 columns, but X has 3"),
        ({"fixed_centers": [[0, 1, np.nan]]}, "fixed_centers contains NaN"),
        ({"fixed_centers": ROWS[:6]}, "fixed_centers has 6 rows, but n_clusters=5"),
        ({"init": ROWS[:4]}, "init has 4 rows.* must have 3, or 5"),
        ({"algorithm": "macqueen"}, "fixed_centers requires algorithm='lloyd', not 'macqueen'"),
    ],
)
def test_invalid_parameters_are_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        KMeans(5, fixed_centers=FIXED).set_params(**options).fit(ROWS)


def test_a_zero_direction_and_a_batch_are_rejected():
    with pytest.raises(ValueError, match=r"Row 0 of fixed_centers .* is all zeros"):
        SphericalKMeans(2, fixed_centers=[[0, 0, 0]]).fit(ROWS)
    with pytest.raises(ValueError, match="fit_kmeans_batch does not take fixed_centers"):
        pykmeans.fit_kmeans_batch([ROWS], 3, fixed_centers=FIXED)


@pytest.mark.parametrize("init", [name for name in SEEDINGS if name != "lbg"])
def test_a_dask_fit_equals_a_local_one(init):
    model = KMeans(5, fixed_centers=FIXED, init=init, n_init=1, random_state=0)
    expected = model.fit(ROWS).cluster_centers_
    actual = model.fit(da.from_array(ROWS, chunks=(50, 3))).cluster_centers_
    np.testing.assert_array_equal(actual, expected)
