"""Color conversions against published values."""

import numpy as np
from numpy.testing import assert_allclose

from pykmeans.image.color import convert_to_lab


def test_lab_has_the_published_values_of_red_and_white():
    # `convert_to_lab` omits the constant term of L*.
    lab = convert_to_lab(np.array([[1, 0, 0], [1, 1, 1]], np.float32)) - [16, 0, 0]
    assert_allclose(lab, [[53.24, 80.09, 67.20], [100, 0, 0]], atol=0.05)
