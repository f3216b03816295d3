"""The gain by which the Minkowski smoothing is selected, and the selection."""

import numpy as np
import pytest

from pykmeans.algorithms.smoothing import compute_information_gain, select_smoothing
from pykmeans.backends.jobs import VariantResult

ROWS = np.array([[0.0], [2], [10], [10]])


def test_gain_matches_a_hand_calculation():
    # The first cluster has weight 4 and variance 0.75. The last has weight 2 and variance 0.
    weights, labels = np.array([1.0, 3, 2, 0]), np.array([0, 0, 2, 1])
    gain = compute_information_gain(ROWS, weights, np.array([7.5]), labels)
    assert gain == pytest.approx(4 * np.log(1.1 / 0.2) + 2 * np.log(1.1 / 0.1))


@pytest.mark.parametrize("min_smoothing", [0.01, 0.1, 1, 10, 100, 1000])
def test_least_smoothing_that_keeps_the_clusters_is_selected(min_smoothing):
    def minimize(smoothing):
        labels = np.array([0, 0, 1, 1] if smoothing >= min_smoothing else [0, 1, 1, 1])
        return VariantResult(np.zeros((2, 2)), labels, smoothing, [], 1, True)

    smoothing, run = select_smoothing(ROWS, None, ROWS.var(axis=0), minimize)
    assert smoothing == run.cost == min_smoothing
