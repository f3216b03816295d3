"""Builds a dataset: the array of numbers that is clustered, from a table's columns and rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pykmeans.arrays import scratch
from pykmeans.cli.read import column_roles, missing
from pykmeans.cli.read.categories import append_new_categories, iter_code_frames
from pykmeans.cli.read.columns import parse_column_arguments
from pykmeans.cli.read.data_cells import stack_frames
from pykmeans.cli.read.numeric_columns import NumberReader
from pykmeans.cli.read.table import Table
from pykmeans.cli.read.weights import find_weight_column, read_weights
from pykmeans.formatting import format_list
from pykmeans.tables.schema import CodedTable, ColumnFormat

INVALID_CELL_REMEDY = (
    "Correct the cell, leave the column out with --ignore, or name it in --categories."
)


class DatasetOptions(NamedTuple):
    """The values of --columns, --ignore, --missing, --decimal and --weight."""

    columns: Sequence[str]
    ignore: Sequence[str]
    missing: str | None
    decimal_mark: str | None
    weight: str | None = None


@dataclass
class Dataset:
    """The rows and columns of `table` that are clustered."""

    table: Table
    options: DatasetOptions
    values: NDArray[Any]
    """One row for each row of `table` that is kept. It has NaN only with --missing keep."""
    columns: list[ColumnFormat]
    column_indices: list[int]
    """The index in `table` of each of `columns`."""
    is_kept: NDArray[np.bool_]
    """One entry for each row of `table`."""
    weights: NDArray[np.float64] | None = None
    """One entry for each row of `values`."""
    weight_column: ColumnFormat | None = None
    exclusion_reasons: dict[str, str] = field(default_factory=dict)
    """By name, for each column of `table` that is not in `values`."""
    includable_names: list[str] = field(default_factory=list)
    """The columns that were left out by default, and that can be categories or booleans."""

    @property
    def column_names(self) -> list[str]:
        """The name of each column of `values`."""
        return [column.name for column in self.columns]

    @property
    def coded_table(self) -> CodedTable:
        """`values` with the formats of their columns."""
        return CodedTable(self.values, self.columns)

    @cached_property
    def fill_values(self) -> NDArray[Any]:
        """Each column's median or most frequent code, unless a model has supplied its own."""
        return missing.compute_fill_values(self.values, self.columns)

    def get_table_rows(self, indices: ArrayLike) -> NDArray[np.intp]:
        """Return the row index in `table` of each of `indices`, which are rows of `values`."""
        dropped_rows, rows = np.flatnonzero(~self.is_kept), np.asarray(indices, np.intp)
        preceding_kept_counts = dropped_rows - np.arange(len(dropped_rows))
        return rows + np.searchsorted(preceding_kept_counts, rows, side="right")

    def format_position(self, row_index: int, column_index: int) -> str:
        """Return the position in the input file of a cell of `values`."""
        [table_row] = self.get_table_rows([row_index])
        return self.table.format_position(table_row, self.column_indices[column_index])

    def format_line(self, row_index: int) -> str:
        """Return the position in the input file of a row of `values`, as in "line 41"."""
        [table_row] = self.get_table_rows([row_index])
        return f"{self.table.line_unit} {self.table.line_numbers[table_row]}"


