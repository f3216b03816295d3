"""Converts columns of a table to numbers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pykmeans.cli.read.column_stats import ColumnStats, TextColumnStats
from pykmeans.cli.read.data_cells import (
    RowCounter,
    describe_cell,
    read_sample,
    stack_frames,
)
from pykmeans.cli.read.decimal_marks import MarkEvidence, compute_sample_stats, resolve_decimal_mark
from pykmeans.cli.read.table import Table
from pykmeans.tables.numbers import ParsedCells, parse_cells

TEXT_DTYPES = (pl.String, pl.Categorical, pl.Enum)


class Batch:
    """The `cells` from `first_row` on, with a cache so that no column is converted twice."""

    def __init__(self, first_row: int, cells: pl.DataFrame) -> None:
        self.first_row = first_row
        self.cells = cells.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String))
        self.parsed_columns: dict[int, ParsedCells] = {}
        # The columns in which every cell can be cast to float64, which is faster than parsing.
        self.cast_columns: dict[int, pl.Series] = {}
        floats = self.cells.select(pl.all().cast(pl.Float64, strict=False))
        for column, numbers in zip(self.cells, floats, strict=True):
            if column.dtype == pl.String and numbers.null_count() > column.null_count():
                numbers = column.str.strip_chars().cast(pl.Float64, strict=False)
            if column.dtype != pl.String or numbers.null_count() == column.null_count():
                self.cast_columns[int(column.name)] = numbers

    def parse_column(self, index: int) -> ParsedCells:
        """Return text column `index` as numbers under each decimal mark. The result is cached."""
        if index not in self.parsed_columns:
            self.parsed_columns[index] = parse_cells(self.cells[str(index)])
        return self.parsed_columns[index]

    def convert_column(self, index: int, decimal_mark: str | None) -> pl.Series:
        """Return column `index` as numbers: parsed with `decimal_mark`, or cast if that is None."""
        if decimal_mark:
            return self.parse_column(index).numbers_by_mark[decimal_mark].alias(str(index))
        return self.cast_columns[index].alias(str(index))

    def has_period(self, index: int) -> bool:
        """Whether any cell of text column `index` contains a period."""
        return self.cells[str(index)].str.contains(".", literal=True).any()


class NumberReader:
    """Reads the columns `column_indices` of `table` as numbers.

    The constructor scans them into `stats`, by column index, and sets `table.decimal_mark`.
    `requested_mark` is the decimal mark from --decimal, or None to detect it. `model_marks` are
    those of a saved model, by column index.
    """

    def __init__(
        self,
        table: Table,
        column_indices: Sequence[int],
        requested_mark: str | None,
        model_marks: Mapping[int, str | None] | None = None,
    ) -> None:
        self.table, self.model_marks = table, model_marks or {}
        self.cached_batch: Batch | None = None
        self.dtypes = [pl.Float64()] * table.column_count if table.is_array else table.dtypes
        # The sample has all text columns, so that no result depends on `column_indices`.
        text_indices = [index for index, dtype in enumerate(self.dtypes) if dtype in TEXT_DTYPES]
        self.text_sample = read_sample(table, text_indices).cast(pl.String)
        self.sample_stats = compute_sample_stats(self.text_sample)
        table_marks = {stats.shown_mark for stats in self.sample_stats.values() if stats.shown_mark}
        self.evidence = MarkEvidence(requested_mark, table_marks)
        table.decimal_mark = requested_mark or self.evidence.table_mark or "."

        convertible = list(filter(self.can_hold_numbers, column_indices))
        stats = self.scan_cast_columns(convertible)
        stats |= self.scan_text_columns([index for index in convertible if index not in stats])
        self.stats = {
            index: stats.get(index) or ColumnStats(invalid_cells=RowCounter(table.row_count))
            for index in column_indices
        }

    def can_hold_numbers(self, index: int) -> bool:
        """Whether the type of column `index`, and its sample if it is text, allow numbers."""
        if index in self.sample_stats:
            # The model's columns are always scanned, for the position of the first invalid cell.
            return index in self.model_marks or not self.sample_stats[index].is_text
        return self.dtypes[index].is_numeric() or self.dtypes[index] in (pl.Boolean, pl.Null)

    def iter_batches(self, column_indices: list[int]) -> Iterator[Batch]:
        """Yield the given columns in batches of rows. A data frame's single batch is cached.

        The first call must therefore request every column that a later call needs.
        """
        if self.cached_batch:
            yield self.cached_batch
        elif column_indices:
            for first_row, cells in self.table.iter_batches(column_indices):
                batch = Batch(first_row, cells)
                if isinstance(self.table.cells, pl.DataFrame):
                    self.cached_batch = batch
                yield batch

    def may_have_thousands_periods(self, index: int) -> bool:
        """Whether a period in column `index` may separate thousands, which a cast would misread."""
        if index not in self.sample_stats or self.evidence.requested_mark == ".":
            return False
        sample = self.sample_stats[index]
        return self.evidence.requested_mark == "," or (
            sample.shown_mark != "."
            and (
                sample.has_integers
                or self.table.separator == ";"
                or "," in (*self.evidence.table_marks, self.model_marks.get(index))
            )
        )

    def scan_cast_columns(self, column_indices: list[int]) -> dict[int, ColumnStats]:
        """Return `ColumnStats` by index for the columns that cast to numbers without parsing."""
        own_marks = {index: sample.shown_mark for index, sample in self.sample_stats.items()}
        requested_mark, table_mark = self.evidence.requested_mark, self.evidence.table_mark
        stats = {
            index: ColumnStats(shown_mark=requested_mark or own_marks.get(index) or table_mark)
            for index in column_indices
        }
        for batch in self.iter_batches(column_indices):
            stats = {
                index: stats[index]
                for index in stats
                if index in batch.cast_columns
                and not (self.may_have_thousands_periods(index) and batch.has_period(index))
            }
            for index, column_stats in stats.items():
                column_stats.add_batch(batch.first_row, batch.cast_columns[index])
        return stats

    def scan_text_columns(self, column_indices: list[int]) -> dict[int, ColumnStats]:
        """Parse the text columns `column_indices`, and return their statistics by index."""
        text_stats = {index: TextColumnStats() for index in column_indices}
        for batch in self.iter_batches(column_indices):
            for index, column_stats in text_stats.items():
                column_stats.add_batch(batch.first_row, batch.parse_column(index))
        stats = {}
        for index, column_stats in text_stats.items():
            evidence = self.evidence._replace(model_mark=self.model_marks.get(index))
            stats[index] = resolve_decimal_mark(self.table, index, column_stats, evidence)
            if message := describe_mixed_units(self.table, index, column_stats):
                stats[index] = replace(stats[index], error_message=message)
        return stats

    def validate_column(self, index: int, remedy: str = "Correct the cell.") -> None:
        """Raise `ValueError` unless column `index` is unambiguous numbers, and add its note.

        `remedy` ends the message for a cell that is not a number.
        """
        stats = self.stats[index]
        if stats.error_message:
            raise ValueError(stats.error_message)
        if count := stats.invalid_cells.count:
            cell = describe_cell(self.table, stats.invalid_cells.first_index, index)
            total = f" ({count:,} such cells)" if count > 1 else ""
            if count == 1 < stats.number_count and not stats.invalid_cells.first_index:
                remedy += " If that row holds units, delete it."
            raise ValueError(f"{cell} is not a number{total}. {remedy}")
        if stats.note and stats.note not in self.table.notes:
            self.table.notes.append(stats.note)

    def iter_frames(self, column_indices: list[int]) -> Iterator[pl.DataFrame]:
        """Yield the given columns as numbers, in batches; missing and unparsable cells are null."""
        marks = {index: self.stats[index].parsing_mark for index in column_indices}
        for batch in self.iter_batches(column_indices):
            yield pl.DataFrame([batch.convert_column(index, mark) for index, mark in marks.items()])

    def read_column(self, index: int) -> NDArray[np.float64]:
        """Return column `index` as a 1-D array; missing and unparsable cells are NaN."""
        return stack_frames(self.iter_frames([index]), (self.table.row_count, 1))[:, 0]


def describe_mixed_units(table: Table, column_index: int, stats: TextColumnStats) -> str:
    """Return an error message if a column mixes currencies, or percentages and amounts, else ""."""
    if len(stats.currency_symbols) > 1:
        symbols = " and ".join(sorted(stats.currency_symbols))
        return f'column "{table.column_names[column_index]}" mixes the currencies {symbols}.'
    if not (stats.percentages.count and stats.non_percentages.count):
        return ""
    is_sign_missing = stats.non_percentages.count <= stats.percentages.count
    cells = stats.non_percentages if is_sign_missing else stats.percentages
    return (
        f"{describe_cell(table, cells.first_index, column_index)} has "
        f"{'no' if is_sign_missing else 'a'} percent sign, unlike other cells of the column. "
        "Write all of them in one way."
    )
