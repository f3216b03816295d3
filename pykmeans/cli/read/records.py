"""The first records of a text file or worksheet, and what their cells look like."""

import re
from typing import NamedTuple

from pykmeans.tables.numbers import is_number_like, is_text

# The sample, from which the separator and the header are detected, is this many nonblank records.
SAMPLE_SIZE = 300
MAX_EXAMINED_COLUMNS = 200


class Record(NamedTuple):
    """One row of a file. It spans several lines if a quoted cell contains a line break."""

    first_line: int
    last_line: int
    cells: list[str]


def measure_filled_width(record: Record) -> int:
    """Return the number of cells of `record` up to and including the last nonblank one."""
    numbers = range(len(record.cells), 0, -1)
    return next((number for number in numbers if record.cells[number - 1].strip()), 0)


def count_text_cells(record: Record) -> int:
    """Return the number of cells of `record` that are neither missing nor like a number."""
    return sum(map(is_text, record.cells))


def is_comment(record: Record) -> bool:
    """Whether `record` starts with "#" and more text, unlike the column name "#" and "#12"."""
    return bool(re.match(r"#[ #]|#.* |#[^\W\d]+:?$", record.cells[0]))


def is_year_row(cells: list[str]) -> bool:
    """Whether the numbers among `cells` are two or more years: in order, or in repeated groups."""
    numbers = list(filter(is_number_like, cells))
    years = [int(cell) for cell in numbers if re.fullmatch(r"(19|20)[0-9][0-9]", cell)]
    distinct_years = list(dict.fromkeys(years))
    is_ordered = sorted(distinct_years) in (distinct_years, distinct_years[::-1])
    return len(numbers) == len(years) > 1 and is_ordered


def drop_comments(sample: list[Record]) -> list[Record]:
    """Return `sample` without its comments, unless it has nothing else."""
    return [record for record in sample if not is_comment(record)] or sample
