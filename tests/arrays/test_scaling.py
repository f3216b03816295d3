"""The column means and standard deviations that scaling uses."""

import numpy as np
import pytest

from pykmeans.arrays.scaling import BLOCK_ROWS, compute_moments


def test_moments_merge_across_blocks():
    n = 2 * BLOCK_ROWS + 5
    values = np.arange(n, dtype=float)
    means, deviations = compute_moments(
        np.column_stack([values, values + 1e12, values * 1e300, [0.1] * n])
    )
    # The moments of the discrete uniform distribution on 0, ..., n - 1.
    mean, deviation = (n - 1) / 2, ((n * n - 1) / 12) ** 0.5
    assert means.tolist() == pytest.approx([mean, mean + 1e12, mean * 1e300, 0.1], rel=1e-14)
    assert deviations[:3].tolist() == pytest.approx(
        [deviation, deviation, deviation * 1e300], rel=1e-14
    )
    assert (means[3], deviations[3]) == (0.1, 0)