def select_dataset(
    table: Table,
    options: DatasetOptions,
    *,
    is_categorical: bool = False,
    is_single_column: bool = False,
    category_names: Sequence[str] = (),
) -> Dataset:
    """Return a `Dataset` of the requested columns, by default all that hold measurements.

    `is_categorical` reads every column as categories. `is_single_column` requires one numeric
    column. `category_names` is the value of --categories.
    """
    requested = parse_column_arguments(table, options.columns, "--columns")
    ignored = parse_column_arguments(table, options.ignore, "--ignore")
    category_indices = parse_column_arguments(table, category_names, "--categories")
    weight_indices = find_weight_column(table, options.weight)
    named = dict.fromkeys([*requested, *category_indices])
    candidates = named if requested else range(table.column_count)
    reasons = {i: "not asked for" for i in range(table.column_count) if i not in candidates}
    reasons |= {index: "the weight" for index in weight_indices if index not in named}
    reasons |= dict.fromkeys(ignored, "ignored")
    indices = [index for index in candidates if index not in reasons]

    reader = create_reader(table, indices, options)
    includable_names = []
    if is_automatic := not requested and not table.is_array:
        for index in (index for index in indices if index not in named):
            if reason := column_roles.find_exclusion_reason(reader, index, is_categorical):
                reasons[index] = reason
                if not is_categorical and column_roles.holds_categories(reader, index):
                    includable_names.append(table.column_names[index])
        indices = [index for index in indices if index not in reasons]
    reasons_by_name = {table.column_names[index]: reasons[index] for index in sorted(reasons)}
    require_column_count(table, indices, reasons_by_name, is_single_column)

    def choose_format(index: int) -> ColumnFormat:
        if is_categorical or index in category_indices:
            return column_roles.build_category_format(reader, index)
        if table.is_array:
            return ColumnFormat(table.column_names[index])
        column = column_roles.build_column_format(reader, index)
        if is_single_column and column.kind != "number":
            raise ValueError(f'column "{column.name}" does not hold numbers.')
        if column.kind == "number" and is_single_column:
            reader.validate_column(index)
        elif column.kind == "number":
            reader.validate_column(index, INVALID_CELL_REMEDY)
        return column

    dataset = build_dataset(reader, {index: choose_format(index) for index in indices}, options)
    dataset.exclusion_reasons, dataset.includable_names = reasons_by_name, includable_names
    if is_automatic and (code_names := find_code_like_columns(dataset)):
        table.notes.append(
            f"These may be codes, not amounts: {format_list(code_names)}. "
            "See --categories and --ignore."
        )
    return dataset


def select_coordinates(table: Table, options: DatasetOptions, argument: str) -> Dataset:
    """Return a `Dataset` of the two columns that `argument`, the value of --coordinates, names."""
    indices = parse_column_arguments(table, [argument], "--coordinates")
    if len(indices) != 2:
        raise ValueError(f'--coordinates needs two columns, as in lat,lon, not "{argument}".')
    reader = create_reader(table, indices, options)
    columns = {index: ColumnFormat(table.column_names[index]) for index in indices}
    for index in [] if table.is_array else indices:
        reader.validate_column(index, "--coordinates needs decimal degrees, such as -33.87.")
        columns[index] = columns[index]._replace(decimal_mark=reader.stats[index].shown_mark)
    dataset = build_dataset(reader, columns, options)
    ignored = parse_column_arguments(table, options.ignore, "--ignore")
    dataset.exclusion_reasons = {
        name: "ignored" if index in ignored else "not a coordinate"
        for index, name in enumerate(table.column_names)
        if index not in indices
    }
    return dataset


def read_model_dataset(
    table: Table,
    columns: Sequence[ColumnFormat],
    column_indices: Sequence[int],
    options: DatasetOptions,
    fill_values: NDArray[Any] | None,
    *,
    is_training: bool = False,
) -> Dataset:
    """Return a `Dataset` of `column_indices`, read as a model's `columns` were.

    Unknown categories are appended to the returned columns. --missing median uses `fill_values`,
    or if they are None those of `table`. With `is_training`, an empty column is an error.
    """
    formats = dict(zip(column_indices, columns, strict=True))
    marks = {i: column.decimal_mark for i, column in formats.items() if column.kind == "number"}
    reader = create_reader(table, list(marks), options, marks)
    for index, column in formats.items():
        if index in reader.stats:
            reader.validate_column(index)
            formats[index] = column._replace(
                decimal_mark=reader.stats[index].shown_mark or column.decimal_mark
            )
        elif column.kind != "number":
            column_roles.require_single_values(reader, index)
        if column.kind == "category":
            formats[index] = append_new_categories(table, index, column)
    allows_empty_columns = not is_training and (
        fill_values is not None or options.missing != "median"
    )
    return build_dataset(reader, formats, options, fill_values, allows_empty_columns)


def create_reader(
    table: Table,
    column_indices: list[int],
    options: DatasetOptions,
    model_marks: dict[int, str | None] | None = None,
) -> NumberReader:
    """Return a `NumberReader` that has scanned `column_indices`, unless `table` is an array."""
    scanned_indices = [] if table.is_array else column_indices
    return NumberReader(table, scanned_indices, options.decimal_mark, model_marks)


