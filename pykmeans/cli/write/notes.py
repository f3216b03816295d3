"""Sentences on the cells that a reader should check: outliers, and drift from the training data."""

from collections.abc import Sequence

import numpy as np

from pykmeans.arrays.types import FloatArray
from pykmeans.cli.read.dataset import Dataset
from pykmeans.formatting import format_count, format_list, format_number
from pykmeans.segments.outliers import CellGroup, find_dominant_cells, find_drifted_cells
from pykmeans.tables.schema import ColumnFormat

MAX_NOTED_COLUMNS = 5


def describe_outliers(dataset: Dataset, scale: str) -> list[str]:
    """Return a note for each column that a few extreme cells dominate."""
    groups = find_dominant_cells(dataset.coded_table, scale)
    remedy = "leave it out" if scale == "log" else "use --scale log for skewed amounts"
    template = "far outside the usual {}, and dominates the column. Check it, or " + remedy
    return describe_cell_groups(dataset, groups, template, "extreme cells")


def describe_drift(
    dataset: Dataset, model_columns: Sequence[ColumnFormat], ranges: FloatArray | None
) -> list[str]:
    """Return notes on the cells of new rows that are unlike a model's training data.

    `ranges` are those of its columns, if it has stored them.
    """
    groups = [] if ranges is None else find_drifted_cells(dataset.values, ranges)
    template = "far outside the model's training range of {}. Check the unit, or fit a new model"
    notes = describe_cell_groups(dataset, groups, template, "cells outside their training range")
    for index, (old, new) in enumerate(zip(model_columns, dataset.columns, strict=True)):
        # A model that has not kept all its categories cannot tell which are new.
        if None not in old.categories and (names := new.categories[len(old.categories) :]):
            is_new = dataset.values[:, index] >= len(old.categories)
            if count := np.count_nonzero(is_new):
                notes.append(
                    f"{dataset.format_position(int(is_new.argmax()), index)}: the model has not "
                    f"seen {format_list([f'"{name}"' for name in names], 5)} "
                    f"({format_count(count, 'row')})."
                )
    return notes


def describe_cell_groups(
    dataset: Dataset, groups: Sequence[CellGroup], template: str, subject: str
) -> list[str]:
    """Return a note for each of the first `groups`, and one that the other columns have `subject`.

    `template` says what the farthest cell is, with a field for the group's range.
    """
    notes = []
    for group in groups[:MAX_NOTED_COLUMNS]:
        position = dataset.format_position(group.row_index, group.column_index)
        value = format_number(dataset.values[group.row_index, group.column_index])
        others = f" (one of {group.cell_count:,} such cells)" if group.cell_count > 1 else ""
        extent = f"{format_number(group.low)} to {format_number(group.high)}"
        notes.append(f"{position}: {value}{others} is {template.format(extent)}.")
    if names := [dataset.column_names[group.column_index] for group in groups[MAX_NOTED_COLUMNS:]]:
        notes.append(f"These columns have {subject} too: {format_list(names)}.")
    return notes
