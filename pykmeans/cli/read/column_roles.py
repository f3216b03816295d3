"""Decides what a column holds, and whether it is clustered by default."""

import re
from collections import Counter
from typing import Literal

import numpy as np
import polars as pl

from pykmeans.cli.read import identifiers
from pykmeans.cli.read.categories import count_column_spellings, count_spellings, list_categories
from pykmeans.cli.read.numeric_columns import NumberReader
from pykmeans.tables.cell_text import is_identifier_name, is_mostly_distinct, parse_boolean
from pykmeans.tables.schema import ColumnFormat
from pykmeans.validation.column_kinds import MAX_CODE_COUNT

type Content = Literal["numbers", "booleans", "categories", "dates", "lists", "distinct texts"]

MONTH = r"(jan|feb|m[aä]r|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]*\.?"
DATE_TEXT = re.compile(
    r"(\d{4}([-/.]) ?\d\d?\2 ?\d\d?|\d\d?([-/.])\d\d?\3(\d\d|\d{4})|(19|20)\d\d[-/][01]\d"
    rf"|(\d\d?\.?[- ])?{MONTH}[- ](\d\d?,? )?(\d\d|\d{{4}}))\.?([ t,]+\d\d?:\d\d.*)?"
    r"|\d\d?:\d\d(:\d\d)?( ?[ap]m)?",
    re.IGNORECASE,
)
LIST_TEXT = re.compile(r"\[.*\]|\{.*\}", re.DOTALL)
EXCLUSION_REASONS: dict[Content, str] = {
    "booleans": "true or false",
    "categories": "text",
    "distinct texts": "text",
    "dates": "dates",
    "lists": "not single values",
}


def classify_spellings(counts: Counter[str]) -> Content:
    """Return what a column of text holds, from the `counts` of its distinct texts."""
    if all(parse_boolean(text) is not None for text in counts):
        return "booleans"
    if 2 * sum(counts[text] for text in counts if DATE_TEXT.fullmatch(text)) > counts.total():
        return "dates"
    if len(counts) > MAX_CODE_COUNT and all(map(LIST_TEXT.fullmatch, counts)):
        return "lists"
    return "distinct texts" if is_mostly_distinct(len(counts), counts.total()) else "categories"


def classify_column(reader: NumberReader, index: int) -> Content:
    """Return what column `index` holds. Text is judged by its sample."""
    dtype = reader.dtypes[index]
    if dtype.is_temporal():
        return "dates"
    if dtype == pl.Boolean:
        return "booleans"
    if dtype.is_numeric() or reader.stats[index].is_numeric:
        return "numbers"
    if index not in reader.sample_stats:
        return "lists"
    counts = count_spellings(reader.text_sample[str(index)])
    return classify_spellings(counts or count_column_spellings(reader.table, index))


def find_exclusion_reason(reader: NumberReader, index: int, is_categorical: bool) -> str | None:
    """Return why column `index` is not clustered by default, or None if it is.

    `is_categorical` says that the algorithm takes every column as categories.
    """
    table, stats = reader.table, reader.stats[index]
    if index in table.excluded_columns:
        return table.excluded_columns[index]
    if is_identifier_name(table.column_names[index]):
        return "an id"
    if identifiers.is_result_column(reader, index):
        return "an earlier result"
    if not stats.number_count and not stats.invalid_cells.count:
        return "empty"
    content = classify_column(reader, index)
    if content == "numbers":
        return find_numeric_exclusion_reason(reader, index, is_categorical)
    if not is_categorical or not has_text_form(reader.dtypes[index]):
        return EXCLUSION_REASONS[content]
    counts = count_column_spellings(table, index)
    if (category_count := len(list_categories(counts))) == 1:
        return "constant"
    # Duplicates and missing cells must not turn an identifier into a category.
    return "a row id" if category_count > max(9, counts.total() / 2) else None


def find_numeric_exclusion_reason(
    reader: NumberReader, index: int, is_categorical: bool
) -> str | None:
    """Return why the numeric column `index` is not clustered by default, or None if it is.

    Invalid cells alone are no reason, so that they are reported as an error.
    """
    table, stats = reader.table, reader.stats[index]
    if not stats.number_count:
        return None
    if not stats.invalid_cells.count:
        if stats.minimum == stats.maximum and table.row_count > 1:
            return "constant"
        if is_categorical and count_distinct_numbers(reader, index) > MAX_CODE_COUNT:
            return "too many values for a category"
        if identifiers.is_row_id(reader, index):
            return "a row id"
    if is_categorical:
        return None
    if identifiers.holds_numeric_dates(table.column_names[index], stats):
        return "dates"
    return identifiers.find_identifier_reason(reader, index)


def count_distinct_numbers(reader: NumberReader, index: int) -> int:
    """Return the number of distinct values in the numeric column `index`."""
    return len(np.unique(identifiers.read_sorted_values(reader, index)))


def build_column_format(reader: NumberReader, index: int) -> ColumnFormat:
    """Return how to read column `index` by its content. Raises `ValueError` if there is no way."""
    name, content = reader.table.column_names[index], classify_column(reader, index)
    if content == "numbers":
        return ColumnFormat(name, decimal_mark=reader.stats[index].shown_mark)
    if content not in ("dates", "lists"):
        # The sample can miss a rare value, and it overstates the fraction of distinct texts.
        counts = count_column_spellings(reader.table, index)
        content = classify_spellings(counts)
        if content == "booleans":
            return ColumnFormat(name, "boolean")
        if content == "categories":
            return ColumnFormat(name, "category", list_categories(counts))
    cause = {
        "dates": "holds dates or times. To cluster them, convert them to a number, such as days",
        "lists": "holds lists, not single values. Give each element a column of its own",
    }.get(content, "has a different text in most rows, so it is not a category. Leave it out")
    raise ValueError(f'column "{name}" {cause}.')


def build_category_format(reader: NumberReader, index: int) -> ColumnFormat:
    """Return how to read column `index` as categories, whether it holds text, numbers or dates."""
    require_single_values(reader, index)
    spellings = list_categories(count_column_spellings(reader.table, index))
    return ColumnFormat(reader.table.column_names[index], "category", spellings)


def has_text_form(dtype: pl.DataType) -> bool:
    """Whether polars can cast cells of `dtype` to text."""
    return not dtype.is_nested() and dtype not in (pl.Binary, pl.Duration)


def require_single_values(reader: NumberReader, index: int) -> None:
    """Raise `ValueError` if the cells of column `index` have a type that has no text form."""
    name, dtype = reader.table.column_names[index], reader.dtypes[index]
    if not has_text_form(dtype):
        raise ValueError(f'column "{name}" has the type {dtype}, which cannot be a category.')


def holds_categories(reader: NumberReader, index: int) -> bool:
    """Whether column `index` is text or booleans with values that vary and that repeat."""
    if index in reader.table.excluded_columns or is_identifier_name(
        reader.table.column_names[index]
    ):
        return False
    content, stats = classify_column(reader, index), reader.stats[index]
    if content not in ("booleans", "categories"):
        return False
    if index not in reader.sample_stats:
        return stats.minimum < stats.maximum
    counts = count_spellings(reader.text_sample[str(index)])
    category_count = len(list_categories(counts))
    return category_count > 1 and (content == "booleans" or category_count < counts.total())
