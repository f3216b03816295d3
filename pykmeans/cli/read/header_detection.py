"""Detects the header among the first records of a table, from the text above its numbers."""

import re
from collections import Counter
from collections.abc import Callable
from itertools import pairwise

from pykmeans.cli.read.header_rows import count_unnamed_columns, extend_header
from pykmeans.cli.read.records import (
    MAX_EXAMINED_COLUMNS,
    Record,
    count_text_cells,
    drop_comments,
    is_comment,
    is_year_row,
    measure_filled_width,
)
from pykmeans.formatting import format_count
from pykmeans.tables.numbers import is_number_like, is_text

# A table starts within this many records, if numbers precede it.
MAX_TITLE_COUNT = 30


def detect_header(sample: list[Record]) -> Record | None:
    """Return the record that has text above the numeric columns, or None if there is none.

    An invalid first row of data is an error later, and is not skipped here.
    """
    data_records = select_data_records(sample)
    width = max(map(measure_filled_width, data_records))
    numeric_columns = find_numeric_columns(data_records, min(width, MAX_EXAMINED_COLUMNS))
    if not numeric_columns:
        wide_records = [record for record in sample if measure_filled_width(record) >= width]
        return min(wide_records, key=is_comment)

    def get_numeric_cells(record: Record) -> list[str]:
        cells = record.cells
        return [cells[index].strip() for index in numeric_columns if index < len(cells)]

    def is_mostly(predicate: Callable[[str], bool], record: Record) -> bool:
        match_count = sum(map(predicate, get_numeric_cells(record)))
        return 2 * match_count >= len(numeric_columns) and measure_filled_width(record) > width / 2

    def is_text_only(record: Record) -> bool:
        return all(map(is_text, get_numeric_cells(record))) and is_mostly(is_text, record)

    def is_all_text(record: Record) -> bool:
        return count_text_cells(record) >= width and not is_comment(record)

    # A record of only text starts the table if it follows a blank line, or only narrower records.
    # Numbers above it are metadata.
    starts = [
        record
        for previous, record in pairwise(sample[:MAX_TITLE_COUNT])
        if record.first_line > previous.last_line + 1
    ] + [next(record for record in sample if measure_filled_width(record) >= width)]
    table_start = next(filter(is_all_text, starts), sample[0])
    preamble: list[Record] = []
    for first_data_record in sample:
        is_above_table = first_data_record.first_line < table_start.first_line
        if (
            is_mostly(is_number_like, first_data_record)
            and not is_mostly(is_text, first_data_record)
            and not (is_above_table and not any(map(is_all_text, preamble)))
            and not (is_comment(first_data_record) and first_data_record not in data_records)
        ):
            break
        preamble.append(first_data_record)

    # A row of group names or of units has fewer text cells than the header. A comment is the
    # header only if it is the last line with text, as in the files of numpy.savetxt.
    cell_count = len(data_records[-1].cells)
    candidates = [record for record in preamble if is_mostly(is_text, record)]
    header = max(
        [record for record in candidates[:-1] if not is_comment(record)] + candidates[-1:],
        key=lambda r: (len(r.cells) == cell_count, count_text_cells(r), r is table_start),
        default=None,
    )
    columns = [
        index
        for index in range(min(width, MAX_EXAMINED_COLUMNS))
        if any("".join(record.cells[index : index + 1]).strip() for record in data_records)
    ]
    later_records = sample[len(preamble) + 1 :]
    if (
        is_year_row(get_numeric_cells(first_data_record))
        and not any(is_year_row(get_numeric_cells(record)) for record in later_records)
        and not (header and not count_unnamed_columns(header.cells, numeric_columns))
    ):
        header = first_data_record
    elif not header and count_unnamed_columns(first_data_record.cells, numeric_columns):
        # Numbers that repeat, or span several columns, may stand above the names.
        header = next((r for r in later_records[:1] if is_text_only(r)), None)
    if header:
        return extend_header(sample, header, columns, numeric_columns)

    for record in reversed(preamble):
        if count_text_cells(record) and len(record.cells) < width and not is_comment(record):
            names = format_count(measure_filled_width(record), "name")
            raise ValueError(
                f"line {record.first_line} has {names}, but the rows below have {width} cells. "
                "Name each column, or give the header's line with --header."
            )
    first_record = min(sample, key=is_comment)
    first_cells, line = get_numeric_cells(first_record), first_record.first_line
    later_cells = {cell for record in sample if record is not first_record for cell in record.cells}
    has_unique_text = any(is_text(cell) and cell not in later_cells for cell in first_record.cells)
    if any(map(is_text, first_cells)) or is_like_integer_names(first_cells, has_unique_text):
        raise ValueError(
            f"line {line} may be a header or a row of data. "
            f"Say which with --header {line} or --header 0."
        )
    return None


def select_data_records(sample: list[Record]) -> list[Record]:
    """Return records from late in `sample`, without the remarks that may follow a table."""
    records = drop_comments(sample)
    wide_records = [record for record in records if measure_filled_width(record) > 1]
    records = wide_records if 4 * len(wide_records) > len(records) + 2 else records
    records = records[len(records) // 2 :][-30:]
    cell_counts = Counter(len(record.cells) for record in records)
    typical_records = [r for r in records if 2 * cell_counts[len(r.cells)] > len(records)]
    return typical_records or records


def find_numeric_columns(records: list[Record], width: int) -> list[int]:
    """Return the column indices below `width` with numbers, and no more text than numbers."""
    rows = [(record.cells + [""] * width)[:width] for record in records]
    return [
        index
        for index, column in enumerate(zip(*rows, strict=True))
        if sum(map(is_number_like, column)) >= max(1, sum(map(is_text, column)))
    ]


def is_like_integer_names(cells: list[str], has_unique_text: bool) -> bool:
    """Whether `cells` could be column names such as indices, ages or wavelengths.

    They must be ascending integers. They must also be evenly spaced, as in `0,1,2`, unless their
    record has a text that occurs in no other (`has_unique_text`), as in `sample,400,550`.
    """
    if not all(re.fullmatch("[0-9]{1,9}", cell) for cell in cells):
        return False
    steps = {int(right) - int(left) for left, right in pairwise(cells)}
    return min(steps, default=1) > 0 and (has_unique_text or (len(cells) > 2 and len(steps) == 1))
