"""Sparse rows give the same results as equal dense rows, in every bit."""

import pickle

import numpy as np
import pytest
from assertions import serialize_array, serialize_fields, serialize_fit_result
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from strategies import draw_problem

from pykmeans import (
    BisectingKMeans,
    KMeans,
    MiniBatchKMeans,
    SphericalKMeans,
    kmeans_plusplus,
    verify,
)
from pykmeans._native import detect_instruction_sets
from pykmeans.algorithms.draws import MULTI_RUN_SEEDINGS, SINGLE_RUN_SEEDINGS
from pykmeans.arrays.types import get_center_dtype
from pykmeans.backends.jobs import FitJob
from pykmeans.backends.rust.backend import RustBackend

SPARSE_ESTIMATORS = [KMeans, MiniBatchKMeans, BisectingKMeans, SphericalKMeans]


def convert_to_unsorted_csr(X):
    """Return `X` with descending column indices. A TF-IDF vectorizer does not sort them either."""
    mirrored = sparse.csr_array(X[:, ::-1])
    indices = X.shape[1] - 1 - mirrored.indices
    return sparse.csr_array((mirrored.data, indices, mirrored.indptr), X.shape)


def fit_and_serialize(model, X, weights=None):
    """Return the outputs of `model` that must be exact, and the distances from `transform`.

    If the fit raises a ValueError, return its message and 0.
    """
    try:
        model.fit(X, sample_weight=weights)
    except ValueError as error:
        return str(error), 0
    exact_outputs = (
        serialize_fit_result(model),
        serialize_array(model.predict(X)),
        model.score(X, sample_weight=weights),
    )
    return exact_outputs, model.transform(X)


def generate_documents():
    """Return short unit-length term vectors. Most pairs share no term, so distances nearly tie."""
    rng = np.random.default_rng(0)
    X = np.zeros((3000, 2000))
    np.put_along_axis(X, rng.zipf(1.1, (3000, 6)) % 2000, rng.random((3000, 6)), axis=1)
    return X / np.linalg.norm(X, axis=1, keepdims=True)


@pytest.mark.parity
@pytest.mark.filterwarnings("ignore:Number of distinct")
@pytest.mark.parametrize("estimator_class", SPARSE_ESTIMATORS)
@given(
    draw_problem(30_000),
    st.sampled_from([0.03, 0.2, 0.9]),
    st.sampled_from(["k-means++"] * 4 + [*SINGLE_RUN_SEEDINGS, *MULTI_RUN_SEEDINGS]),
)
def test_a_sparse_fit_equals_a_dense_fit(estimator_class, problem, density, init):
    X, weights, k, rng = problem
    X = X * (rng.random(X.shape) < density)
    k = min(k, 8) if init in ("bradley-fayyad", "lbg") else k
    model = estimator_class(k, init=init, n_init=1, max_iter=4, random_state=0)
    actual, distances = fit_and_serialize(model, convert_to_unsorted_csr(X), weights)
    expected, expected_distances = fit_and_serialize(model, X, weights)
    assert actual == expected
    subnormal_error = 1e-323 if X.dtype == float else 2e-45
    np.testing.assert_allclose(distances, expected_distances, rtol=1e-6, atol=subnormal_error)


@pytest.mark.parity
@pytest.mark.filterwarnings("ignore:Number of distinct")
@given(draw_problem(3000), st.sampled_from([0.1, 0.5]), st.booleans())
def test_sparse_minibatches_reassign_clusters_as_dense_ones_do(problem, density, is_second_sparse):
    X, weights, k, rng = problem
    X = X * (rng.random(X.shape) < density)

    def fit_and_update(first_rows, second_rows):
        options = {"batch_size": 24, "max_iter": 8, "reassignment_ratio": 0.7}
        model = MiniBatchKMeans(min(k, 20), random_state=0, compute_labels=False, **options)
        model.fit(first_rows, sample_weight=weights)
        after_fit = serialize_array(model.cluster_centers_), model.inertia_
        model.partial_fit(second_rows, sample_weight=weights)
        model = pickle.loads(pickle.dumps(model.partial_fit(first_rows))).partial_fit(first_rows)
        return after_fit, serialize_array(model.cluster_centers_), model.inertia_, model.n_steps_

    second_rows = convert_to_unsorted_csr(X) if is_second_sparse else X
    assert fit_and_update(convert_to_unsorted_csr(X), second_rows) == fit_and_update(X, X)


