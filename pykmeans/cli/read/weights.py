"""Reads the column of row weights that --weight names."""

import numpy as np
from numpy.typing import NDArray

from pykmeans.cli.read.columns import parse_column_arguments
from pykmeans.cli.read.data_cells import describe_cell
from pykmeans.cli.read.missing import select_kept_rows
from pykmeans.cli.read.numeric_columns import NumberReader
from pykmeans.cli.read.table import Table
from pykmeans.formatting import format_count
from pykmeans.tables.schema import ColumnFormat


def find_weight_column(table: Table, argument: str | None) -> list[int]:
    """Return the index of the column that the `argument` of --weight names, as a list of 0 or 1."""
    if argument is None:
        return []
    indices = parse_column_arguments(table, [argument], "--weight")
    if len(indices) != 1:
        raise ValueError(f'--weight needs one column, not "{argument}".')
    return indices


def read_weights(
    table: Table,
    column_index: int,
    is_kept: NDArray[np.bool_],
    decimal_mark: str | None,
    drops_missing: bool,
) -> tuple[NDArray[np.float64], ColumnFormat]:
    """Return the weights of the rows `is_kept`, and their format. Raises `ValueError` if invalid.

    With `drops_missing`, `is_kept` is cleared for the rows without a weight.
    """
    reader = NumberReader(table, [column_index], decimal_mark)
    reader.validate_column(column_index, "--weight needs a column of numbers.")
    weights = reader.read_column(column_index)
    if (is_negative := (weights < 0) & is_kept).any():
        cell = describe_cell(table, int(is_negative.argmax()), column_index)
        raise ValueError(f"{cell} is negative, but a weight must be 0 or more.")
    if (is_missing := np.isnan(weights) & is_kept).any():
        if not drops_missing:
            position = table.format_position(int(is_missing.argmax()), column_index)
            raise ValueError(
                f"{position}: the weight is missing. Drop such rows with --missing drop."
            )
        is_kept &= ~is_missing
        table.notes.append(f"Dropped {format_count(is_missing.sum(), 'row')} without a weight.")
    weights = select_kept_rows(weights, is_kept)
    name = table.column_names[column_index]
    if not weights.any():
        raise ValueError(f'column "{name}" has no weight above 0.')
    return weights, ColumnFormat(name, decimal_mark=reader.stats[column_index].shown_mark)
