"""`find_head_tail_breaks` equals its reference in every bit."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from strategies import draw_problem

from pykmeans import find_head_tail_breaks
from pykmeans.backends.reference.conversion import (
    convert_to_exact_points,
    convert_to_exact_weights,
    get_precision,
)
from pykmeans.reference.head_tail import compute_head_tail_edges


@pytest.mark.parity
@given(data=st.data(), max_head_fraction=st.sampled_from([1.0, 0.5, 0.4]))
def test_head_tail_breaks_equal_the_reference(data, max_head_fraction):
    X, weights, _, _ = data.draw(draw_problem(500))
    column = np.ascontiguousarray(X[:, :1])
    expected = compute_head_tail_edges(
        [value for [value] in convert_to_exact_points(column)],
        convert_to_exact_weights(column, weights),
        max_head_fraction,
        get_precision(column),
    )
    edges = find_head_tail_breaks(
        column, max_head_fraction=max_head_fraction, sample_weight=weights
    )
    assert edges.tolist() == expected
