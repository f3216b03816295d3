"""Reads the columns that are not clustered, to describe segments and to identify rows."""

import re
from collections.abc import Iterable

import numpy as np

from pykmeans.arrays import scratch
from pykmeans.cli.read import column_roles, identifiers
from pykmeans.cli.read.categories import count_spellings
from pykmeans.cli.read.data_cells import read_sample
from pykmeans.cli.read.dataset import Dataset, read_values
from pykmeans.cli.read.missing import select_kept_rows
from pykmeans.cli.read.numeric_columns import NumberReader
from pykmeans.cli.read.weights import find_weight_column
from pykmeans.tables.cell_text import is_identifier_name
from pykmeans.tables.numbers import is_text
from pykmeans.tables.schema import CodedTable, ColumnFormat
from pykmeans.validation.column_kinds import MAX_CODE_COUNT

LABEL_NAME = re.compile(r"name|title|\bnom\b|nombre|имя|название|наименование|фио|이름|명$|名")
PLACE_NAME = re.compile(r"name|depot|site|place")
ID_REASONS = ("an id", "a row id", "a code with leading zeros")
# A longer text is a comment and not a name.
MAX_LABEL_LENGTH = 60
MIN_DISTINCT_FRACTION = 0.8


def list_other_columns(dataset: Dataset) -> list[int]:
    """Return the indices of the table's columns that are neither clustered nor the weight."""
    used = {*dataset.column_indices, *find_weight_column(dataset.table, dataset.options.weight)}
    return [index for index in range(dataset.table.column_count) if index not in used]


def read_other_columns(dataset: Dataset) -> CodedTable:
    """Return the kept rows of the columns that are not clustered and can describe a segment.

    These are measurements, booleans and categories. An invalid number is NaN.
    """
    indices = list_other_columns(dataset)
    reader = NumberReader(dataset.table, indices, dataset.options.decimal_mark)
    columns = {i: column for i in indices if (column := find_descriptive_format(reader, i))}
    if not columns:
        return CodedTable(np.empty((len(dataset.values), 0)), [])
    values = read_values(reader, columns)
    for rows in scratch.iterate_blocks(values.shape):
        values[rows][np.isinf(values[rows])] = np.nan
    return CodedTable(select_kept_rows(values, dataset.is_kept), list(columns.values()))


def find_descriptive_format(reader: NumberReader, index: int) -> ColumnFormat | None:
    """Return how to read column `index`, or None if it cannot describe a segment."""
    if column_roles.holds_categories(reader, index):
        try:
            return column_roles.build_column_format(reader, index)
        except ValueError:
            # The whole column contradicts its sample.
            return None
    stats, reason = reader.stats[index], column_roles.find_exclusion_reason(reader, index, False)
    if reason == "a code" and column_roles.count_distinct_numbers(reader, index) <= MAX_CODE_COUNT:
        return (
            None if stats.invalid_cells.count else column_roles.build_category_format(reader, index)
        )
    if reason or stats.error_message:
        return None
    return ColumnFormat(reader.table.column_names[index], decimal_mark=stats.shown_mark)


def find_label_column(dataset: Dataset) -> int | None:
    """Return the index of the table's column that best identifies a row to a reader, if any.

    In order, that is distinct text under a name such as "Name", an id, or other distinct text.
    """
    table, indices = dataset.table, list_other_columns(dataset)
    if table.is_array or not indices:
        return None
    reader = NumberReader(table, [], dataset.options.decimal_mark)
    ranks = {}
    for index in indices:
        name = table.column_names[index]
        is_id = dataset.exclusion_reasons.get(name) in ID_REASONS or identifiers.has_key_name(name)
        if not (index in reader.sample_stats or (is_id and reader.dtypes[index].is_numeric())):
            continue
        sample = reader.text_sample if index in reader.sample_stats else read_sample(table, [index])
        counts = count_spellings(sample[str(index)])
        if len(counts) < MIN_DISTINCT_FRACTION * len(sample):
            continue
        is_label = (
            any(map(is_text, counts))
            and column_roles.classify_spellings(counts) in ("categories", "distinct texts")
            and sum(map(len, counts)) <= MAX_LABEL_LENGTH * len(counts)
        )
        if is_label and LABEL_NAME.search(name.lower()):
            ranks[index] = 0
        elif is_id or is_label:
            # A row number adds nothing to the line number, so text precedes it.
            ranks[index] = 1 if is_label or is_identifier_name(name) else 2
    return min(ranks, key=ranks.__getitem__, default=None)


def find_name_column(dataset: Dataset) -> int | None:
    """Return the index of the column that best names a position, even if some names repeat."""
    names = dataset.table.column_names
    indices = [i for i in list_other_columns(dataset) if PLACE_NAME.fullmatch(names[i].lower())]
    return indices[0] if indices else find_label_column(dataset)


def read_names(dataset: Dataset, column_index: int | None, rows: Iterable[int]) -> list[str | None]:
    """Return for each of `rows` of `dataset` its text in the column `column_index`, or None."""
    if column_index is None:
        return [None for _ in rows]
    table_rows = dataset.get_table_rows(list(rows)).tolist()
    cells = (dataset.table.read_cells(row, [column_index])[0] for row in table_rows)
    return [
        None if cell is None else str(cell).strip()[:MAX_LABEL_LENGTH] or None for cell in cells
    ]
