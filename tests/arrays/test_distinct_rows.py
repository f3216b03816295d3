"""Ordering rows to find the equal ones."""

import numpy as np
import pytest

from pykmeans.arrays.distinct_rows import find_row_order


@pytest.mark.parametrize("tied_column_count", [0, 1, 7, 8, 11])
def test_row_order_is_lexicographic_when_leading_columns_tie(tied_column_count):
    rows = np.random.default_rng(0).normal(size=(50, 12))
    rows[:, :tied_column_count] = np.sign(rows[:, :1])
    assert rows[find_row_order(rows)].tolist() == sorted(rows.tolist())
