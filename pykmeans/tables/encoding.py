"""Converts a coded table to the rows that a clusterer takes, and its centers back."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from pykmeans.arrays import scratch
from pykmeans.arrays.scaling import Scaling
from pykmeans.arrays.types import FloatArray, Weights
from pykmeans.tables.schema import CodedTable, ColumnFormat
from pykmeans.tables.statistics import sum_category_weights

# Only the most frequent categories of a column get an indicator. A center has almost none of any
# other, so its indicator would add nearly the same amount to the distance to every center.
MAX_INDICATORS = 100


class Feature(NamedTuple):
    """One column of the encoded rows."""

    column_index: int
    code: int | None = None
    """For an indicator, the value of the table's column that it marks."""


@dataclass(frozen=True)
class Encoding:
    """Scales the numbers, and turns each category and each boolean into an *indicator* column.

    An indicator is 0, or its column's indicator value in the rows that have its category.
    """

    columns: Sequence[ColumnFormat]
    """A category that is None has no indicator."""
    scaling: Scaling
    """Of the columns of numbers."""
    indicator_values: FloatArray | None
    """By column. It is None if the clusterer compares the codes themselves, as k-modes does."""

    @classmethod
    def fit(cls, table: CodedTable, scale: str, weights: Weights, *, keeps_codes: bool) -> Self:
        """The encoding in which each column of `table` has a total variance of 1.

        With the `scale` "none", different categories are at distance 1 instead.
        """
        scaling = Scaling.fit(table.select_numbers(), scale, weights)
        if keeps_codes:
            return cls(table.columns, scaling, None)
        columns, indicator_values = list(table.columns), np.ones(len(table.columns))
        for index, column in enumerate(table.columns):
            if column.kind == "number":
                continue
            totals = sum_category_weights(table, index, None, weights, 1)[0]
            fractions = totals / (totals.sum() or 1)
            if column.kind == "boolean":
                fractions = fractions[1:]
            else:
                codes = np.argsort(-totals, kind="stable")[
                    : min(MAX_INDICATORS, np.sum(totals > 0))
                ]
                columns[index], fractions = column.keep_categories(codes), fractions[codes]
            if scale != "none":
                indicator_values[index] = 1 / math.sqrt(fractions @ (1 - fractions) or 1)
            elif column.kind == "category":
                indicator_values[index] = math.sqrt(0.5)
        return cls(columns, scaling, indicator_values)

    @cached_property
    def features(self) -> list[Feature]:
        """What each column of the encoded rows stands for."""
        features = []
        for index, column in enumerate(self.columns):
            if column.kind == "number" or self.indicator_values is None:
                features.append(Feature(index))
            elif column.kind == "boolean":
                features.append(Feature(index, 1))
            else:
                codes = (code for code, value in enumerate(column.categories) if value is not None)
                features += [Feature(index, code) for code in codes]
        return features

    @property
    def feature_names(self) -> list[str]:
        """A name for each encoded column, such as "plan = Basic" for a category's indicator."""
        pairs = ((self.columns[index], code) for index, code in self.features)
        return [
            column.name
            if code is None or column.kind == "boolean"
            else f"{column.name} = {column.categories[code]}"
            for column, code in pairs
        ]

    @cached_property
    def is_number_feature(self) -> NDArray[np.bool_]:
        """The mask of the encoded columns to which `scaling` applies."""
        return np.array([self.columns[index].kind == "number" for index, _ in self.features])

    def encode_rows(self, values: NDArray[Any]) -> NDArray[Any]:
        """The encoded rows of a coded table's `values`, memory-mapped if they are too large.

        A missing cell is NaN in each of its encoded columns.
        """
        is_number = self.is_number_feature
        if is_number.all():
            return self.scaling.transform(values)
        sources = np.array([index for index, _ in self.features])
        codes = np.array([code for _, code in self.features], np.float64)
        encoded = scratch.allocate_array((len(values), len(sources)))
        for rows in scratch.iterate_blocks(encoded.shape):
            block = values[rows].take(sources, axis=1)
            encoded[rows] = block
            if self.indicator_values is not None:
                indicators = (block == codes) * self.indicator_values[sources]
                np.copyto(encoded[rows], indicators, where=~(is_number | np.isnan(block)))
            if is_number.any():
                encoded[rows, is_number] = self.scaling.transform(block[:, is_number])
        return encoded

    def unscale_centers(self, centers: NDArray[Any]) -> NDArray[Any]:
        """Encoded `centers` with numbers in their original units, and indicators as fractions."""
        is_number = self.is_number_feature
        if is_number.all():
            return self.scaling.inverse_transform(centers)
        unscaled: NDArray[Any] = centers / self.get_feature_factors()
        unscaled[:, is_number] = self.scaling.inverse_transform(centers[:, is_number])
        return unscaled

    def get_feature_factors(self) -> FloatArray:
        """For each encoded column, its indicator value, or 1 if it is not an indicator."""
        if self.indicator_values is None:
            return np.ones(len(self.features))
        return self.indicator_values[[index for index, _ in self.features]]

    def decode_centers(self, centers: NDArray[Any]) -> NDArray[Any]:
        """Encoded `centers` as rows of the table, in an object array if some category is text.

        A boolean is the fraction that is true, and a category is the most frequent one.
        """
        unscaled = self.unscale_centers(centers)
        if all(column.kind != "category" for column in self.columns):
            return unscaled
        sources = np.array([index for index, _ in self.features])
        codes = np.array([code or 0 for _, code in self.features])
        decoded = np.empty((len(centers), len(self.columns)), object)
        for index, column in enumerate(self.columns):
            block = unscaled[:, sources == index]
            if column.kind != "category":
                decoded[:, index] = block[:, 0]
                continue
            has_indicators = self.indicator_values is not None
            modes = codes[sources == index][block.argmax(axis=1)] if has_indicators else block[:, 0]
            decoded[:, index] = np.fromiter((column.categories[int(m)] for m in modes), object)
        is_numeric = all(type(value) in (int, float) for value in decoded.flat)
        return decoded.astype(np.float64) if is_numeric else decoded

    def import_centers(self, centers: NDArray[Any], source: Encoding) -> FloatArray:
        """`centers` of the encoding `source` in this one, whose categories have the same codes.

        Both must have indicators, or neither.
        """
        unscaled = dict(zip(source.features, source.unscale_centers(centers).T, strict=True))
        zeros = np.zeros(len(centers))
        converted = np.column_stack([unscaled.get(feature, zeros) for feature in self.features])
        converted = converted * self.get_feature_factors()
        if (is_number := self.is_number_feature).any():
            converted[:, is_number] = self.scaling.transform(converted[:, is_number])
        return converted


def decode_rows(table: CodedTable) -> NDArray[Any]:
    """The complete rows of `table` with categories in place of codes. Numbers are unchanged."""
    encoding = Encoding.fit(table, "none", None, keeps_codes=True)
    return encoding.decode_centers(table.values.astype(np.float64))


def replace_first_rows(rows: NDArray[Any], first_rows: NDArray[Any]) -> NDArray[Any]:
    """`rows` with `first_rows` in place of as many, in a type that holds both."""
    return np.concatenate([first_rows, rows[len(first_rows) :]]) if len(first_rows) else rows