@pytest.mark.parity
@pytest.mark.filterwarnings("ignore:Number of distinct")
@given(draw_problem(20_000), st.sampled_from([1, 2, 2, 17]))
def test_the_sparse_kernels_equal_the_dense_ones_on_every_instruction_set(problem, k):
    X, weights, _, rng = problem
    X, k = X * (rng.random(X.shape) < 0.3), min(k, len(X))
    job = FitJob(k, [X[rng.integers(len(X), size=k)].astype(get_center_dtype(X))], 12)
    expected = serialize_fields(RustBackend().fit(X, weights, job))
    for isa in detect_instruction_sets():
        backend = RustBackend(2, isa=isa, small_blocks=True)
        rows = backend.convert_rows(convert_to_unsorted_csr(X))
        assert serialize_fields(backend.fit(rows, weights, job)) == expected


@pytest.mark.parametrize(
    "X", [generate_documents(), generate_documents() > 0], ids=["unit", "binary"]
)
def test_sparse_documents_equal_dense_ones_for_any_thread_count(X):
    expected, _ = fit_and_serialize(KMeans(40, random_state=0), X)
    for n_threads in (1, 3):
        model = KMeans(40, random_state=0, n_threads=n_threads)
        actual, _ = fit_and_serialize(model, sparse.csr_array(X))
        assert actual == expected


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("estimator_class", SPARSE_ESTIMATORS)
def test_a_sparse_fit_with_mostly_empty_columns_equals_a_dense_fit(estimator_class, dtype):
    documents = generate_documents()[:1200, :300]
    X = np.zeros((len(documents), 1501), dtype)
    X[:, np.random.default_rng(0).choice(1501, 300, replace=False)] = documents
    # With tol=10, the fit would stop earlier if the mean variance omitted the empty columns.
    model = estimator_class(12, random_state=0, tol=0 if estimator_class is MiniBatchKMeans else 10)
    actual, _ = fit_and_serialize(model, convert_to_unsorted_csr(X))
    expected, _ = fit_and_serialize(model, X)
    assert actual == expected
    assert model.predict(sparse.csr_array(X[7:8])).tolist() == [model.labels_[7]]


@pytest.mark.parity
@pytest.mark.filterwarnings("ignore:Number of distinct")
@given(draw_problem(2000))
def test_predict_and_score_of_two_wide_sparse_rows_equal_the_dense_results(problem):
    X, _, k, rng = problem
    wide_rows = np.zeros((len(X), 20 * X.shape[1] + 19), X.dtype)
    wide_rows[:, ::20][:, : X.shape[1]] = X
    model = KMeans.from_centers(wide_rows[rng.integers(len(X), size=k)])
    rows = wide_rows[rng.integers(len(X), size=2)] * (rng.random((2, wide_rows.shape[1])) < 0.7)
    assert model.predict(convert_to_unsorted_csr(rows)).tolist() == model.predict(rows).tolist()
    assert model.score(convert_to_unsorted_csr(rows)) == model.score(rows)


def test_a_nan_center_is_rejected_even_in_a_column_that_the_row_does_not_use():
    model = KMeans.from_centers(np.eye(2, 99))
    model.cluster_centers_[1, 50] = np.nan
    with pytest.raises(ValueError, match="centers contain NaN"):
        model.predict(sparse.eye_array(1, 99))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n", [2, 4, 6, 10])
