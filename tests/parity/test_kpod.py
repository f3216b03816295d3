"""On rows with missing cells, every configuration of the Rust backend equals the reference."""

from itertools import product

import numpy as np
import pytest
from assertions import assert_same_fit
from hypothesis import given
from hypothesis import strategies as st
from strategies import draw_incomplete_problem

from pykmeans._native import detect_instruction_sets
from pykmeans.backends.jobs import FitJob
from pykmeans.backends.reference.backend import ReferenceBackend
from pykmeans.backends.rust.backend import RustBackend

REFERENCE = ReferenceBackend().get_kpod_backend()


def iterate_kpod_backends():
    """Yield (description, backend) for each instruction set, with normal and with small blocks."""
    for thread_count, isa in product([None, 3], detect_instruction_sets()):
        overrides = {"isa": isa} | ({"small_blocks": True} if thread_count else {})
        yield str(overrides), RustBackend(thread_count, **overrides).get_kpod_backend()


def record_fit(backend, X, weights, job):
    """Return the result of `job`, and the arguments of each call to its observer."""
    steps = []
    return backend.fit(X, weights, job._replace(observer=lambda *step: steps.append(step))), steps


@pytest.mark.parity
@given(
    problem=draw_incomplete_problem(),
    tol=st.sampled_from([0.0, 1e-4, 0.25, 1.0]),
    max_iter=st.sampled_from([None, None, 1, 3]),
    starts_slice=st.sampled_from([slice(1), slice(1, 2), slice(2)]),
)
def test_fit_equals_the_reference(problem, tol, max_iter, starts_slice):
    X, weights, starts = problem
    job = FitJob(len(starts[0]), starts[starts_slice], max_iter, tol)
    expected, expected_steps = record_fit(REFERENCE, X, weights, job)
    for description, backend in iterate_kpod_backends():
        actual, steps = record_fit(backend, X, weights, job)
        assert_same_fit(actual, expected, description)
        assert steps == expected_steps, description


@pytest.mark.parity
@given(problem=draw_incomplete_problem())
def test_inference_equals_the_reference(problem):
    X, weights, (_, centers) = problem
    labels, distances = REFERENCE.predict(X, centers), REFERENCE.transform(X, centers)
    inertia = REFERENCE.compute_inertia(X, weights, centers)
    limits = np.finfo(distances.dtype)
    for description, backend in iterate_kpod_backends():
        assert backend.predict(X, centers).tolist() == labels.tolist(), description
        assert backend.compute_inertia(X, weights, centers) == inertia, description
        np.testing.assert_allclose(
            backend.transform(X, centers),
            distances,
            rtol=max(1e-9, limits.eps),
            atol=limits.smallest_subnormal,
            strict=True,
        )


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_long_fit_of_complete_rows_equals_plain_lloyd(dtype):
    """Over many steps the bounds skip most rows, which the small inputs above rarely allow."""
    rng = np.random.default_rng(0)
    X, weights = rng.random((6_000, 7)).astype(dtype), rng.random(6_000)
    job = FitJob(9, [X[:9]])
    expected = RustBackend().fit(X, weights, job)
    assert expected.n_iter > 30
    for description, backend in iterate_kpod_backends():
        assert_same_fit(backend.fit(X, weights, job), expected, description)
