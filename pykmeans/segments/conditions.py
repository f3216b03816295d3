"""The conditions of a rule: the rows that each matches, and its text."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pykmeans.arrays.types import FloatArray
from pykmeans.formatting import select_group_mark
from pykmeans.tables.schema import ColumnFormat

type Mask = NDArray[np.bool_]


class Interval(NamedTuple):
    """The number in the column `column_index` is from `lower` to `upper`, both included."""

    column_index: int
    lower: float
    upper: float

    def match_values(self, values: FloatArray) -> Mask:
        """Whether each of the column's `values` meets the condition. NaN does not."""
        return (values >= self.lower) & (values <= self.upper)

    def format_text(self, column: ColumnFormat) -> str:
        """The condition in words, such as "Milk ≥ 7,500"."""
        lower, upper = format_threshold(self.lower), format_threshold(self.upper)
        if self.lower == -math.inf:
            return f"{column.name} {'is not missing' if self.upper == math.inf else f'≤ {upper}'}"
        if self.upper == math.inf:
            return f"{column.name} ≥ {lower}"
        if self.lower == self.upper:
            return f"{column.name} is {lower}"
        return f"{column.name} is between {lower} and {upper}"


class CategorySet(NamedTuple):
    """The column `column_index` has one of `codes`, or with `is_negated` any other code."""

    column_index: int
    codes: tuple[int, ...]
    is_negated: bool

    def match_values(self, values: FloatArray) -> Mask:
        """Whether each of the column's `values` meets the condition. NaN does not."""
        is_listed: Mask = np.logical_or.reduce([values == code for code in self.codes])
        return ~(is_listed | np.isnan(values)) if self.is_negated else is_listed

    def format_text(self, column: ColumnFormat) -> str:
        """The condition in words, such as "Plan is Basic or Plus"."""
        category_names = list_category_names(column)
        *names, last_name = (str(category_names[code]) for code in self.codes)
        alternatives = f"{', '.join(names)} or {last_name}" if names else last_name
        return f"{column.name} is {'not ' if self.is_negated else ''}{alternatives}"


type Condition = Interval | CategorySet


def list_category_names(column: ColumnFormat) -> list[object]:
    """The name of each code of a boolean or categorical `column`, or None where it is unknown."""
    return ["no", "yes"] if column.kind == "boolean" else list(column.categories)


def format_threshold(value: float) -> str:
    """The shortest text that reads back as `value`, with thousands separators."""
    return f"{value:z{select_group_mark([value])}}".removesuffix(".0")
