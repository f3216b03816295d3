"""The gap statistic of a grid, whose expected value is known in closed form."""

import numpy as np
import pytest

from pykmeans import choose_k


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("offset", [0, 1e7])
def test_gap_of_a_grid_is_its_log_variance_ratio_at_any_offset(offset, dtype):
    X = (np.mgrid[:41, :21].reshape(2, -1).T + offset).astype(dtype)
    # m consecutive integers have the variance (m² − 1) / 12, and their range has (m − 1)² / 12.
    expected = np.log((40**2 + 20**2) / (41**2 - 1 + 21**2 - 1))
    assert choose_k(X, [1], random_state=0).table["gap"][0] == pytest.approx(expected, abs=0.04)
