"""The exact solvers in Rust give the same bits as the reference, and as each other."""

import warnings

import numpy as np
import pytest
from assertions import serialize_array
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning
from strategies import ROW_GENERATORS, WEIGHT_GENERATORS, reduce_examples

from pykmeans import OptimalKMeans
from pykmeans.arrays.distinct_rows import sort_rows
from pykmeans.backends.reference.backend import ReferenceBackend
from pykmeans.backends.rust.backend import RustBackend


@st.composite
def draw_sized_problem(draw, row_counts, column_counts, cluster_counts):
    """Rows, weights and k, with each size drawn from its list, and k at most the row count."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, d = draw(st.sampled_from(row_counts)), draw(st.sampled_from(column_counts))
    generate_rows = draw(st.sampled_from(ROW_GENERATORS))
    X = generate_rows(rng, n, d, draw(st.sampled_from([np.float64, np.float32])))
    weights = draw(st.sampled_from(WEIGHT_GENERATORS))(rng, n)
    if weights is not None and not weights.any():
        weights[0] = 1
    return X, weights, min(n, draw(st.sampled_from(cluster_counts)))


def fit_and_serialize(X, weights, k, time_limit=None, **options):
    """Fit `OptimalKMeans`, and return its outputs. Discards the example if the fit times out."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = OptimalKMeans(k, time_limit=time_limit, **options).fit(X, sample_weight=weights)
    assume(
        time_limit is None
        or (model.method_, model.gap_) == ("branch-and-bound", 0)
        or model.method_ == "trivial"
    )
    return (
        serialize_array(model.cluster_centers_),
        model.labels_.tolist(),
        model.inertia_,
        model.lower_bound_,
    )


@pytest.mark.parity
@given(
    draw_sized_problem(
        row_counts=[7, 6, 5, 3, 1], column_counts=[2, 1, 3, 9], cluster_counts=[3, 2, 4, 5, 1]
    )
)
def test_rust_fit_equals_reference_enumeration(problem):
    expected = fit_and_serialize(*problem, backend="reference", method="branch-and-bound")
    assert fit_and_serialize(*problem) == expected
    assert fit_and_serialize(*problem, method="branch-and-bound") == expected


@pytest.mark.parity
@given(
    draw_sized_problem(
        row_counts=[33, 65, 32, 31, 12], column_counts=[1], cluster_counts=[3, 2, 5, 11]
    )
)
@reduce_examples(2)
def test_rust_1d_partition_equals_the_quadratic_dynamic_program(problem):
    X, weights, k = problem
    column, weights = sort_rows(X, weights)
    expected = ReferenceBackend().solve_1d_partition(column, weights, k)
    for backend in RustBackend(), RustBackend(3, small_blocks=True):
        assert backend.solve_1d_partition(column, weights, k) == expected


@pytest.mark.parity
@given(draw_sized_problem(row_counts=[22, 16], column_counts=[1], cluster_counts=[3, 2, 4]))
@reduce_examples(2.5)
def test_branch_and_bound_equals_the_dynamic_program_above_the_enumeration_limit(problem):
    X, weights, k = problem
    # Branch and bound cannot prune if values or weights differ by hundreds of powers of two.
    X = np.where((abs(X) > 1e-30) & (abs(X) < 1e30), X, 0).astype(X.dtype)
    weights = None if weights is None else np.where(weights > 0, weights.clip(1e-9, 1e9), 0)
    # Its worst case is still exponential, so a rare input would take hours without a time limit.
    result = fit_and_serialize(X, weights, k, time_limit=5, method="branch-and-bound")
    assert result == fit_and_serialize(X, weights, k)
