"""The rows that greedy k-means++ selects for given uniform draws."""

import numpy as np
import pytest

from pykmeans.backends.factory import select_backend
from pykmeans.backends.jobs import PlusPlusDraws


@pytest.mark.parametrize(
    ("weights", "uniforms", "expected_indices"),
    [
        # From row 0 the squared distances are 0, 1, 4, 9, with cumulative sums 0, 1, 5, 14.
        (None, [0, 0.05, 0.05], [0, 1]),
        (None, [0, 0.05, 0.3], [0, 2]),
        # Rows 2 and 3 both leave a potential of 2.
        (None, [0, 0.9, 0.3], [0, 3]),
        (None, [0, 0.3, 0.9], [0, 2]),
        # The cumulative sum must exceed the target in the first draw, and may equal it later.
        (None, [0.25, 0.0, 0.0], [1, 0]),
        ([1, 4, 1, 0], [0, 0.5, 0.5], [0, 1]),
        ([0, 0, 1, 0], [0, 0.7, 0.0], [2, 2]),
    ],
)
def test_plusplus_maps_uniforms_to_row_indices(backend, weights, uniforms, expected_indices):
    X, weights = np.arange(4.0)[:, None], weights and np.array(weights, float)
    draws = PlusPlusDraws(np.array(uniforms, float), 2)
    assert select_backend(backend).select_seed_rows(X, weights, draws) == expected_indices
