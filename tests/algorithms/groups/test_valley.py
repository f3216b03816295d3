"""Rows that a third cluster takes from between two others are no valley of density."""

import numpy as np
import pytest
from sklearn.metrics import pairwise_distances_argmin

from pykmeans.algorithms.groups.valley import compute_coverage, has_valley


def test_coverage_is_the_fraction_of_points_nearest_to_an_own_center():
    points = np.array([[0.0], [2], [6], [9], [20]])
    assert compute_coverage(points, points[:2], points[3:]) == 2 / 5


@pytest.mark.parametrize("step", [1, -1], ids=["ascending", "descending"])
def test_uniform_density_has_no_valley_beside_a_third_cluster_in_any_row_order(step):
    rows = np.random.default_rng(0).uniform([-2, -1], [2, 1], (8000, 2))
    rows = rows[rows[:, 1].argsort()[::step]]
    labels = pairwise_distances_argmin(rows, [[-1, 0], [1, 0], [0, 1]])
    left, right, third = (rows[labels == label] for label in range(3))
    assert not has_valley(left, right, third.mean(axis=0, keepdims=True))
    assert has_valley(left, right, np.empty((0, 2)))
