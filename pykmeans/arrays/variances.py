"""Weighted column variances."""

import numpy as np

from pykmeans.arrays.types import DenseRows, FloatArray, Weights

# Fixed, because the order of summation decides the last bits.
BLOCK_ROWS = 4096


def compute_column_variances(rows: DenseRows, weights: Weights) -> FloatArray:
    """The weighted variance of each column, computed without a copy of `rows`."""
    blocks = [slice(start, start + BLOCK_ROWS) for start in range(0, len(rows), BLOCK_ROWS)]
    fractions = np.full(len(rows), 1 / len(rows)) if weights is None else weights / weights.sum()
    # With a row as the origin, the variance of a constant column is exactly zero.
    origin = rows[fractions.argmax()].astype(np.float64)
    mean = origin + sum(
        np.einsum("i,ij->j", fractions[block], rows[block] - origin) for block in blocks
    )
    block_sums = [
        np.einsum("i,ij->j", fractions[block], (rows[block] - mean) ** 2) for block in blocks
    ]
    return np.asarray(np.sum(block_sums, axis=0))
