"""The Rust backend's dynamic program and branch and bound, at sizes beyond the reference."""

import math

import numpy as np
import pytest

from pykmeans import OptimalKMeans
from pykmeans.backends.rust.backend import RustBackend


def compute_optimal_1d_cost(values, k):
    """The minimum inertia of the sorted `values`, by the quadratic dynamic program in float64."""
    prefix_sums = [np.r_[0, np.cumsum(values**power)] for power in range(3)]
    counts, sums, square_sums = (prefix - prefix[:, None] for prefix in prefix_sums)
    class_costs = np.where(counts > 0, square_sums - sums**2 / counts.clip(1), math.inf)
    min_costs = class_costs[0]
    for _ in range(k - 1):
        min_costs = (min_costs[:, None] + class_costs).min(axis=0)
    return min_costs[-1]


@pytest.mark.parametrize("k", [2, 7, 40])
@pytest.mark.parametrize("distribution", ["random", "normal", "lognormal", "standard_cauchy"])
def test_coarse_to_fine_pruning_keeps_the_optimum(distribution, k):
    values = np.sort(getattr(np.random.default_rng(k), distribution)(size=900))
    expected = compute_optimal_1d_cost(values, k)
    assert OptimalKMeans(k).fit(values[:, None]).inertia_ == pytest.approx(expected, rel=1e-8)


def test_dynamic_program_evaluates_fewer_classes_than_there_are_values():
    backend, column = RustBackend(), np.sort(np.random.default_rng(0).normal(size=(200_000, 1)), 0)
    backend.solve_1d_partition(column, None, 8)
    assert backend.get_counters()["float64"] < len(column) / 4


@pytest.mark.parametrize(("n", "k"), [(1003, 10), (100_001, 7), (40, 39)])
def test_tied_1d_partitions_put_the_larger_classes_first(n, k):
    ends = RustBackend().solve_1d_partition(np.arange(n)[:, None], None, k)
    assert np.diff(ends, prepend=0).tolist() == [n // k + (j < n % k) for j in range(k)]


def test_branch_and_bound_returns_a_valid_bound_at_its_work_limit():
    X = np.random.default_rng(0).normal(size=(22, 3))
    optimum = OptimalKMeans(3, method="branch-and-bound").fit(X).inertia_
    results = [
        RustBackend().find_optimal_partition(X, None, 3, max_work) for max_work in (0, 1000, 10_000)
    ]
    labels, bounds = zip(*results, strict=True)
    assert labels == (None, None, None)
    assert 0 == bounds[0] < bounds[1] < bounds[2] < optimum
