"""Reads the table of --fixed."""

from pathlib import Path

import numpy as np

from pykmeans.cli.read.columns import find_columns
from pykmeans.cli.read.dataset import Dataset, DatasetOptions, read_model_dataset
from pykmeans.cli.read.sources import read_table
from pykmeans.cli.read.table import ReadOptions


def read_fixed_dataset(path: Path, source: Dataset, encoding: str | None) -> Dataset:
    """Return the table in `path`, in the columns of `source`. Raises `ValueError` if invalid.

    If either table has no header, this one has just those columns, in order.
    """
    names = source.column_names
    table = read_table(path, ReadOptions(encoding=encoding or "utf-8", model_column_names=names))
    if not (table.header and source.table.header) and table.column_count == len(names):
        indices = list(range(len(names)))
    else:
        indices = find_columns(table, names, "--fixed")
    options = DatasetOptions([], [], "keep", source.options.decimal_mark)
    dataset = read_model_dataset(table, source.columns, indices, options, None)
    for row, column in np.argwhere(np.isnan(dataset.values))[:1].tolist():
        raise ValueError(f"{dataset.format_position(row, column)}: the value is missing.")
    if len(dataset.values) < table.row_count - len(table.excluded_rows):
        is_empty = ~dataset.is_kept
        is_empty[list(table.excluded_rows)] = False
        position = table.format_position(int(is_empty.argmax()), indices[0])
        raise ValueError(f"{position}: the value is missing.")
    return dataset
