"""The two halves of a breathing cycle, on rows whose results are known in closed form."""

import math

import numpy as np
from numpy.testing import assert_allclose

from pykmeans.algorithms.global_search import (
    GlobalSearch,
    merge_cheapest_pairs,
    split_costliest_clusters,
)
from pykmeans.backends.rust.backend import RustBackend


def create_search(rows, weights, k):
    return GlobalSearch(RustBackend(), rows, weights, k, 1, math.inf, np.random.default_rng(0))


def test_new_center_starts_near_the_center_of_highest_inertia():
    search = create_search(np.array([[0.0], [2], [84], [116]]), None, 2)
    result = search.run_lloyd(np.array([[1.0], [100]]), 2)
    # Both rows of that cluster are at a distance of 16, and the new center covers 1/16 of it.
    expected = ([[1], [100], [99]], [[1], [100], [101]])
    assert split_costliest_clusters(search, result, 1).tolist() in expected


def test_pair_that_adds_the_least_weighted_inertia_merges_at_its_weighted_mean():
    rows = np.array([[0.0], [4], [7], [100]])
    search = create_search(rows, np.array([1.0, 3, 6, 1]), 3)
    # Merging 0 with 4 adds 3/4 × 4² = 12, and 4 with 7 adds 2 × 3² = 18. Unweighted: 8 and 4.5.
    assert_allclose(merge_cheapest_pairs(search, search.run_lloyd(rows, 4)), [[3], [7], [100]])
