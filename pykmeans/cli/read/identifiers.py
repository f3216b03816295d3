"""Recognizes numbers that are not measurements: identifiers, dates and earlier results."""

import re

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pykmeans.arrays import scratch
from pykmeans.cli.read.column_stats import ColumnStats
from pykmeans.cli.read.data_cells import read_sample
from pykmeans.cli.read.numeric_columns import NumberReader
from pykmeans.tables.cell_text import ENTITY, is_identifier_name, split_name
from pykmeans.tables.numbers import parse_number_texts

# The patterns for names apply to the result of `split_name`.
# These names may also denote a count or a score, so the values decide.
KEY_NAME = re.compile(
    rf"(?<!\bof )\b({ENTITY}|row)?(no|nr|num|number|key|code|ref|row)$|^(#|(row )?index|unnamed.*)$"
)
CODE_NAME = re.compile(rf"(?<!\bof )\b({ENTITY}|stock)?code$|코드$|^код\b")
PHONE_NAME = re.compile(r"\b((tele)?phone|tel|telefon|mobile|fax|телефон)( (no|number|\d))?$")
AMOUNT_NAME = re.compile(
    r"revenue|sales|amount|price|cost|income|salary|profit|budget|asset|balance|paid|spen[dt]|total"
    r"|value|volume|population|gdp|cap\b|count\b|size|bytes|views"
    r"|umsatz|betrag|einwohner|выручка|сумма|население|매출|금액|인구"
)
DATE_WORD = (
    r"(\w*(?<!up)(?<!man)(?<!candi)date|\w*(datum|날짜|일자|日期)|dt|dob|birthday|fecha|дата)"
)
DATE_NAME = re.compile(rf"^{DATE_WORD}\b|(?<!\bto )\b{DATE_WORD}$")
TIME_NAME = re.compile(r"time|\b(ts|epoch|unix|at|created|updated|modified)\b")
PERIOD_NAME = re.compile(
    r"day|week|(year ?)?month|period|created|timestamp|(last )?updated?|.*ed (at|on)"
)
RESULT_NAME = re.compile(r"(cluster|distance)(_\d+)?")
CLASS_NAME = re.compile(r"class(_\d+)?")

# The least digits of an identifier under a name like a key, of a phone number, and of any other.
MIN_KEY_DIGITS, MIN_PHONE_DIGITS, MIN_UNNAMED_DIGITS = 5, 7, 8
# Fewer amounts, such as those of a top ten, may well have the same number of digits.
MIN_UNNAMED_ID_COUNT = 21
# The years 1989 to 2039 in seconds since 1970, and 1927 to 2064 in a spreadsheet's days.
EPOCH_RANGE, SERIAL_RANGE = (6e8, 2.2e9), (10_000, 60_000)


def has_key_name(column_name: str) -> bool:
    """Whether `column_name` may be that of an identifier, as "CustomerID" and "Order No" are."""
    return is_identifier_name(column_name) or bool(KEY_NAME.search(split_name(column_name)))


def is_row_id(reader: NumberReader, index: int) -> bool:
    """Whether column `index` has distinct integers that are consecutive or are named like a key."""
    table, stats = reader.table, reader.stats[index]
    is_first, count = index == 0 and table.column_count > 1, stats.number_count
    is_unnamed = is_first and table.header and not table.header[0].strip()
    is_consecutive = stats.maximum - stats.minimum + 1 == count and (
        count > 9 or (is_first and count > 3 and stats.leading_values[0] == stats.minimum)
    )
    is_candidate = is_consecutive or is_unnamed or has_key_name(table.column_names[index])
    return bool(is_candidate) and has_distinct_integers(reader, index)


def find_identifier_reason(reader: NumberReader, index: int) -> str | None:
    """Return the exclusion reason if the integers of column `index` are identifiers, or None."""
    stats, name = reader.stats[index], split_name(reader.table.column_names[index])
    if stats.minimum < 0 or any(value % 1 for value in stats.leading_values):
        return None
    if index in reader.sample_stats and has_leading_zeros(reader.text_sample[str(index)]):
        return "a code with leading zeros"
    if CODE_NAME.search(name):
        return "a code"
    digit_count = len(f"{stats.minimum:.0f}")
    if digit_count >= MIN_PHONE_DIGITS and PHONE_NAME.search(name):
        return "a phone number"
    has_one_length = digit_count == len(f"{stats.maximum:.0f}")
    if KEY_NAME.search(name) or re.fullmatch(ENTITY, name):
        # Invoice numbers repeat in line items, and some have a letter.
        is_code = has_one_length and digit_count >= MIN_KEY_DIGITS
        is_alphanumeric = stats.invalid_cells.count > 1 and stats.maximum >= 10**MIN_KEY_DIGITS
        return "an id" if is_code or is_alphanumeric else None
    # Amounts of that size are often rounded, or have digit groups.
    is_plain = not stats.parsing_mark and any(value % 10 for value in stats.leading_values)
    is_long = digit_count >= MIN_UNNAMED_DIGITS and stats.number_count >= MIN_UNNAMED_ID_COUNT
    is_candidate = has_one_length and is_long and is_plain and not AMOUNT_NAME.search(name)
    return "an id" if is_candidate and has_distinct_integers(reader, index) else None


