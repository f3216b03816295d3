"""The input sizes that the exact solvers accept."""

import numpy as np

from pykmeans.arrays.types import DenseRows

# A point is a distinct row.
MAX_BRANCH_AND_BOUND_POINTS = 512
# The table of the dynamic program has about k² cells for any row count, and at most k × n.
MAX_CLASSES = 2048
MAX_TABLE_CELLS = 20_000_000


def is_1d_partition_feasible(column: DenseRows, k: int) -> bool:
    """Whether the dynamic program for k classes of the sorted `column` is small enough."""
    return k <= MAX_CLASSES or k * (int(np.sum(column[1:] != column[:-1])) - k) <= MAX_TABLE_CELLS
