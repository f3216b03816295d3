"""Compares rows that may be totals with the sums and means of the rows around them."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pykmeans.cli.read.table import Table
from pykmeans.tables.numbers import parse_cells
from pykmeans.validation.number_grammar import THOUSANDS_MARKS

# This many cells of a column show whether the rest needs parsing.
PARSED_ROW_COUNT = 1000


class Sums(NamedTuple):
    """Arrays by row, decimal mark and column: the sum and the count of some rows' numbers."""

    totals: NDArray[np.float64]
    counts: NDArray[np.float64]


class Candidates:
    """The rows `row_indices` that may be totals, and the sums of the other rows between them."""

    def __init__(self, table: Table, row_indices: NDArray[np.int64], columns: list[int]) -> None:
        shape = len(THOUSANDS_MARKS), len(columns)
        self.row_indices = row_indices
        self.values = np.full((len(row_indices), *shape), np.nan)
        # Entry i covers the rows between candidates i − 1 and i.
        self.gaps = Sums(*np.zeros((2, len(row_indices) + 1, *shape)))
        minima, maxima = np.zeros((2, *shape))
        for first_row, cells in table.iter_batches(columns):
            start, stop = np.searchsorted(row_indices, [first_row, first_row + len(cells)])
            offsets = row_indices[start:stop] - first_row
            for index, column in enumerate(cells):
                # The last cell is padding, so that a gap starts after every candidate.
                numbers = convert_to_numbers(column.clone().extend_constant(None, 1))
                self.values[start:stop, :, index] = numbers[:, offsets].T
                numbers[:, offsets] = np.nan
                is_number, gap_starts = np.isfinite(numbers), np.append(0, offsets + 1)
                numbers[~is_number] = 0
                for sums, terms in zip(self.gaps, (numbers, is_number.astype(float)), strict=True):
                    sums[start : stop + 1, :, index] += np.add.reduceat(terms, gap_starts, 1).T
                minima[:, index] = np.minimum(minima[:, index], numbers.min(axis=1))
                maxima[:, index] = np.maximum(maxima[:, index], numbers.max(axis=1))
        self.is_outstanding = (self.values > 1.05 * maxima) & (minima >= 0)
        """Whether a value clearly exceeds the other rows, in a column without negative numbers."""
        self.units = compute_rounding_units(self.values)
        self.is_compared = np.abs(self.values) > self.units
        """False for 0 and 1, which equal a sum or a mean too often by coincidence."""
        self.number_counts = count_columns(self.is_compared)

    def compute_sums(
        self, is_data: NDArray[np.bool_], is_boundary: NDArray[np.bool_]
    ) -> list[Sums]:
        """Return each candidate's sums of the rows above it, and of those below it.

        They extend to the nearest candidate with `is_boundary` that is not adjacent, or to the end
        of the table. They include the candidates with `is_data`.
        """
        own_values = np.where(is_data[:, None, None], self.values, np.nan)
        own_sums = Sums(np.nan_to_num(own_values), np.isfinite(own_values).astype(float))
        # Gaps and candidates alternate, so candidate i is at position 2 i + 1.
        positions = 2 * np.arange(len(is_data)) + 1
        run_indices = np.cumsum(np.diff(self.row_indices, prepend=-2) > 1)
        boundaries = np.concatenate([[-1], positions[is_boundary], [2 * len(is_data) + 1]])
        starts = boundaries[np.searchsorted(run_indices[is_boundary], run_indices, "left")] + 1
        stops = boundaries[np.searchsorted(run_indices[is_boundary], run_indices, "right") + 1]
        above, below = [], []
        for gap_terms, own_terms in zip(self.gaps, own_sums, strict=True):
            terms = np.zeros((2 * len(gap_terms), *gap_terms.shape[1:]))
            terms[1::2], terms[2::2] = gap_terms, own_terms
            prefix_sums = terms.cumsum(axis=0)
            above.append(prefix_sums[positions] - prefix_sums[starts])
            below.append(prefix_sums[stops] - prefix_sums[positions + 1])
        return [Sums(*above), Sums(*below)]

    def compute_table_sums(self, is_data: NDArray[np.bool_]) -> Sums:
        """Return each candidate's sums of all other rows, including the candidates `is_data`."""
        above, below = self.compute_sums(is_data, np.zeros_like(is_data))
        return Sums(above.totals + below.totals, above.counts + below.counts)

    def match_sums(self, sums: Sums, max_relative_error: float) -> NDArray[np.bool_]:
        """Return which values equal `sums`, if the terms were rounded to the values' last digit."""
        magnitudes = np.abs(self.values)
        tolerance = np.minimum(self.units * np.sqrt(sums.counts), max_relative_error * magnitudes)
        is_close = np.abs(self.values - sums.totals) <= np.maximum(tolerance, 1e-4 * magnitudes)
        return np.asarray(is_close & self.is_compared)

    def match_means(self, sums: Sums) -> NDArray[np.bool_]:
        """Return which values are the rounded means of the two or more rows in `sums`."""
        errors = np.abs(self.values - sums.totals / sums.counts)
        # A mean of rounded values may differ a little from the rounded mean.
        is_close = errors <= 0.6 * self.units + 1e-9 * np.abs(self.values)
        return np.asarray(is_close & self.is_compared & (sums.counts > 1))


def count_columns(is_match: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Return for each candidate the number of columns that match with either decimal mark."""
    return np.asarray(is_match.any(axis=1).sum(axis=1))


def convert_to_numbers(column: pl.Series) -> NDArray[np.float64]:
    """Return a row of the values of `column`, or NaN, for each decimal mark that matters."""
    if column.dtype.is_numeric():
        return column.cast(pl.Float64).to_numpy(writable=True)[None]
    column = column.cast(pl.String)
    numbers_by_mark = parse_cells(column[:PARSED_ROW_COUNT]).numbers_by_mark
    if len(column) > PARSED_ROW_COUNT:
        # A cast is many times faster than parsing, and suffices unless periods separate thousands.
        with_point, with_comma = numbers_by_mark["."], numbers_by_mark[","]
        if with_comma.count() < with_point.count() or with_comma.equals(with_point):
            numbers = column.cast(pl.Float64, strict=False)
            if numbers.count() == column.count():
                return convert_to_numbers(numbers)
        numbers_by_mark = parse_cells(column).numbers_by_mark
    return np.stack([numbers.to_numpy() for numbers in numbers_by_mark.values()])


def compute_rounding_units(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the place value of the last decimal of each of `values`: 1, 0.1 and so on, or 0."""
    units = np.zeros_like(values)
    for decimals in range(6, -1, -1):
        units[np.round(values, decimals) == values] = 10.0**-decimals
    return units