def require_column_count(
    table: Table, indices: list[int], reasons: dict[str, str], is_single_column: bool
) -> None:
    """Raise `ValueError` if `indices` is empty, or has several columns for `is_single_column`."""
    if not indices:
        excluded = format_list([f"{name} ({reason})" for name, reason in reasons.items()])
        option = "--column" if is_single_column else "--columns"
        advice = table.format_vector_advice("codebook")
        raise ValueError(f"no column is left to cluster: {excluded}. Pick with {option}.{advice}")
    if is_single_column and len(indices) > 1:
        names = format_list([table.column_names[index] for index in indices])
        raise ValueError(f"pick one of {names} with --column.")


def find_code_like_columns(dataset: Dataset) -> list[str]:
    """Return the names of numeric columns that look like category codes: a few adjacent integers.

    The result is empty if all columns look like that.
    """
    sample = dataset.values[:: 1 + len(dataset.values) // 1000]
    is_integer = np.isnan(sample) | (sample % 1 == 0)
    value_ranges = np.fmax.reduce(sample) - np.fmin.reduce(sample)
    is_code_like = is_integer.all(axis=0) & (value_ranges < 5)
    if len(sample) <= 30 or is_code_like.all():
        return []
    columns = (dataset.columns[index] for index in np.flatnonzero(is_code_like))
    return [column.name for column in columns if column.kind == "number"]


def read_values(reader: NumberReader, columns: dict[int, ColumnFormat]) -> NDArray[Any]:
    """Return the `columns`, given by index, of all rows as one array, with NaN if missing."""
    table, indices = reader.table, list(columns)
    shape = table.row_count, len(indices)
    coded = {index: column for index, column in columns.items() if column.kind != "number"}
    numeric_indices = [index for index in indices if index not in coded]
    if not isinstance(table.cells, np.ndarray):
        if not coded:
            return stack_frames(reader.iter_frames(indices), shape)
        if not numeric_indices:
            return stack_frames(iter_code_frames(table, coded), shape)
        batches = zip(
            reader.iter_frames(numeric_indices), iter_code_frames(table, coded), strict=True
        )
        names = list(map(str, indices))
        return stack_frames((numbers.hstack(codes)[names] for numbers, codes in batches), shape)
    if not coded and indices == list(range(table.column_count)):
        return table.cells
    values = scratch.allocate_array(shape, np.float64 if coded else table.cells.dtype)
    for rows in scratch.iterate_blocks(shape):
        values[rows] = table.cells[rows, indices]
    if coded:
        codes = stack_frames(iter_code_frames(table, coded), (table.row_count, len(coded)))
        values[:, [indices.index(index) for index in coded]] = codes
    return values


def build_dataset(
    reader: NumberReader,
    columns: dict[int, ColumnFormat],
    options: DatasetOptions,
    fill_values: NDArray[Any] | None = None,
    allows_empty_columns: bool = False,
) -> Dataset:
    """Return a `Dataset` of `columns`, given by index, after --missing and --weight are applied.

    For --missing median, `fill_values` are used instead of the medians of the table.
    """
    table, indices, policy = reader.table, list(columns), options.missing
    values = read_values(reader, columns)
    is_kept = scratch.allocate_array((table.row_count,), bool)
    is_kept[:] = True
    is_kept[list(table.excluded_rows)] = False
    data_row_count = table.row_count - len(table.excluded_rows)
    cells = missing.find_missing_cells(
        table, indices, values, is_kept, drops_incomplete_rows=policy == "drop"
    )
    if not allows_empty_columns:
        for column in np.flatnonzero(
            cells.column_counts + cells.empty_rows.count == data_row_count
        )[:1]:
            raise ValueError(f'column "{table.column_names[indices[column]]}" is empty.')
    if not policy:
        missing.reject_missing_cells(table, indices, values, cells)
    if not is_kept.any():
        raise ValueError("every row has a missing cell. Leave out some columns with --ignore.")
    table.notes += missing.describe_missing_cells(table, cells, policy, list(columns.values()))

    weights = weight_column = None
    for index in find_weight_column(table, options.weight):
        weights, weight_column = read_weights(
            table, index, is_kept, options.decimal_mark, policy == "drop"
        )
    values = missing.select_kept_rows(values, is_kept)
    dataset = Dataset(
        table, options, values, list(columns.values()), indices, is_kept, weights, weight_column
    )
    if fill_values is not None:
        dataset.fill_values = fill_values
    if policy == "median" and cells.incomplete_rows.count:
        dataset.values = missing.fill_missing_cells(values, dataset.fill_values)
    return dataset
