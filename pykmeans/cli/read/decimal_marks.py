"""Decides the decimal mark of a column of text."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from pykmeans.cli.read.column_stats import ColumnStats, TextColumnStats
from pykmeans.cli.read.data_cells import describe_cell
from pykmeans.cli.read.table import Table
from pykmeans.tables.numbers import choose_majority_mark, parse_cells

# By decimal mark.
THOUSANDS_NOTES = {
    ".": "Numbers like 1,234 were read as thousands. If they are not, use --decimal comma.",
    ",": "Numbers like 1.234 were read as thousands. If they are not, use --decimal point.",
}
DECIMALS_NOTE = "Numbers like 1.234 were read as decimals. If they are not, use --decimal comma."
# Lists such as "1,2" and "1,2,4" do not show a decimal mark.
MIN_NUMBER_FRACTION = 0.9
# A sample with this many filled cells, and nearly no numbers, spares the scan of a whole column.
MIN_TEXT_SAMPLE_SIZE = 200
MIN_MAGNITUDE_COUNT = 5


class SampleStats(NamedTuple):
    """What the sample of one text column shows."""

    shown_mark: str | None
    has_integers: bool
    """Whether some cell other than 0 has the same value with either decimal mark."""
    is_text: bool


def compute_sample_stats(sample: pl.DataFrame) -> dict[int, SampleStats]:
    """Return the `SampleStats` of each column of the text frame `sample`, by column index."""
    if sample.is_empty():
        return dict.fromkeys(map(int, sample.columns), SampleStats(None, False, False))
    # All columns are parsed at once, since a table may have thousands.
    cells = parse_cells(pl.concat(sample.get_columns(), rechunk=True))

    def split_columns(values: ArrayLike) -> NDArray[Any]:
        return np.reshape(values, (sample.width, -1))

    with_point, with_comma = (
        np.abs(split_columns(cells.numbers_by_mark[mark].to_numpy())) for mark in ".,"
    )
    filled_counts = (~split_columns(cells.is_missing.to_numpy())).sum(axis=1)
    number_counts = (~np.isnan(np.fmin(with_point, with_comma))).sum(axis=1)
    has_integers = ((with_point == with_comma) & (with_point > 0)).any(axis=1)
    exclusive_counts = {
        mark: split_columns(cells.find_exclusive_cells(mark)).sum(axis=1).tolist() for mark in ".,"
    }
    stats = {}
    for column, name in enumerate(sample.columns):
        mark = choose_majority_mark({m: counts[column] for m, counts in exclusive_counts.items()})
        if not mark and has_integers[column]:
            mark = infer_mark_from_magnitudes(with_point[column], with_comma[column])
        number_fraction = number_counts[column] / max(filled_counts[column], 1)
        stats[int(name)] = SampleStats(
            mark if number_fraction >= MIN_NUMBER_FRACTION else None,
            has_integers[column],
            filled_counts[column] >= MIN_TEXT_SAMPLE_SIZE
            and number_fraction <= 1 - MIN_NUMBER_FRACTION,
        )
    return stats


def infer_mark_from_magnitudes(
    with_point: NDArray[np.float64], with_comma: NDArray[np.float64]
) -> str | None:
    """Return the decimal mark if a column's ambiguous cells must have thousands, or else None.

    The arguments are its magnitudes with each mark. If 12.669 and 7.057 had decimals beside 214 and
    850, then all of the column's largest values would be integers, and all others not.
    """
    integers = with_point[with_point == with_comma]
    for mark, as_decimals, as_thousands in (
        (",", with_point, with_comma),
        (".", with_comma, with_point),
    ):
        decimals = as_decimals[as_decimals < as_thousands]
        if len(decimals) >= MIN_MAGNITUDE_COUNT and integers.max() < 1000:
            larger_integers = integers[integers > max(decimals.max(), 100)]
            return mark if len(set(larger_integers)) >= MIN_MAGNITUDE_COUNT else None
    return None


class MarkEvidence(NamedTuple):
    """What is known of a column's decimal mark, apart from the column's own cells."""

    requested_mark: str | None
    """The value of --decimal."""
    table_marks: set[str]
    """The marks that the columns of the table show, whether or not they are clustered."""
    model_mark: str | None = None

    @property
    def table_mark(self) -> str | None:
        """The mark on which the columns of the table agree, if they do."""
        return min(self.table_marks) if len(self.table_marks) == 1 else None


def resolve_decimal_mark(
    table: Table, column_index: int, stats: TextColumnStats, evidence: MarkEvidence
) -> ColumnStats:
    """Return a column's statistics under its decimal mark, with an error if that is ambiguous.

    --decimal decides first, then the column's cells, the other columns, the model and the
    separator.
    """
    column_mark = evidence.requested_mark or choose_majority_mark(stats.exclusive_counts)
    mark = shown_mark = column_mark or evidence.table_mark
    note = error_message = ""
    if stats.ambiguous_cells.count and not column_mark:
        if evidence.model_mark:
            mark = evidence.model_mark if mark in (None, evidence.model_mark) else None
        elif not mark and is_point_implied(table, stats, evidence):
            mark = "."
            note = DECIMALS_NOTE if stats.has_ambiguous_period and stats.has_short_integer else ""
        if not mark:
            cause = ": the other columns and the model disagree" if evidence.table_mark else ""
            error_message = (
                f"{describe_cell(table, stats.ambiguous_cells.first_index, column_index)} may have "
                f"decimals or thousands{cause}. "
                "Name the decimal mark with --decimal point or --decimal comma."
            )
        elif stats.has_ambiguous_period != (mark == "."):
            note = THOUSANDS_NOTES[mark]
    column_stats = stats.stats_by_mark[mark or "."]
    return replace(column_stats, shown_mark=shown_mark, error_message=error_message, note=note)


def is_point_implied(table: Table, stats: TextColumnStats, evidence: MarkEvidence) -> bool:
    """Whether the separator of `table` implies a decimal point for a column's ambiguous cells."""
    is_comma_separated = table.separator == "," and table.line_unit == "line"
    if not stats.has_ambiguous_period:
        return is_comma_separated and not evidence.table_marks
    resembles_thousands = stats.has_trailing_zero and stats.has_short_integer
    return is_comma_separated or not (table.separator == ";" or resembles_thousands)