def has_distinct_integers(reader: NumberReader, index: int) -> bool:
    """Whether all numbers of column `index` are integers, and none repeats."""
    if len(set(leading_values := reader.stats[index].leading_values)) < len(leading_values):
        return False
    values = read_sorted_values(reader, index)
    # The blocks overlap by one value, so that every adjacent pair is compared.
    blocks = (values[rows.start : rows.stop + 1] for rows in scratch.iterate_blocks(values.shape))
    return all(
        (block[1:] != block[:-1]).all() and (np.floor(block) == block).all() for block in blocks
    )


def read_sorted_values(reader: NumberReader, index: int) -> NDArray[np.float64]:
    """Return the numbers of column `index` in ascending order, without the missing cells."""
    values = reader.read_column(index)
    values.sort()
    return values[: reader.stats[index].number_count]


def has_leading_zeros(cells: pl.Series) -> bool:
    """Whether one of the text `cells` is a code such as 01234."""
    return cells.str.contains(r"^\s*0\d{3,}\s*$").any()


def holds_numeric_dates(column_name: str, stats: ColumnStats) -> bool:
    """Whether the numbers of a column are dates, such as 20230115, 202301 or epoch seconds."""
    if stats.maximum < SERIAL_RANGE[0]:
        return False
    # 0 often stands for "never".
    name, values = split_name(column_name), {value for value in stats.leading_values if value}
    if not values:
        return False
    if DATE_NAME.search(name):
        return sorted(values)[len(values) // 2] >= SERIAL_RANGE[0]

    def is_within(bounds: tuple[float, float], unit: int = 1) -> bool:
        return bounds[0] * unit <= min(values) and stats.maximum <= bounds[1] * unit

    if TIME_NAME.search(name) and any(is_within(EPOCH_RANGE, 1000**power) for power in range(4)):
        return True
    is_period = bool(PERIOD_NAME.fullmatch(name))
    if is_period and is_within(SERIAL_RANGE):
        return True
    pattern = r"(19|20)\d\d(0[1-9]|1[0-2])((0[1-9]|[12]\d|3[01])(\d{4}|\d{6})?)?\.0"
    return (is_period or stats.number_count > 4) and all(
        re.fullmatch(pattern, str(value)) for value in (*values, float(stats.maximum))
    )


def is_result_column(reader: NumberReader, index: int) -> bool:
    """Whether an earlier --out added column `index`: `cluster` and `distance`, or `class`."""
    names = reader.table.column_names
    if CLASS_NAME.fullmatch(names[index]):
        return holds_interval_numbers(reader, index)
    if not (match := RESULT_NAME.fullmatch(name := names[index].lower())):
        return False
    other_name = name.replace(match[1], "cluster" if match[1] == "distance" else "distance")
    return other_name in map(str.lower, names[max(index - 1, 0) : index + 2])


def holds_interval_numbers(reader: NumberReader, index: int) -> bool:
    """Whether column `index` numbers intervals of an earlier column from 0, as `breaks` does."""
    if reader.stats[index].minimum != 0 or not reader.stats[index].is_numeric:
        return False
    indices = [i for i in range(index) if i in reader.sample_stats or reader.dtypes[i].is_numeric()]
    *columns, classes = (
        parse_number_texts(cells.to_list(), reader.table.decimal_mark)[0]
        for cells in read_sample(reader.table, [*indices, index]).cast(pl.String)
    )
    for values in columns:
        is_filled = ~np.isnan(values + classes)
        # Equal values are in descending order of class, so that they must have one class.
        order = np.lexsort((-classes[is_filled], values[is_filled]))
        if len(order) > 1 and (np.diff(classes[is_filled][order]) >= 0).all():
            return True
    return False
