"""Converts columns of a table to category codes and to booleans."""

import math
from collections import Counter
from collections.abc import Iterator

import polars as pl

from pykmeans.cli.read.data_cells import describe_cell
from pykmeans.cli.read.table import Table
from pykmeans.tables.cell_text import is_missing_category, normalize_category, parse_boolean
from pykmeans.tables.schema import ColumnFormat


def count_spellings(cells: pl.Series) -> Counter[str]:
    """Return the number of occurrences of each trimmed text of `cells` that is not missing."""
    counts = Counter[str]()
    for text, count in cells.cast(pl.String).alias("text").value_counts().iter_rows():
        if not is_missing_category(category := normalize_category(text)):
            # pandas stores integers as floats if one is missing.
            counts[category if cells.dtype.is_float() else text.strip()] += count
    return counts


def count_column_spellings(table: Table, column_index: int) -> Counter[str]:
    """Return the result of `count_spellings` for a whole column of `table`."""
    counts = Counter[str]()
    for _, cells in table.iter_batches([column_index]):
        counts.update(count_spellings(cells.to_series()))
    return counts


def list_categories(spelling_counts: Counter[str]) -> list[str]:
    """Return the most frequent spelling of each category, sorted by normalized text."""
    spellings: dict[str, str] = {}
    for spelling in sorted(spelling_counts, key=lambda text: (-spelling_counts[text], text)):
        spellings.setdefault(normalize_category(spelling), spelling)
    return [spellings[text] for text in sorted(spellings)]


def append_new_categories(table: Table, column_index: int, column: ColumnFormat) -> ColumnFormat:
    """Return `column` with the categories of a column of `table` that it lacks, after its own."""
    known_texts = set(map(normalize_category, column.categories))
    spellings = list_categories(count_column_spellings(table, column_index))
    new_spellings = [text for text in spellings if normalize_category(text) not in known_texts]
    return column._replace(categories=[*column.categories, *new_spellings])


def iter_code_frames(table: Table, columns: dict[int, ColumnFormat]) -> Iterator[pl.DataFrame]:
    """Yield the boolean and category `columns`, given by index, as codes in batches of rows.

    The formats must list every category. A missing cell is NaN. A cell of a boolean column that is
    not a boolean raises `ValueError`.
    """
    code_maps = {
        index: {normalize_category(value): code for code, value in enumerate(column.categories)}
        for index, column in columns.items()
    }

    def encode_cells(first_row: int, cells: pl.Series) -> pl.Series:
        index, codes = int(cells.name), {}
        for cell in cells.drop_nulls().unique(maintain_order=True):
            if is_missing_category(text := normalize_category(cell)):
                continue
            if columns[index].kind == "category":
                codes[cell] = float(code_maps[index][text])
            elif (boolean := parse_boolean(cell)) is not None:
                codes[cell] = float(boolean)
            else:
                row_index = first_row + (cells == cell).arg_true()[0]
                raise ValueError(f"{describe_cell(table, row_index, index)} is not true or false.")
        if not codes:
            return pl.repeat(math.nan, len(cells), eager=True).alias(cells.name)
        return cells.replace_strict(codes, default=math.nan, return_dtype=pl.Float64)

    for first_row, cells in table.iter_batches(list(columns)):
        yield pl.DataFrame([encode_cells(first_row, column) for column in cells.cast(pl.String)])
