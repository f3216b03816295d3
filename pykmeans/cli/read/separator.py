"""Detects the separator of a text file, by comparing how each candidate splits its sample."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from pykmeans.cli.read.records import Record
from pykmeans.tables.numbers import is_number_like

# In order of preference: a comma may also be a decimal mark, and a space a part of a name.
SEPARATORS = "\t;|, "
# For a single column, whose numbers may contain commas and spaces.
DEFAULT_SEPARATOR = ";"
MAX_SCORED_COLUMNS = 50


class SplitScore(NamedTuple):
    """Statistics of the records that have the most frequent number of cells."""

    record_count: int
    number_count: int
    is_all_numbers: bool


def count_numbers(record: Record) -> int:
    """Count the cells that are like numbers. A trailing comma is a separator, as in `1, 2`."""
    cells = record.cells[:MAX_SCORED_COLUMNS]
    return sum(is_number_like(cell) and not cell.endswith(",") for cell in cells)


def score_separator(sample: list[Record]) -> SplitScore | None:
    """Return a `SplitScore` of how evenly a candidate separator split the records `sample`.

    The result is None if the typical record is a single cell.
    """
    counts = [(len(record.cells), count_numbers(record)) for record in sample]
    frequencies = Counter(width for width, number_count in counts if number_count)
    frequencies = frequencies or Counter(width for width, _ in counts)
    typical_width = max(frequencies, key=lambda width: (frequencies[width], width), default=0)
    if typical_width <= 1:
        return None
    number_counts = [number_count for width, number_count in counts if width == typical_width]
    cell_count = frequencies[typical_width] * min(typical_width, MAX_SCORED_COLUMNS)
    return SplitScore(len(number_counts), sum(number_counts), sum(number_counts) == cell_count)


def detect_separator(samples: Mapping[str, list[Record]]) -> str:
    """Return the first separator that yields the most records of equal width, or most numbers.

    `samples` maps each candidate, in order of preference, to the sample as split by it.
    """
    scores = {
        separator: score
        for separator, sample in samples.items()
        if (score := score_separator(sample))
    }
    if space_score := scores.get(" "):
        # Spaces take precedence over commas only if they yield nothing but numbers: `1,5 2,5`.
        if space_score.is_all_numbers:
            scores.pop(",", None)
        elif len(scores) > 1 or not space_score.number_count:
            del scores[" "]
    max_records = max((score.record_count for score in scores.values()), default=0)
    max_numbers = max((score.number_count for score in scores.values()), default=0)
    for separator, score in scores.items():
        is_regular = score.record_count == max_records and (score.number_count or not max_numbers)
        if is_regular or score.number_count >= 0.8 * max_numbers > 0:
            return separator
    return DEFAULT_SEPARATOR
