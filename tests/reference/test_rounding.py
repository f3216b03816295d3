"""The repair of weighted assignments, against hand calculations, enumeration and SciPy."""

import random
from itertools import product

import numpy as np
import pytest
from scipy.optimize import Bounds, LinearConstraint, milp

from pykmeans.reference.moves import compute_prices
from pykmeans.reference.packing import pack_rows
from pykmeans.reference.rounding import STEP_EFFORT, RoundingProblem, repair_labels

# Rows at 0, 1, 2 and 10, and centers at 0 and 10.
DISTANCES = [[0.0, 100.0], [1.0, 81.0], [4.0, 64.0], [100.0, 0.0]]
NEAREST_LABELS = [0, 0, 0, 1]


def is_feasible(labels, amounts, min_loads, max_loads):
    """Whether `labels` give every cluster a load within its limits."""
    loads = np.bincount(labels, amounts, len(min_loads))
    return bool(np.all((min_loads <= loads) & (loads <= max_loads)))


def test_prices_make_the_boundary_row_indifferent():
    assert compute_prices(DISTANCES, NEAREST_LABELS) == [0, 0]
    assert compute_prices(DISTANCES, [0, 0, 1, 1]) == [64 - 4, 0]
    # Rows 0 and 3 both gain by a swap, so no prices exist.
    assert compute_prices(DISTANCES, [1, 0, 0, 0]) == [0, 0]


@pytest.mark.parametrize(("min_loads", "max_loads"), [([-5, 0], [7, 99]), ([0, 3], [10, 10])])
def test_a_light_row_moves_if_that_costs_less_than_the_boundary_row(min_loads, max_loads):
    # Row 1 costs 1 × 80 to move, and row 2 costs 4 × 60.
    problem = RoundingProblem(DISTANCES, [3, 1, 4, 2], min_loads, max_loads)
    assert repair_labels(problem, NEAREST_LABELS, 0.0, STEP_EFFORT) == [0, 1, 0, 1]


def test_a_violation_below_float_precision_is_repaired():
    amounts = [amount << 120 for amount in [3, 1, 4, 2]]
    problem = RoundingProblem(DISTANCES, amounts, [0, 0], [(8 << 120) - 1] * 2)
    assert repair_labels(problem, NEAREST_LABELS, 0.0, STEP_EFFORT) == [0, 1, 0, 1]


@pytest.mark.parametrize("max_loads", [[5, 5], [-1, 20]])
def test_infeasible_limits_give_none(max_loads):
    problem = RoundingProblem(DISTANCES, [2, 2, 4, 2], [0, 0], max_loads)
    assert repair_labels(problem, NEAREST_LABELS, 0.0, STEP_EFFORT) is None


@pytest.mark.parametrize("seed", range(3))
def test_the_cost_is_within_one_percent_of_milp(seed):
    generator = np.random.default_rng(seed)
    rows, amounts = generator.normal(size=(24, 2)), generator.integers(1, 20, 24)
    distances = ((rows[:, None] - rows[:3]) ** 2).sum(axis=2)
    limits = [int(0.32 * amounts.sum())] * 3, [int(0.35 * amounts.sum())] * 3
    costs = amounts[:, None] * distances
    constraints = [
        LinearConstraint(np.kron(np.eye(24), np.ones(3)), 1, 1),
        LinearConstraint(np.kron(amounts, np.eye(3)), *limits),
    ]
    relaxed, optimal = (
        milp(costs.ravel(), constraints=constraints, integrality=is_integer, bounds=Bounds(0, 1))
        for is_integer in (0, 1)
    )
    problem = RoundingProblem(distances.tolist(), amounts.tolist(), *limits)
    labels = repair_labels(problem, relaxed.x.reshape(24, 3).argmax(axis=1).tolist(), 0.0, 1000)
    assert is_feasible(labels, amounts, *limits)
    assert costs[range(24), labels].sum() <= 1.01 * optimal.fun


def test_packing_succeeds_exactly_if_enumeration_does():
    generator = random.Random(0)
    outcomes = set()
    for _ in range(60):
        amounts = generator.choices(range(1, 10), k=5)
        min_loads = [sum(amounts) // 3 - generator.randrange(4) for _ in range(3)]
        max_loads = [low + generator.randrange(6) for low in min_loads]
        arguments = amounts, min_loads, max_loads
        expected = any(is_feasible(labels, *arguments) for labels in product(range(3), repeat=5))
        labels = pack_rows(*arguments)
        assert is_feasible(labels, *arguments) if expected else labels is None
        outcomes.add(expected)
    assert outcomes == {False, True}
