"""Statistics of a column's cells as numbers, accumulated over batches of rows."""

import math
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from pykmeans.cli.read.data_cells import RowCounter
from pykmeans.tables.numbers import ParsedCells
from pykmeans.validation.number_grammar import THOUSANDS_MARKS

LEADING_VALUE_COUNT = 100


@dataclass
class ColumnStats:
    """Statistics of a column's cells, as parsed with one decimal mark."""

    parsing_mark: str | None = None
    """That decimal mark, or None if the column is cast directly, without `parse_cells`."""
    shown_mark: str | None = None
    """The decimal mark, if --decimal or some cells show it, and it is not just assumed."""
    number_count: int = 0
    minimum: float = math.inf
    maximum: float = -math.inf
    leading_values: list[float] = field(default_factory=list)
    invalid_cells: RowCounter = field(default_factory=RowCounter)
    """The cells that are neither missing nor a finite number."""
    error_message: str = ""
    """Why the column cannot be used although its cells are numbers, if there is a reason."""
    note: str = ""
    """An assumption to report if the column is used."""

    @property
    def is_numeric(self) -> bool:
        """Whether at least half of the cells that are not missing are numbers."""
        return self.number_count >= self.invalid_cells.count

    def add_batch(
        self, first_row: int, numbers: pl.Series, is_missing: pl.Series | None = None
    ) -> None:
        """Update the statistics with a column's `numbers`, which start at row `first_row`.

        By default, null and NaN are missing.
        """
        values = numbers.to_numpy()
        if not (is_finite := np.isfinite(values)).all():
            missing_mask = np.isnan(values) if is_missing is None else is_missing.to_numpy()
            self.invalid_cells.add_batch(first_row, ~is_finite & ~missing_mask)
            values = values[is_finite]
        self.number_count += len(values)
        self.minimum = values.min(initial=self.minimum)
        self.maximum = values.max(initial=self.maximum)
        self.leading_values += values[: LEADING_VALUE_COUNT - len(self.leading_values)].tolist()


class TextColumnStats:
    """Statistics of a text column under both decimal marks, from which one is then chosen."""

    def __init__(self) -> None:
        self.stats_by_mark = {mark: ColumnStats(mark) for mark in THOUSANDS_MARKS}
        # For each decimal mark, the number of cells that are valid only with it.
        self.exclusive_counts = dict.fromkeys(THOUSANDS_MARKS, 0)
        # The cells that are valid with both marks but differ in value, such as 1.234.
        self.ambiguous_cells = RowCounter()
        self.has_ambiguous_period = False
        # Whether a cell is like 12.500, and whether one is like 850. A program that pads
        # decimals with zeros would have written 850.000.
        self.has_trailing_zero = self.has_short_integer = False
        self.currency_symbols = set[str]()
        self.percentages = RowCounter()
        # The numbers above 1 without a percent sign, which cannot be meant as fractions.
        self.non_percentages = RowCounter()

    def add_batch(self, first_row: int, cells: ParsedCells) -> None:
        """Update the statistics under each decimal mark with `cells`, from row `first_row` on."""
        for mark, numbers in cells.numbers_by_mark.items():
            self.stats_by_mark[mark].add_batch(first_row, numbers, cells.is_missing)
            self.exclusive_counts[mark] += int(cells.find_exclusive_cells(mark).sum())
        with_point, with_comma = (np.abs(cells.numbers_by_mark[mark].to_numpy()) for mark in ".,")
        has_period = with_point < with_comma
        self.ambiguous_cells.add_batch(first_row, has_period | (with_point > with_comma))
        self.has_ambiguous_period |= bool(has_period.any())
        self.has_trailing_zero |= bool((with_comma[has_period] % 10 == 0).any())
        is_short = (with_point == with_comma) & (with_point > 0) & (with_point < 1000)
        self.has_short_integer |= bool(is_short.any())
        self.currency_symbols.update(cells.currency_symbols)
        is_above_one = np.fmin(with_point, with_comma) > 1
        if cells.is_percentage is not None:
            self.percentages.add_batch(first_row, cells.is_percentage.to_numpy())
            is_above_one &= ~cells.is_percentage.to_numpy()
        self.non_percentages.add_batch(first_row, is_above_one)
