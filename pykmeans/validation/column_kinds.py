"""What a column of a mixed table holds, and whether KModes takes it for categories by default."""

import datetime
import re
from decimal import Decimal
from numbers import Real
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from pykmeans.validation.number_grammar import build_numeral_pattern

type Column = NDArray[Any]
type ColumnKind = Literal["numbers", "text", "timestamps", "durations", "objects"]

# The first match counts, because NumPy's durations are also integers.
TYPES_BY_KIND: dict[ColumnKind, tuple[type, ...]] = {
    "timestamps": (datetime.date, np.datetime64),
    "durations": (datetime.timedelta, datetime.time, np.timedelta64),
    "numbers": (Real, Decimal, np.bool_),
    "text": (str,),
}
# The value that stands for 0 days, in the type that holds each temporal kind.
TEMPORAL_ORIGINS: dict[ColumnKind, Any] = {
    "timestamps": np.datetime64(0, "us"),
    "durations": np.timedelta64(0, "us"),
}
MAX_TIMESTAMP = np.datetime64(datetime.datetime.max)
MICROSECONDS_PER_DAY = 86_400_000_000
# Integers with more distinct values than this are amounts, and not codes.
MAX_CODE_COUNT = 20
# The numerals that NumPy can convert.
NUMBER_TEXT = re.compile(build_numeral_pattern(".", allows_digit_groups=False) + "|[-+]?(nan|inf)")
LEADING_ZERO = re.compile(r"\s*0\d")


def get_column_kind(column: Column) -> ColumnKind:
    """The kind of the values of `column`. It is "objects" for any other type, or for a mixture."""
    value_types = set(map(type, column.tolist())) if column.dtype == object else {column.dtype.type}
    for kind, types in TYPES_BY_KIND.items():
        if all(issubclass(value_type, types) for value_type in value_types):
            return kind
    return "objects"


def holds_only_integers(column: Column) -> bool:
    """Whether no value of the numeric `column` has a fractional part."""
    return column.dtype.kind in "iu" or not (column.astype(np.float64, copy=False) % 1).any()


def spells_amounts(distinct_values: list[Any], is_text_declared: bool) -> bool:
    """Whether a column of text or of mixed objects, with `distinct_values`, holds amounts.

    Two signs count: a fractional part, and over `MAX_CODE_COUNT` values. One is enough, unless
    `is_text_declared` says that the table could have held this column as numbers.
    """
    has_many_values = len(distinct_values) > MAX_CODE_COUNT
    # A marker such as "?" must not turn amounts into categories. Their conversion reports it.
    allowed_marker_count, has_fraction = int(has_many_values), False
    for value in distinct_values:
        text = value.decode("latin-1") if isinstance(value, bytes) else str(value)
        if LEADING_ZERO.match(text):
            return False
        if NUMBER_TEXT.fullmatch(text.strip().lower()):
            has_fraction |= float(text) % 1 > 0
        elif (allowed_marker_count := allowed_marker_count - 1) < 0:
            return False
    return (all if is_text_declared else any)([has_many_values, has_fraction])


def convert_to_microseconds(column: Column, kind: ColumnKind) -> NDArray[np.int64]:
    """The durations of `column`, or its timestamps since 1970 in UTC, in microseconds."""
    if column.dtype == object:
        column = np.fromiter(map(normalize_time, column), object, len(column))
    return column.astype(TEMPORAL_ORIGINS[kind].dtype).view(np.int64)


def normalize_time(value: Any) -> Any:
    """`value` as NumPy can read it: a timestamp in UTC, and a time of day as a duration."""
    if isinstance(value, datetime.time):
        midnight = datetime.datetime.min
        return datetime.datetime.combine(midnight, value, tzinfo=None) - midnight
    if getattr(value, "tzinfo", None) is None:
        return value
    return value.astimezone(datetime.UTC).replace(tzinfo=None)


def convert_from_days(days: float, kind: ColumnKind) -> Any:
    """The `timedelta` of `days`, or the `datetime` that many days after the start of 1970."""
    value = TEMPORAL_ORIGINS[kind] + np.timedelta64(round(days * MICROSECONDS_PER_DAY), "us")
    # Databases mark an open end with the largest `datetime`, which rounds up to the year 10000.
    return (min(value, MAX_TIMESTAMP) if kind == "timestamps" else value).item()
