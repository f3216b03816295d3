"""Inputs for the tests of the lower bounds, small enough to have a known exact optimum."""

import numpy as np
from hypothesis import assume
from hypothesis import strategies as st
from strategies import ROW_GENERATORS, WEIGHT_GENERATORS

from pykmeans.arrays.distinct_rows import find_run_starts, sort_rows
from pykmeans.backends.reference.conversion import merge_equal_rows
from pykmeans.backends.rust.backend import RustBackend
from pykmeans.optimal.deadline import SolverBudget
from pykmeans.optimal.incumbent import Incumbent
from pykmeans.reference.optimal import compute_partition_cost


def compute_exact_cost(X, weights, point_labels):
    """The inertia as a fraction, for sorted rows X and one label for each distinct row."""
    points, point_weights, _ = merge_equal_rows(X, weights)
    return compute_partition_cost(points, point_weights, point_labels.tolist())


@st.composite
def draw_solved_problem(draw):
    """Sorted rows, of which more than k are distinct, their weights, k, and the exact optimum."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, d = draw(st.sampled_from([9, 7, 4])), draw(st.sampled_from([2, 5, 12]))
    generate_rows = draw(st.sampled_from(ROW_GENERATORS))
    X = generate_rows(rng, n, d, draw(st.sampled_from([np.float64, np.float32])))
    weights, k = draw(st.sampled_from(WEIGHT_GENERATORS))(rng, n), draw(st.integers(2, 4))
    assume(weights is None or weights.any())
    X, weights = sort_rows(X, weights)
    assume(len(find_run_starts(X)) > k)
    point_labels, _ = RustBackend().find_optimal_partition(X, weights, k)
    return X, weights, k, compute_exact_cost(X, weights, point_labels)


def create_naive_incumbent(X, weights, k):
    """An incumbent whose centers are the first k distinct rows of the sorted X."""
    incumbent = Incumbent(RustBackend(), X, weights, find_run_starts(X), k)
    incumbent.update_if_better(X[incumbent.run_starts[:k]])
    return incumbent


def create_unlimited_budget():
    return SolverBudget.from_timeout(None)
