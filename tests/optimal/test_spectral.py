import numpy as np
import pytest
from optimal_problems import create_unlimited_budget

from pykmeans.optimal.points import Points
from pykmeans.optimal.spectral import compute_spectral_bound


def test_spectral_bound_is_the_sum_of_squares_orthogonal_to_the_leading_axes():
    X = np.vstack([np.diag([5.0, 3, 2, 1]), -np.diag([5.0, 3, 2, 1])]) + 1e9
    points = Points.from_rows(X, None, np.arange(8))
    bound = points.unscale_bound(compute_spectral_bound(points, 3, create_unlimited_budget()))
    assert bound == pytest.approx(2 * (2**2 + 1**2), rel=1e-9)
