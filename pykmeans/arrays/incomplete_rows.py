"""Dense rows in which NaN marks a missing cell. Any other cell is observed."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from pykmeans.arrays import scratch
from pykmeans.arrays.checks import format_position
from pykmeans.arrays.convert import convert_to_numbers
from pykmeans.arrays.masks import may_contain_mask, split_mask
from pykmeans.arrays.types import Centers, DenseRows, Indices, Labels, Weights


def convert_mask_to_nan(X: Any) -> Any:
    """An array with NaN in the masked cells of `X`, or `X` itself if it cannot have a mask."""
    if not (np.ma.isMaskedArray(X) or (isinstance(X, list | tuple) and may_contain_mask(X))):
        return X
    values, mask = split_mask(convert_to_numbers(X, "X"))
    return values if mask is None else np.where(mask, np.nan, values)


def require_observed_rows(rows: DenseRows, column_names: Sequence[Hashable] | None) -> None:
    """Raise ValueError at an infinite cell, or at a row whose cells are all NaN."""
    for block in scratch.iterate_blocks(rows.shape):
        if (is_infinite := np.isinf(rows[block])).any():
            row, column = np.argwhere(is_infinite)[0]
            position = format_position((block.start + row, column), column_names)
            raise ValueError(
                f"X contains infinity at {position}. Only NaN marks a missing cell: drop such "
                "rows or replace the values."
            )
        if (is_empty := np.isnan(rows[block]).all(axis=1)).any():
            raise ValueError(
                f"X has no observed cell in {format_position([block.start + is_empty.argmax()])}, "
                "so it has no nearest center. Drop the rows whose cells are all missing."
            )


def require_observed_columns(
    rows: DenseRows, weights: Weights, column_names: Sequence[Hashable] | None
) -> None:
    """Raise ValueError at a column that is NaN in every row of positive weight."""
    is_empty = np.ones(rows.shape[1], bool)
    for block in scratch.iterate_blocks(rows.shape):
        weighted_rows = rows[block] if weights is None else rows[block][weights[block] > 0]
        is_empty &= np.isnan(weighted_rows).all(axis=0)
        if not is_empty.any():
            return
    index = int(is_empty.argmax())
    column = f"{index} (counting from 0)" if column_names is None else repr(column_names[index])
    scope = "" if weights is None else " among the rows of positive sample_weight"
    raise ValueError(f"X has no observed cell in column {column}{scope}. Drop that column.")


def impute_rows(rows: DenseRows, centers: Centers, labels: Labels | Indices) -> DenseRows:
    """A copy of `rows` with each NaN replaced from `centers[labels]`. It may be a scratch file."""
    imputed_rows = scratch.allocate_array(rows.shape, np.result_type(rows, centers))
    for block in scratch.iterate_blocks(rows.shape):
        block_rows, block_centers = rows[block], centers[labels[block]]
        imputed_rows[block] = np.where(np.isnan(block_rows), block_centers, block_rows)
    return imputed_rows
