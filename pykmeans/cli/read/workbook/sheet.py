"""Loads the cells of a worksheet, as text and in their own types."""

import re
from collections import defaultdict
from collections.abc import Iterable
from datetime import timedelta
from functools import cached_property
from typing import Any

import fastexcel
import numpy as np
import polars as pl

from pykmeans.cli.durations import format_durations
from pykmeans.cli.read.workbook.scan import Cell, SheetScan

# How fastexcel converts a date, a time or a duration to text.
TIMESTAMP = r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d"
ONE_DAY, ONE_YEAR = timedelta(days=1), timedelta(days=365)


class Sheet:
    """A worksheet. Its frames start at row 1 and at the first column that has a cell.

    fastexcel loads a column in one type, so a column of several types takes several loads.
    """

    def __init__(self, reader: fastexcel.ExcelReader, name: str, scan: SheetScan) -> None:
        self.reader, self.name, self.scan = reader, name, scan
        sheet = self.load_cells(dtypes="string")
        self.is_visible = sheet.visible == "visible"
        self.first_column = min((c.absolute_index for c in sheet.selected_columns), default=0)
        self.texts = sheet.to_polars()
        self.texts = self.clear_uncalculated_cells(self.texts, 0)
        if scan.milliseconds:
            self.texts = self.texts.with_columns(
                format_durations(durations).fill_null(self.texts[durations.name])
                for durations in self.durations
            )

    def load_cells(self, skip_rows: int = 0, **options: Any) -> fastexcel.ExcelSheet:
        """Return the rows after `skip_rows`, with columns named by their index."""
        sheet: fastexcel.ExcelSheet = self.reader.load_sheet(
            self.name, header_row=None, skip_rows=skip_rows, unnamed_column_prefix="", **options
        )
        return sheet

    def group_rows_by_column(self, cells: Iterable[Cell], first_row: int) -> dict[str, list[int]]:
        """Return by column name the rows of those `cells` that are in `texts` from `first_row`."""
        rows_by_name, (height, width) = defaultdict(list), self.texts.shape
        for row, column in cells:
            if first_row <= row < height and 0 <= column - self.first_column < width:
                rows_by_name[str(column - self.first_column)].append(row)
        return rows_by_name

    def clear_uncalculated_cells(self, cells: pl.DataFrame, first_row: int) -> pl.DataFrame:
        """Return `cells`, which start at `first_row`, with null for formulas without a result."""
        rows_by_name = self.group_rows_by_column(self.scan.uncalculated_cells, first_row)
        return cells.with_columns(
            cells[name].scatter(np.sort(rows) - first_row, None)
            for name, rows in rows_by_name.items()
            if cells[name].count()
        )

    @cached_property
    def floats(self) -> pl.DataFrame:
        """All cells as numbers. As text, fastexcel rounds them to nine decimals."""
        return self.load_cells(dtypes="float").to_polars()

    @cached_property
    def durations(self) -> pl.DataFrame:
        """The times, durations and dates as durations, a date being the time since 1900."""
        if not (milliseconds := self.scan.milliseconds):
            return self.load_cells(dtypes="duration").to_polars()
        durations = self.texts.clear(len(self.texts)).cast(pl.Int64)
        return durations.with_columns(
            durations[name].scatter(
                rows, [milliseconds[row, int(name) + self.first_column] for row in rows]
            )
            for name, rows in self.group_rows_by_column(milliseconds, 0).items()
        ).cast(pl.Duration("ms"))

    def load_typed_cells(self, first_row: int, names: list[str]) -> pl.DataFrame:
        """Return the columns `names` from `first_row` on. One of several types becomes text."""
        guessed = self.clear_uncalculated_cells(self.load_guessed_types(first_row), first_row)
        cells = pl.DataFrame([self.convert_column(guessed[name], first_row) for name in names])
        return self.fill_merged_cells(self.mark_decimal_points(cells, first_row), first_row)

    def load_guessed_types(self, first_row: int) -> pl.DataFrame:
        """Return the rows from `first_row` on, in the column types that fastexcel finds."""
        dtypes: dict[str, str] = {}
        while True:
            try:
                sheet = self.load_cells(first_row, dtypes=dtypes or None, schema_sample_rows=None)
                return sheet.to_polars()
            except fastexcel.FastExcelError as error:
                # It finds none for a column with #NAME?, or with both dates and durations.
                match = re.search(r"could not determine dtype for column (\d+)", str(error))
                if not match or match[1] in dtypes:
                    raise
                dtypes[match[1]] = "string"

    def convert_column(self, guessed: pl.Series, first_row: int) -> pl.Series:
        """Return the column `guessed`, from `first_row` on, in a type that loses no cell."""
        name, texts = guessed.name, self.texts[guessed.name][first_row:]
        if self.scan.milliseconds:
            durations = self.durations[name][first_row:]
            if durations.count() == texts.count() > 0:
                return convert_to_times(durations) if are_times(durations) else durations
        if guessed.dtype == pl.String or guessed.count() != texts.count():
            return self.restore_texts(texts, first_row)
        # A time of day is a timestamp on the first day of the 1900 or 1904 date system.
        if guessed.dtype == pl.Datetime and guessed.dt.year().is_in([1899, 1904]).any():
            durations = self.durations[name][first_row:]
            if are_times(durations):
                return convert_to_times(durations)
            if (durations < ONE_DAY).any():
                return self.restore_texts(texts, first_row)
        return narrow_dtype(guessed)

    def restore_texts(self, texts: pl.Series, first_row: int) -> pl.Series:
        """Return `texts` with all digits of the numbers, and no date in a time or the reverse."""
        name = texts.name
        if (rounded := texts.cast(pl.Float64, strict=False)).count():
            floats = self.floats[name][first_row:]
            texts = texts.zip_with((floats == rounded).fill_null(True), floats.cast(pl.String))
        if texts.str.contains(TIMESTAMP).any():
            durations = self.durations[name][first_row:]
            # Among dates, 1900-01-01 is a date too. Without them, it is 24 hours.
            is_date = durations >= (ONE_DAY if (durations > ONE_YEAR).any() else ONE_YEAR)
            dates = texts.str.strip_suffix(" 00:00:00")
            temporal_texts = dates.zip_with(is_date.fill_null(True), format_durations(durations))
            texts = texts.zip_with(durations.is_null(), temporal_texts)
        return texts

    def mark_decimal_points(self, cells: pl.DataFrame, first_row: int) -> pl.DataFrame:
        """Return `cells` with the number 1.234 as the text 1.2340, if other text has a comma.

        Otherwise a text such as 2,5 would make its point a thousands separator.
        """
        texts = cells.select(pl.col(pl.String))
        is_ambiguous = texts.select(pl.all().str.contains(r"^-?[1-9]\d{0,2}\.\d{3}$"))
        if not any(map(pl.Series.any, is_ambiguous)) or not any(
            column.str.contains(r"\d,\d").any() for column in texts
        ):
            return cells
        # This converts numbers, but not numbers that are stored as text.
        numbers = self.load_cells(first_row, dtypes="datetime").to_polars()
        return cells.with_columns(
            pl.when(is_ambiguous[column.name] & numbers[column.name].is_not_null())
            .then(column + "0")
            .otherwise(column)
            for column in texts
        )

    def fill_merged_cells(self, cells: pl.DataFrame, first_row: int) -> pl.DataFrame:
        """Return `cells`, which start at `first_row`, with a merged cell in each of its rows."""
        row_counts = {cell: count for cell, count in self.scan.merged_rows if count > 1}
        for name, rows in self.group_rows_by_column(row_counts, first_row).items():
            if name in cells:
                # A merged note or gap must not make a row of data out of a blank one.
                is_blank = cells.select(pl.all_horizontal(pl.all().is_null())).to_series()
                indices = np.arange(len(cells))
                for row in rows:
                    start = row - first_row
                    indices[start : start + row_counts[row, int(name) + self.first_column]] = start
                cells = cells.with_columns(cells[name].zip_with(is_blank, cells[name][indices]))
        return cells


def are_times(durations: pl.Series) -> bool:
    """Whether all `durations` could be times of day."""
    return durations.is_between(timedelta(0), ONE_DAY, closed="left").all()


def convert_to_times(durations: pl.Series) -> pl.Series:
    """Return the times of day that are `durations` after midnight."""
    return durations.dt.total_nanoseconds().cast(pl.Time)


def narrow_dtype(column: pl.Series) -> pl.Series:
    """Convert floats to integers and datetimes to dates, if that loses nothing in `column`.

    A workbook has neither type, but --out should write 12 and not 12.0.
    """
    if column.dtype == pl.Float64 and ((column % 1 == 0) & (column.abs() < 2**53)).all():
        return column.cast(pl.Int64)
    if column.dtype == pl.Datetime and (column.dt.truncate("1d") == column).all():
        return column.dt.date()
    return column
