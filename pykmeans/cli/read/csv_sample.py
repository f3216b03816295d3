"""Splits the first lines of delimited text into records, from which its layout is detected."""

import io
import re
from collections.abc import Iterator
from itertools import islice

import polars as pl

from pykmeans.cli.read import rfc_4180
from pykmeans.cli.read.csv_parser import parse_normalized_csv
from pykmeans.cli.read.records import (
    SAMPLE_SIZE,
    Record,
    count_text_cells,
    drop_comments,
    is_year_row,
)
from pykmeans.cli.read.separator import DEFAULT_SEPARATOR, SEPARATORS, detect_separator
from pykmeans.tables.numbers import is_text

MAX_COLUMNS = 20_000
# Excel's first line, such as `sep=;`.
SEPARATOR_DECLARATION = re.compile(rb'"?sep=([\t -!#-~])"?[,;\t]*[\r\n]', re.IGNORECASE)


def read_sample_with_separator(head: bytes, *, is_complete: bool) -> tuple[str, list[Record]]:
    """Return the separator of the text that starts with `head`, and its first records.

    Unless `is_complete`, the last line of `head` may be cut off.
    """
    if not is_complete:
        head = head[: max(head.rfind(b"\n"), head.rfind(b"\r")) + 1]
        if not head:
            raise MemoryError("The first line is too long.")
    if declaration := SEPARATOR_DECLARATION.match(head):
        separator = declaration[1].decode()
        return separator, read_sample(head, separator)[1:]
    candidates = [separator for separator in SEPARATORS if separator.encode() in head]
    samples = {separator: read_sample(head, separator) for separator in candidates}
    separator = detect_separator(samples)
    return separator, samples.get(separator) or read_sample(head, DEFAULT_SEPARATOR)


def iter_lines(content: bytes) -> Iterator[str]:
    """Yield the lines of UTF-8 `content`, each with its original line break."""
    return io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")


def read_sample(content: bytes, separator: str, line_count: int = SAMPLE_SIZE + 20) -> list[Record]:
    """Return the first `SAMPLE_SIZE` nonblank CSV records. `line_count` lines are tried first."""
    lines = list(islice(iter_lines(content), line_count))
    text = rfc_4180.normalize_text(pl.Series(["".join(lines)]), separator)
    widths = rfc_4180.count_cells(text, separator)[0].to_list()
    # Cells beyond the limit are counted for the error message, but not parsed.
    cells, line_offsets = parse_normalized_csv(text, separator, min(max(widths), MAX_COLUMNS + 1))
    records = []
    for index, (row, width) in enumerate(zip(cells.iter_rows(), widths, strict=True)):
        record_cells = [cell or "" for cell in row[:width]] + [""] * (width - len(row))
        if any(map(str.strip, record_cells)):
            first_line, last_line = int(line_offsets[index]) + 1, int(line_offsets[index + 1])
            records.append(Record(first_line, last_line, record_cells))
    # The last record may be incomplete, unless the content has ended.
    if len(records) > SAMPLE_SIZE or len(lines) < line_count:
        return records[:SAMPLE_SIZE]
    return read_sample(content, separator, 4 * line_count)


def align_header(sample: list[Record], separator: str, head: bytes) -> list[Record]:
    """Return `sample` with one cell for each column in the headers that NumPy and R write.

    numpy.savetxt starts its header with "# ". R's write.table has no name for the row names.
    """
    if separator == " ":
        sample = [
            record._replace(cells=[" ".join(record.cells[:2]), *record.cells[2:]])
            if record.cells[0] == "#"
            else record
            for record in sample
        ]
    if len(records := drop_comments(sample)) < 2:
        return sample
    names, *rows = records
    # Between commas, one more cell is more often a number with a decimal comma. R quotes names.
    if separator == "," and not head.startswith(b'"'):
        return sample
    row_names = [record.cells[0] for record in rows]
    has_row_names = (
        count_text_cells(names) == len(names.cells)
        and all(len(record.cells) == len(names.cells) + 1 for record in rows)
        and any(record.cells[-1] for record in rows)
        and len(set(row_names)) == len(rows)
        and all(is_text(name) or name.isdecimal() for name in row_names)
        and count_text_cells(rows[0]) <= max(map(count_text_cells, rows[1:] or rows))
        and not is_year_row(rows[0].cells)
    )
    aligned_names = names._replace(cells=["", *names.cells])
    return [aligned_names if has_row_names and record is names else record for record in sample]
