"""Seeding and bisection: each Rust configuration equals the oracle in every bit."""

import math
from fractions import Fraction

import numpy as np
import pytest
from assertions import serialize_array
from hypothesis import given
from hypothesis import strategies as st
from oracles import EACH_ORACLE, assert_fits_equal_oracle, sample_plusplus_draws
from rust_backends import iterate_backends
from strategies import draw_problem, reduce_examples

from pykmeans.algorithms.draws import MULTI_RUN_SEEDINGS, SINGLE_RUN_SEEDINGS
from pykmeans.backends.jobs import BisectionJob, FitJob, KeyedSeeding, PlusPlusDraws
from pykmeans.backends.reference.backend import ReferenceBackend
from pykmeans.backends.reference.conversion import convert_to_exact_points, convert_to_exact_weights
from pykmeans.backends.rust.backend import RustBackend
from pykmeans.reference import compute_squared_distance
from pykmeans.reference.seeding import compute_row_potentials, draw_index_by_weight


@pytest.mark.parity
@EACH_ORACLE
@reduce_examples(2)
@given(
    data=st.data(),
    by_size=st.booleans(),
    init=st.sampled_from(SINGLE_RUN_SEEDINGS + MULTI_RUN_SEEDINGS),
)
def test_the_bisection_tree_equals_the_oracle(oracle, max_work, data, by_size, init):
    relative_cost = 100 if init == "bradley-fayyad" else 20
    X, weights, k, rng = data.draw(draw_problem(max_work // relative_cost + 100))
    start_count, key = int(rng.integers(1, 3)), int(rng.integers(2**63))
    job = BisectionJob(k, by_size, init, start_count, None, 0.1, key)

    def build_serialized_tree(backend):
        tree = backend.bisect_clusters(X, weights, job)
        leaves = serialize_array(tree.leaves)
        assert serialize_array(backend.predict_by_tree(X, tree.centers, tree.parents)) == leaves
        return tree._replace(centers=serialize_array(tree.centers), leaves=leaves)

    expected = build_serialized_tree(oracle)
    for backend in (RustBackend(), RustBackend(3, small_blocks=True)):
        assert build_serialized_tree(backend) == expected


@pytest.mark.parity
@EACH_ORACLE
@given(data=st.data())
def test_plusplus_selects_the_same_rows_as_the_oracle(oracle, max_work, data):
    X, weights, k, rng = data.draw(draw_problem(max_work))
    draws = sample_plusplus_draws(k, rng)
    expected = oracle.select_seed_rows(X, weights, draws)
    for description, backend in iterate_backends():
        assert backend.select_seed_rows(X, weights, draws) == expected, description


@pytest.mark.parity
@EACH_ORACLE
@given(data=st.data())
def test_restarts_from_plusplus_equal_the_oracle(oracle, max_work, data):
    X, weights, k, rng = data.draw(draw_problem(max_work // 8))
    starts = [sample_plusplus_draws(k, rng) for _ in range(2)]
    assert_fits_equal_oracle(oracle, X, weights, FitJob(k, starts, 3))


@pytest.mark.parity
@given(draw_problem(500))
def test_draws_within_an_ulp_of_a_row_boundary_select_the_same_rows_as_the_reference(problem):
    X, weights, _, rng = problem
    exact_weights, rows = convert_to_exact_weights(X, weights), convert_to_exact_points(X)
    first_seed = rows[draw_index_by_weight(exact_weights, 0.5)]
    potentials = compute_row_potentials(
        exact_weights, [compute_squared_distance(row, first_seed) for row in rows]
    )
    # The first seed is drawn in proportion to the weights, and the second to the potentials.
    for previous_draws, masses in (([], exact_weights), ([0.5], potentials)):
        boundary = float(sum(masses[: rng.integers(len(X))]) / Fraction(sum(masses) or 1))
        for uniform in (math.nextafter(boundary, 0), boundary, math.nextafter(boundary, 1)):
            draws = PlusPlusDraws(np.array([*previous_draws, min(uniform, 1 - 2**-53)]), 1)
            expected = ReferenceBackend().select_seed_rows(X, weights, draws)
            assert RustBackend().select_seed_rows(X, weights, draws) == expected


@pytest.mark.parity
@EACH_ORACLE
@given(
    data=st.data(),
    init=st.sampled_from(["k-means||", "maximin", "uniform", "random-partition", "bradley-fayyad"]),
    key=st.integers(0, 2**64 - 1),
)
def test_keyed_seedings_equal_the_oracle(oracle, max_work, data, init, key):
    relative_cost = 100 if init == "bradley-fayyad" else 8
    X, weights, k, _ = data.draw(draw_problem(max_work // relative_cost))
    assert_fits_equal_oracle(oracle, X, weights, FitJob(k, [KeyedSeeding(init, key, 2)], 1))


@pytest.mark.parity
@EACH_ORACLE
@reduce_examples(4)
@given(data=st.data())
def test_lbg_seeding_equals_the_oracle(oracle, max_work, data):
    X, weights, k, _ = data.draw(draw_problem(max_work // 50 + 200))
    job = FitJob(min(k, 12), [KeyedSeeding("lbg", 0, 2)], 1)
    assert_fits_equal_oracle(oracle, X, weights, job)
