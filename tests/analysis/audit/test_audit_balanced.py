"""`verify` finds labels that break a size limit, or that a cycle of moves makes cheaper."""

import numpy as np
import pytest

from pykmeans import BalancedKMeans, verify


def create_model(X, centers, labels, **options):
    """Return a model with these fixed `centers`, these `labels` and their correct inertia."""
    model = BalancedKMeans(len(centers), fixed_centers=centers, **options).fit(X)
    model.labels_ = np.array(labels)
    model.inertia_ = float(np.square(np.subtract(X, np.take(centers, labels, axis=0))).sum())
    return model


def test_cycle_of_three_moves_is_found_where_no_swap_helps():
    # With centers on the axes, each row prefers its own, then the next, then the previous.
    X, centers = [[3, 2, 0], [0, 3, 2], [2, 0, 3]], np.eye(3)
    assert verify(X, create_model(X, centers, [0, 1, 2])).ok
    assert verify(X, create_model(X, centers, [1, 2, 0])).wrong_labels == [0, 1, 2]


def test_single_move_into_a_cluster_with_capacity_is_found():
    X, centers = [[0], [1], [9], [10]], [[0], [10]]
    assert verify(X, create_model(X, centers, [0, 1, 1, 1], size_max=3)).wrong_labels == [1]
    assert verify(X, create_model(X, centers, [0, 1, 1, 1], size_max=[1, 3])).ok


def test_swap_that_saves_less_than_rounding_is_found():
    X, centers = [[0.5], [np.nextafter(0.5, 1)]], [[-1000], [1000]]
    assert verify(X, create_model(X, centers, [0, 1])).wrong_labels == []
    assert verify(X, create_model(X, centers, [1, 0])).wrong_labels == [0, 1]


@pytest.mark.parametrize("weights", [None, [1, 2, 1, 2]])
def test_broken_limits_are_reported(weights):
    X = [[0], [1], [2], [10]]
    model = BalancedKMeans(2, init=[[0], [10]]).fit(X, sample_weight=weights)
    model.labels_ = np.array([0, 0, 0, 1])
    report = verify(X, model, weights)
    assert report.broken_limits == [0, 1]
    assert "2 clusters break a size limit" in str(report)


def test_costlier_swap_is_found_under_the_cosine():
    X = [[1, 0], [4, 1], [1, 4], [0, 1]]
    model = BalancedKMeans(2, metric="cosine", init=[[1, 0], [0, 1]]).fit(X)
    model.labels_ = np.array([0, 1, 0, 1])
    assert verify(X, model).wrong_labels == [1, 2]
