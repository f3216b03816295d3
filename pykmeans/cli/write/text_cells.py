"""Converts cells to text where CSV or a workbook has no type for them."""

import json

import polars as pl

from pykmeans.cli.durations import format_durations

# Text that a spreadsheet program may evaluate when it opens a CSV file.
FORMULA = r"(?s)^\s*(=.|[-+].*\w|@.*[(|!])"
# A sign and one number, with any currency or unit.
SIGNED_NUMBER = (
    r"(?i)^\s*[-+]\s*(\p{Sc}?[\d.,'\u2019\s]+(e[-+]?\d+)?\s*([%\p{Sc}]|\p{L}*)|inf(inity)?)\s*$"
)
# polars panics when it formats a date beyond the year 262,142.
MAX_DAYS_FROM_EPOCH = 95_000_000
UNITS_PER_DAY = {"ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}


def convert_for_csv(cells: pl.DataFrame) -> pl.DataFrame:
    """Return `cells` in types that polars writes as CSV, and with no text that is a formula."""
    columns = []
    for column in map(convert_to_scalars, cells):
        if column.dtype == pl.Duration:
            columns.append(format_durations(column))
        elif column.dtype == pl.Time:
            columns.append(column.dt.to_string("%H:%M:%S%.f"))
        elif column.dtype == pl.String:
            columns.append(escape_formulas(column.to_frame()).to_series())
        else:
            columns.append(column)
    return pl.DataFrame(columns)


def escape_formulas(cells: pl.DataFrame) -> pl.DataFrame:
    """Prefix an apostrophe to each text cell that a spreadsheet would read as a formula."""
    text = pl.col(pl.String)
    is_formula = text.str.contains(FORMULA) & ~text.str.contains(SIGNED_NUMBER)
    return cells.with_columns(pl.when(is_formula).then("'" + text).otherwise(text).name.keep())


def convert_to_scalars(column: pl.Series) -> pl.Series:
    """Return `column` as numbers, booleans, times or text.

    Nested cells become JSON, and bytes hexadecimal digits. Dates become text if one is infinite.
    """
    if isinstance(column.dtype, pl.BaseExtension):
        column = column.ext.storage()
    if column.dtype.is_nested():
        texts = [None if cell is None else format_json(cell) for cell in column.to_list()]
        return pl.Series(column.name, texts, pl.String)
    if column.dtype == pl.Binary:
        return column.bin.encode("hex")
    if column.dtype in (pl.Categorical, pl.Enum):
        return column.cast(pl.String)
    if column.dtype in (pl.Date, pl.Datetime):
        is_infinite = count_days_from_epoch(column).abs() > MAX_DAYS_FROM_EPOCH
        if is_infinite.any():
            # This is how PostgreSQL and DuckDB, which write such dates, print them.
            dates = column.set(is_infinite, None).cast(pl.String).set(is_infinite, "infinity")
            return dates.set(is_infinite & (column.to_physical() < 0), "-infinity")
    return column


def count_days_from_epoch(dates: pl.Series) -> pl.Series:
    """Return the days from 1970-01-01 to each of the `dates` or timestamps, as floats."""
    unit_count = UNITS_PER_DAY[dates.dtype.time_unit] if isinstance(dates.dtype, pl.Datetime) else 1
    return dates.to_physical().cast(pl.Float64) / unit_count


def format_json(cell: object) -> str:
    """Return a list or dict as JSON, in which other types than JSON's own are strings."""
    return json.dumps(convert_to_json_types(cell), ensure_ascii=False)


def convert_to_json_types(value: object) -> object:
    """Recursively convert bytes to hexadecimal text, and dates and decimals to text."""
    match value:
        case list():
            return list(map(convert_to_json_types, value))
        case dict():
            return {convert_to_json_types(k): convert_to_json_types(v) for k, v in value.items()}
        case bytes():
            return value.hex()
        case None | int() | float():
            return value
    return str(value)
