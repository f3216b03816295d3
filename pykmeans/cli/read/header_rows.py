"""Joins a header of several rows, such as years above names, into one row of column names."""

from collections.abc import Sequence
from itertools import pairwise, zip_longest

from pykmeans.cli.read.records import (
    MAX_EXAMINED_COLUMNS,
    Record,
    count_text_cells,
    is_comment,
    measure_filled_width,
)
from pykmeans.tables.numbers import is_number_like, is_text

MAX_HEADER_ROWS = 4


def join_records(records: list[Record]) -> Record:
    """Return the rows `records` of a header as one record of column names."""
    if len(records) == 1:
        return records[0]
    names = join_header_rows([record.cells for record in records])
    return Record(records[0].first_line, records[-1].last_line, names)


def join_header_rows(rows: Sequence[list[str]]) -> list[str]:
    """Return for each column its distinct cells in `rows`, from the top, joined by spaces."""
    columns = [[cell.strip() for cell in cells] for cells in zip_longest(*rows, fillvalue="")]
    for left, column in pairwise(columns):
        for level in range(len(rows) - 1):
            # A merged cell is saved in the first of its columns, and spans those with names below.
            has_names_below = any(left[level + 1 :]) and any(column[level + 1 :])
            if not column[level] and has_names_below and left[:level] == column[:level]:
                column[level] = left[level]
    return [" ".join(dict.fromkeys(filter(None, column))) for column in columns]


def count_unnamed_columns(names: list[str], columns: Sequence[int]) -> int:
    """Return how many of `columns` have a blank name in `names`, or repeat an earlier name."""
    return len(columns) - len({names[i].strip() for i in columns if i < len(names)} - {""})


def extend_header(
    sample: list[Record], header: Record, columns: list[int], numeric_columns: list[int]
) -> Record:
    """Return `header`, joined with the fewest adjacent records that name the most of `columns`."""

    def has_names(record: Record) -> bool:
        # A title has only its first cell.
        return measure_filled_width(record) > columns[0] + 1 and not is_comment(record)

    def is_lower_row(record: Record) -> bool:
        cells = record.cells[:MAX_EXAMINED_COLUMNS]
        has_text = any(is_text(cells[index]) for index in numeric_columns if index < len(cells))
        return has_text and has_names(record) and not any(map(is_number_like, cells))

    def rank_span(records: list[Record]) -> tuple[int, int]:
        return count_unnamed_columns(join_records(records).cells, columns), len(records)

    index = first = last = sample.index(header)
    while (
        first > max(0, index - MAX_HEADER_ROWS + 1)
        and sample[first - 1].last_line + 1 == sample[first].first_line
        and has_names(sample[first - 1])
    ):
        first -= 1
    while last + 1 < min(len(sample) - 1, first + MAX_HEADER_ROWS) and is_lower_row(
        sample[last + 1]
    ):
        last += 1
    if pandas_header := join_pandas_header(sample[first : last + 1], sample[last + 1 :]):
        return pandas_header
    spans = (
        sample[start : stop + 1]
        for start in range(index, first - 1, -1)
        for stop in range(index, last + 1)
    )
    return join_records(min(spans, key=rank_span))


def join_pandas_header(levels: list[Record], later_records: list[Record]) -> Record | None:
    """Return the header if pandas wrote it: column `levels` above a row of the index's names."""
    if len(levels) < 2 or len(later_records) < 2:
        return None
    index_record = later_records[0]
    index_width = measure_filled_width(index_record)
    level_names = [record.cells[0] for record in levels]
    is_pandas_header = (
        count_text_cells(index_record) == index_width
        and all(len(record.cells) == len(index_record.cells) > index_width for record in levels)
        and all(all(r.cells[index_width:]) and not any(r.cells[1:index_width]) for r in levels)
        and (not any(level_names) or len(set(level_names)) == len(levels))
        # A section title has the same form, but others follow it.
        and not any(measure_filled_width(record) == index_width for record in later_records[1:-1])
    )
    if not is_pandas_header:
        return None
    names = index_record.cells[:index_width] + join_records(levels).cells[index_width:]
    return Record(levels[0].first_line, index_record.last_line, names)
