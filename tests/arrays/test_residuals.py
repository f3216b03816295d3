"""Distances to the assigned centers."""

import numpy as np
import pytest

from pykmeans.arrays.residuals import compute_residual_norms


@pytest.mark.parametrize("unit", [2.0**-700, 1, 2.0**700])
def test_norms_neither_underflow_nor_overflow(unit):
    rows = np.array([[3.0, -4.0], [0.0, 0.0]]) * unit
    norms = compute_residual_norms(rows, np.zeros((1, 2)), np.zeros(2, int))
    assert norms.tolist() == [5 * unit, 0]
