"""Properties of every Lloyd fit, checked on the Rust backend without an oracle."""

from itertools import pairwise

import numpy as np
from assertions import assert_same_fit, serialize_array
from hypothesis import assume, given
from strategies import draw_problem

from pykmeans.arrays.types import get_center_dtype
from pykmeans.backends.jobs import FitJob
from pykmeans.backends.rust.backend import RustBackend

BACKEND = RustBackend()


def create_one_step_job(X, k, rng):
    """Return a job of one step from up to `k` distinct rows of `X`, so no cluster is empty."""
    rows = rng.permutation(np.unique(X, axis=0))[:k]
    return FitJob(len(rows), [rows.astype(get_center_dtype(X))], max_iter=1)


@given(draw_problem(100_000))
def test_fitted_labels_and_inertia_equal_those_recomputed_from_the_centers(problem):
    X, weights, k, rng = problem
    result = BACKEND.fit(X, weights, create_one_step_job(X, k, rng)._replace(max_iter=3))
    assert result.labels.tolist() == BACKEND.predict(X, result.centers).tolist()
    assert result.inertia == BACKEND.compute_inertia(X, weights, result.centers)


@given(draw_problem(100_000))
def test_the_inertia_never_increases_and_the_fit_ends_at_a_fixed_point(problem):
    X, weights, k, rng = problem
    inertias = []

    def record_inertia(step, inertia, stop_reason):
        inertias.append(inertia)

    result = BACKEND.fit(X, weights, FitJob(k, [X[rng.choice(len(X), k)]], observer=record_inertia))
    assert all(later <= earlier for earlier, later in pairwise([*inertias, result.inertia]))
    assert_same_fit(BACKEND.fit(X, weights, FitJob(k, [result.centers])), result._replace(n_iter=1))


@given(draw_problem(100_000))
def test_a_step_is_independent_of_the_row_order(problem):
    X, _, k, rng = problem
    job, permutation = create_one_step_job(X, k, rng), rng.permutation(len(X))
    result = BACKEND.fit(X, None, job)
    expected = result._replace(labels=result.labels[permutation])
    assert_same_fit(BACKEND.fit(X[permutation], None, job), expected)


@given(draw_problem(100_000))
def test_an_integer_weight_equals_repeating_the_row(problem):
    X, _, k, rng = problem
    job, counts = create_one_step_job(X, k, rng), rng.integers(1, 4, len(X))
    result = BACKEND.fit(X, counts.astype(float), job)
    expected = result._replace(labels=np.repeat(result.labels, counts))
    assert_same_fit(BACKEND.fit(np.repeat(X, counts, axis=0), None, job), expected)


@given(draw_problem(100_000))
def test_appending_zero_columns_does_not_change_the_fit(problem):
    X, weights, k, rng = problem
    assume(X.shape[1] < 20)
    initial_centers, padding = X[rng.choice(len(X), k)], ((0, 0), (0, 9))
    expected = BACKEND.fit(X, weights, FitJob(k, [initial_centers]))
    actual = BACKEND.fit(np.pad(X, padding), weights, FitJob(k, [np.pad(initial_centers, padding)]))
    assert serialize_array(actual.labels) == serialize_array(expected.labels)
    assert actual[2:] == expected[2:]
