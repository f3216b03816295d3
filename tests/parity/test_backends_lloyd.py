"""Lloyd steps, sums and inference: each Rust configuration equals the oracle in every bit."""

import pickle

import numpy as np
import pytest
from assertions import assert_same_fit, serialize_array
from hypothesis import given
from hypothesis import strategies as st
from oracles import EACH_ORACLE, assert_fits_equal_oracle, sample_centers, sample_plusplus_draws
from rust_backends import iterate_backends
from strategies import draw_problem, perturb_by_ulps, reduce_examples

from pykmeans._native import detect_instruction_sets
from pykmeans.backends.jobs import FitJob, RandomSwapJob
from pykmeans.backends.reference.backend import ReferenceBackend
from pykmeans.backends.rust.backend import RustBackend


@pytest.mark.parity
@EACH_ORACLE
@given(
    data=st.data(),
    tol=st.sampled_from([0.0, 1e-4, 0.25, 1.0]),
    max_iter=st.sampled_from([None, None, 1, 3]),
)
def test_lloyd_equals_the_oracle(oracle, max_work, data, tol, max_iter):
    X, weights, k, rng = data.draw(draw_problem(max_work))
    job = FitJob(k, [sample_centers(X, k, rng)], max_iter, tol)
    assert_fits_equal_oracle(oracle, X, weights, job)


@pytest.mark.parity
@EACH_ORACLE
@reduce_examples(2)
@given(
    data=st.data(),
    perturbation=st.sampled_from(["swap", "vns", "incremental"]),
    max_passes=st.sampled_from([1, 100]),
)
def test_random_swap_equals_the_oracle(oracle, max_work, data, perturbation, max_passes):
    X, weights, k, rng = data.draw(draw_problem(max_work // 80 + 150))
    chains = [(sample_centers(X, k, rng), 1), (sample_plusplus_draws(k, rng), 2)]
    job = RandomSwapJob(k, chains, perturbation, 4, max_passes)
    expected = oracle.run_random_swap(X, weights, job)
    for description, backend in iterate_backends(thread_counts=[3]):
        assert_same_fit(backend.run_random_swap(X, weights, job), expected, description)


@pytest.mark.parity
@given(draw_problem(1000))
def test_the_variance_decomposition_equals_the_reference(problem):
    X, weights, k, rng = problem
    labels = rng.integers(k, size=len(X), dtype=np.int32)
    expected = serialize_array(ReferenceBackend().decompose_variance(X, weights, labels, k))
    for backend in (RustBackend(), RustBackend(3, small_blocks=True)):
        assert serialize_array(backend.decompose_variance(X, weights, labels, k)) == expected


@pytest.mark.parity
@EACH_ORACLE
@given(data=st.data())
def test_running_sums_equal_the_oracle_across_a_pickle_round_trip(oracle, max_work, data):
    X, weights, k, rng = data.draw(draw_problem(max_work // 2))
    initial_centers = sample_centers(X, k, rng)

    def accumulate_batches(backend):
        sums = backend.create_running_sums(initial_centers)
        centers, first_cost = backend.accumulate_batch(X, weights, initial_centers, sums)
        reset_labels = np.array([k - 1], np.int32)
        centers, _ = backend.accumulate_batch(X[:1], None, centers, sums, reset_labels)
        sums = pickle.loads(pickle.dumps(sums))
        centers, last_cost = backend.accumulate_batch(X[::-1].copy(), weights, centers, sums)
        return serialize_array(centers), first_cost, last_cost, sums.get_weights()

    expected = accumulate_batches(oracle)
    for description, backend in iterate_backends(thread_counts=[3]):
        assert accumulate_batches(backend) == expected, description


@pytest.mark.parity
@EACH_ORACLE
@given(data=st.data())
def test_predicted_labels_and_inertia_equal_the_oracle(oracle, max_work, data):
    X, weights, k, rng = data.draw(draw_problem(max_work))
    centers = sample_centers(X, k, rng)
    if rng.random() < 0.3:
        centers = perturb_by_ulps(rng, centers.astype(np.float64))
    expected = oracle.predict(X, centers).tolist(), oracle.compute_inertia(X, weights, centers)
    for description, backend in iterate_backends():
        actual = backend.predict(X, centers).tolist(), backend.compute_inertia(X, weights, centers)
        assert actual == expected, description


@pytest.mark.parity
@EACH_ORACLE
@given(data=st.data(), row_count=st.sampled_from([1, 2, 8, 24]))
def test_a_few_rows_get_the_labels_of_the_oracle(oracle, max_work, data, row_count):
    X, _, _, rng = data.draw(draw_problem(max_work))
    rows = X[rng.choice(len(X), row_count)]
    centers = sample_centers(X, len(X), rng)[: max(max_work // rows.size, 2)]
    for isa in detect_instruction_sets():
        backend = RustBackend(2, isa=isa, small_blocks=True)
        assert backend.predict(rows, centers).tolist() == oracle.predict(rows, centers).tolist()


@pytest.mark.close
@given(draw_problem(20_000))
def test_transform_is_close_to_the_reference_and_independent_of_the_thread_count(problem):
    X, _, k, rng = problem
    centers = sample_centers(X, k, rng)

    def compute_distances(backend):
        return backend.transform(X, centers, out=np.empty((len(X), k), np.float64))

    # The conversion is exact, and makes the reference return float64 distances too.
    expected = ReferenceBackend().transform(X.astype(np.float64), centers)
    for description, backend in iterate_backends(thread_counts=[2]):
        np.testing.assert_allclose(
            compute_distances(backend), expected, rtol=1e-9, atol=1e-323, err_msg=description
        )
    assert np.array_equal(
        compute_distances(RustBackend()), compute_distances(RustBackend(3, small_blocks=True))
    )