def test_means_of_few_rows_round_ties_as_the_reference_does(dtype, n):
    rng = np.random.default_rng(n)
    X = (rng.normal(size=(n, 400)) * 2.0 ** rng.integers(-40, 3, 400)).astype(dtype)
    X[0, :200] *= 2.0 ** -rng.integers(70, size=200)
    expected = KMeans(1, backend="reference").fit(X).cluster_centers_
    for rows in (X, convert_to_unsorted_csr(X)):
        assert serialize_array(KMeans(1).fit(rows).cluster_centers_) == serialize_array(expected)


def test_initial_centers_may_be_nonzero_in_empty_columns():
    X, init = sparse.csr_array(([2.0, 2], [0, 0], [0, 1, 2]), (2, 99)), np.zeros((2, 99))
    init[0, 0], init[1, 50] = 2, 5
    with pytest.warns(match="distinct"):
        assert KMeans(2, init=init).fit(X).cluster_centers_.tolist() == init.tolist()


def test_verify_gives_the_same_report_for_sparse_and_dense_rows():
    X = generate_documents()[:300]
    model = KMeans(5, tol=0, random_state=0).fit(X)
    assert verify(convert_to_unsorted_csr(X), model).ok
    model.labels_[11] = (model.labels_[11] + 1) % 5
    model.cluster_centers_[3, np.argmin(X.any(axis=0))] = 1e-9
    report = verify(convert_to_unsorted_csr(X), model)
    assert report == verify(X, model)
    assert report.wrong_labels == [11]
    assert 3 in report.off_centers


def test_verify_never_makes_sparse_rows_dense():
    X = sparse.eye_array(20_000, 2**22, format="csr")  # 625 GiB, if dense
    assert verify(X, KMeans(1, tol=0).fit(X), rows=50).ok


@pytest.mark.parametrize("backend", ["rust", "reference"])
@pytest.mark.parametrize(
    "sparse_class", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array, sparse.lil_array]
)
def test_every_sparse_format_is_accepted(sparse_class, backend):
    X = sparse_class([[0, 0], [0, 2], [9, 0], [9, 4]])
    model = KMeans(2, init=lambda rows, k, random_state: rows[[0, 2]], backend=backend).fit(X)
    assert (model.cluster_centers_.tolist(), model.inertia_) == ([[0, 1], [9, 2]], 10)
    assert kmeans_plusplus(X, 2, random_state=0, backend=backend)[0].shape == (2, 2)


def test_duplicate_entries_at_unsorted_int64_indices_are_summed_without_modifying_the_input():
    X = sparse.csr_array(([1.0, 2, 3, 4], [1, 0, 1, 0], [0, 3, 4]))
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    assert KMeans(2, init="first").fit(X).cluster_centers_.tolist() == [[2, 4], [4, 0]]
    assert (X.data.tolist(), X.indices.tolist()) == ([1, 2, 3, 4], [1, 0, 1, 0])


@pytest.mark.parametrize("estimator_class", SPARSE_ESTIMATORS)
def test_the_error_for_a_nan_names_its_row_and_column(estimator_class):
    invalid_rows = sparse.csr_array([[1, 0, 0], [0, 0, 0], [0, np.nan, 1]])
    fitted = estimator_class(2).fit(sparse.eye_array(3))
    for method in (estimator_class(2).fit, fitted.predict, fitted.transform):
        with pytest.raises(ValueError, match="NaN at row 2, column 1"):
            method(invalid_rows)


def test_a_column_index_out_of_range_is_rejected():
    X = sparse.eye_array(3, format="csr")
    X.indices[1] = 7
    with pytest.raises(ValueError, match="ind"):
        KMeans(2).fit(X)


def test_transfer_algorithms_reject_sparse_input():
    with pytest.raises(ValueError, match="algorithm='lloyd'"):
        KMeans(2, algorithm="macqueen").fit(sparse.eye_array(3))
