"""The Euclidean norms of dense or sparse rows, in NumPy."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from pykmeans.arrays.types import FloatArray


def compute_norms(points: Any) -> FloatArray:
    """The Euclidean norm of each of the dense or sparse `points`."""
    squares = (points * points).sum(axis=1) if issparse(points) else np.vecdot(points, points)
    norms: FloatArray = np.sqrt(squares)
    return norms


def normalize_rows(rows: Any) -> Any:
    """A float64 copy of the dense or sparse `rows`, scaled to unit length. Zero rows stay zero."""
    unit_rows = rows.astype(np.float64)
    is_sparse = issparse(rows)
    values = unit_rows.data if is_sparse else unit_rows

    def divide_rows(divisors: FloatArray) -> None:
        divisors = np.where(divisors > 0, divisors, 1)
        expanded = divisors.repeat(np.diff(unit_rows.indptr)) if is_sparse else divisors[:, None]
        np.divide(values, expanded, out=values)

    # Dividing by the largest magnitude first keeps the squares in range.
    magnitudes = abs(unit_rows).max(axis=1)
    divide_rows(magnitudes.toarray() if is_sparse else magnitudes)
    divide_rows(compute_norms(unit_rows))
    return unit_rows
