"""Finds equal rows: by sorting where all are needed, and by hashing where a few are enough."""

import numpy as np

from pykmeans.arrays.types import (
    DenseRows,
    Indices,
    LocalRows,
    Weights,
    densify_rows,
    get_center_dtype,
)


def find_row_order(rows: DenseRows) -> Indices:
    """The indices that put `rows` in lexicographic order."""
    # Each column costs a sort, and the first few usually leave no tie.
    for width in (1, 8):
        keys = rows[:, :width]
        order = np.argsort(keys[:, 0]) if width == 1 else np.lexsort(keys.T[::-1])
        if width >= rows.shape[1] or len(find_run_starts(keys[order])) == len(rows):
            return order
    return np.lexsort(rows.T[::-1])


def sort_rows(rows: DenseRows, weights: Weights) -> tuple[DenseRows, Weights]:
    """The rows of positive weight in lexicographic order, and their weights."""
    if weights is None and rows.shape[1] == 1:
        return np.sort(rows[:, 0], kind="stable" if rows.itemsize == 1 else None)[:, None], None
    if weights is not None:
        rows, weights = rows[weights > 0], weights[weights > 0]
    order = find_row_order(rows)
    return rows[order], None if weights is None else weights[order]


def find_run_starts(rows: DenseRows) -> Indices:
    """The index of the first row in each run of consecutive equal rows."""
    return np.flatnonzero(np.r_[True, (rows[1:] != rows[:-1]).any(axis=1)])


def list_row_bytes(rows: DenseRows) -> list[bytes]:
    """The bytes of each row in the precision of its centers, which are equal for equal rows."""
    # Adding zero turns -0.0 into +0.0.
    values = np.add(rows, 0, dtype=get_center_dtype(rows))
    return list(values.view((np.void, values.itemsize * rows.shape[1])).ravel().tolist())


def collect_distinct_rows(rows: LocalRows, weights: Weights, limit: int) -> set[bytes]:
    """The bytes of each distinct row of positive weight. The scan stops once it has `limit`."""
    distinct_rows: set[bytes] = set()
    block_size = 1 + 2**16 // rows.shape[1]
    for start in range(0, len(rows), block_size):
        block = densify_rows(rows[start : start + block_size])
        if weights is not None:
            block = block[weights[start : start + block_size] > 0]
        distinct_rows.update(list_row_bytes(block))
        if len(distinct_rows) >= limit:
            break
    return distinct_rows


def count_distinct_rows(rows: LocalRows, weights: Weights, limit: int) -> int:
    """The number of distinct rows of positive weight. It is exact only if it is below `limit`."""
    return len(collect_distinct_rows(rows, weights, limit))
