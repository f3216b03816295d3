"""The measure by which centers count as merged."""

import numpy as np
import pytest

from pykmeans.algorithms.fuzziness import compute_separation
from pykmeans.backends.factory import select_backend


def test_separation_is_that_of_the_most_contracted_pair():
    # The weighted means are 1, 9 and 30, so the ratios are 2/8, 26/29 and 24/21.
    rows, weights = np.array([[0.0], [4], [9], [30]]), np.array([3.0, 1, 1, 1])
    centers, labels = np.array([[4.0], [6], [30]]), np.array([0, 0, 1, 2], np.int32)
    separation = compute_separation(select_backend("rust"), rows, weights, centers, labels)
    assert separation == pytest.approx(0.25)
