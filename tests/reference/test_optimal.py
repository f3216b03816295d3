"""The reference's exact solvers against known answers, and against each other."""

from fractions import Fraction

from hypothesis import given
from hypothesis import strategies as st
from strategies import reduce_examples

from pykmeans.reference.optimal import (
    compute_partition_cost,
    enumerate_partitions,
    solve_1d_partition,
    solve_by_enumeration,
)


def test_partition_counts_are_the_stirling_numbers():
    partitions = [{tuple(labels) for labels in enumerate_partitions(6, k)} for k in range(1, 7)]
    assert list(map(len, partitions)) == [1, 31, 90, 65, 15, 1]


def test_enumeration_groups_the_short_sides_of_a_rectangle():
    rows = [[0, 0], [0, 1], [3, 0], [3, 1]]
    assert solve_by_enumeration(rows, [1] * 4, 2) == [0, 0, 1, 1]
    expected_cost = Fraction(2, 3) + Fraction(1, 2)
    assert compute_partition_cost(rows, [1, 2, 1, 1], [0, 0, 1, 1]) == expected_cost


def test_weights_change_the_1d_partition():
    assert solve_1d_partition([0, 2, 5], [1, 1, 1], 2) == [0, 0, 1]
    assert solve_1d_partition([0, 2, 5], [9, 9, 1], 2) == [0, 1, 1]


@given(st.sets(st.integers(-6, 6), min_size=3, max_size=6), st.integers(1, 3), st.randoms())
@reduce_examples(4)
def test_dynamic_program_equals_enumeration(values, k, rng):
    values, weights = sorted(values), [rng.randint(1, 2) for _ in values]
    expected = solve_by_enumeration([[value] for value in values], weights, k)
    assert solve_1d_partition(values, weights, k) == expected
