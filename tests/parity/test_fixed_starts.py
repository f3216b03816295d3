"""With fixed centers, the reference and Rust agree in every bit."""

import numpy as np
import pytest
from assertions import assert_same_fit
from hypothesis import given
from hypothesis import strategies as st
from rust_backends import iterate_backends
from scipy import sparse
from strategies import ROW_GENERATORS, draw_incomplete_problem, draw_problem, reduce_examples

from pykmeans.algorithms.draws import SEEDINGS, attach_fixed_centers, draw_starts
from pykmeans.backends.jobs import FitJob
from pykmeans.backends.reference.backend import ReferenceBackend
from pykmeans.backends.rust.backend import RustBackend

pytestmark = pytest.mark.parity
FEWER_EXAMPLES = reduce_examples(3)
BACKENDS = st.lists(st.sampled_from([b for _, b in iterate_backends()]), min_size=2, max_size=2)
STOPPING_RULES = st.sampled_from([(None, 0.0), (2, 0.0), (None, 0.1), (None, 5.0)])


def sample_fixed_centers(X, count, rng):
    """Return float64 centers. Each is a row, near a row, or of an unrelated scale."""
    rows = np.nan_to_num(X[rng.integers(len(X), size=count)]).astype(float)
    unrelated = rng.choice(ROW_GENERATORS)(rng, count, X.shape[1], np.float64)
    return np.choose(rng.integers(3, size=(count, 1)), [rows, rows * 0.99, unrelated])


def draw_job(X, weights, k, init, stopping_rule, rng):
    """Return a job of two starts, in which from 1 to all of at most `k` centers are fixed."""
    k = min(k, len(X) if weights is None else np.count_nonzero(weights))
    k = min(k, 3) if init in ("bradley-fayyad", "lbg") else k
    fixed = sample_fixed_centers(X, rng.integers(1, k + 1), rng)
    return FitJob(k, draw_starts(X, weights, k, init, 2, rng, fixed=fixed), *stopping_rule)


@FEWER_EXAMPLES
@given(draw_problem(200), st.sampled_from(SEEDINGS), STOPPING_RULES, BACKENDS)
def test_each_seeding_and_its_fit_equal_the_reference(problem, init, stopping_rule, backends):
    X, weights, k, rng = problem
    job = draw_job(X, weights, k, init, stopping_rule, rng)
    expected = ReferenceBackend().fit(X, weights, job)
    assert np.array_equal(expected.centers[: job.fixed_count], job.fixed_centers)
    for backend in backends:
        assert_same_fit(backend.fit(X, weights, job), expected)


@given(draw_problem(50_000), st.sampled_from(SEEDINGS[:3]), STOPPING_RULES, BACKENDS)
def test_pruning_and_sparse_rows_change_no_bit(problem, init, stopping_rule, backends):
    X, weights, k, rng = problem
    X = X * (rng.random(X.shape[1]) < rng.choice([0.3, 1]))
    job = draw_job(X, weights, k, init, stopping_rule, rng)
    expected = RustBackend(strategy="brute_force").fit(X, weights, job)
    for backend in backends:
        assert_same_fit(backend.fit(X, weights, job), expected)
    sparse_rows = backend.convert_rows(sparse.csr_array(X))
    assert_same_fit(backend.fit(sparse_rows, weights, job), expected)


@FEWER_EXAMPLES
@given(draw_incomplete_problem(), STOPPING_RULES, st.randoms())
def test_a_fit_to_incomplete_rows_equals_the_reference(problem, stopping_rule, random):
    X, weights, (centers, _) = problem
    k, rng = len(centers) + 1, np.random.default_rng(random.getrandbits(32))
    fixed = sample_fixed_centers(X, rng.integers(1, k), rng)
    job = FitJob(k, [attach_fixed_centers(centers, k, fixed)], *stopping_rule)
    actual = RustBackend().get_kpod_backend().fit(X, weights, job)
    assert_same_fit(actual, ReferenceBackend().get_kpod_backend().fit(X, weights, job))
