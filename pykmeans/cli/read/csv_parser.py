"""Parses delimited text. `parse_records` is the only parser, for the sample and for the data."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import NoReturn

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pykmeans.arrays import scratch
from pykmeans.cli.read import rfc_4180
from pykmeans.cli.read.encoding import count_line_feeds
from pykmeans.cli.read.table import Table

# Normalizing makes several copies of the text, so it works on chunks of about this many bytes.
# A wide table gets larger chunks, since each chunk costs a few calls per column.
MIN_CHUNK_SIZE, CHUNK_SIZE_PER_COLUMN = 1 << 20, 1 << 12
# Only remarks may have more cells than the table, so more such records are an error at once.
MAX_OVERFLOW_COUNT = 1000

# The cells, and the number of lines before each record and after the last one.
type ParsedRecords = tuple[pl.DataFrame, NDArray[np.int64]]


@dataclass
class BodyParser:
    """Parses the records below the header, chunk by chunk."""

    separator: str
    width: int
    line: int
    """The line at which the next chunk starts."""
    is_verbatim: bool = True
    """Whether every chunk so far conformed to RFC 4180."""
    overflow_widths: dict[int, int] = field(default_factory=dict)
    """By line, the number of cells of each record that has more than `width`."""

    def parse_chunk(self, chunk: bytes) -> tuple[pl.DataFrame, NDArray[np.int64]]:
        """Return the text cells of the complete records in `chunk`, and their line numbers."""
        # Short records are padded, so a wide header can multiply the size.
        cell_count = self.width * count_line_feeds(chunk)
        if cell_count > len(chunk) and not scratch.has_memory_for(16 * cell_count):
            raise MemoryError(f"The rows are padded to the header's {self.width:,} columns.")
        verbatim = parse_conforming_csv(chunk, self.separator, self.width)
        cells, line_offsets = verbatim or self.parse_nonconforming_chunk(chunk)
        self.is_verbatim &= bool(verbatim)
        line_numbers = self.line + line_offsets
        self.line = int(line_numbers[-1])
        return cells, line_numbers[:-1]

    def parse_nonconforming_chunk(self, chunk: bytes) -> ParsedRecords:
        """Return the text cells and line offsets of `chunk`, after rewriting it to RFC 4180."""
        part_size = max(MIN_CHUNK_SIZE, CHUNK_SIZE_PER_COLUMN * self.width)
        frames, line_offsets, line = [], [np.zeros(1, np.int64)], self.line
        for part in rfc_4180.iter_chunks([chunk], self.separator, part_size):
            text = rfc_4180.normalize_text(pl.Series([part.decode()]), self.separator, line)
            cells, part_offsets = parse_normalized_csv(text, self.separator, self.width)
            filled_widths = rfc_4180.count_cells(text, self.separator)[1]
            for index in (filled_widths > self.width).arg_true():
                if len(self.overflow_widths) > MAX_OVERFLOW_COUNT:
                    self.reject_overflow(next(iter(self.overflow_widths)))
                self.overflow_widths[int(line + part_offsets[index])] = filled_widths[index]
            frames.append(cells)
            line_offsets.append(line - self.line + part_offsets[1:])
            line += int(part_offsets[-1])
        return pl.concat(frames), np.concatenate(line_offsets)

    def require_overflow_excluded(self, table: Table) -> None:
        """Raise `ValueError` for a record with too many cells, unless it is a remark in `table`."""
        remark_lines = {
            table.line_numbers[index]
            for index, reason in table.excluded_rows.items()
            if reason in ("footer", "text")
        }
        for line in sorted(self.overflow_widths.keys() - remark_lines):
            self.reject_overflow(line)

    def reject_overflow(self, line: int) -> NoReturn:
        """Raise the `ValueError` for the record at `line`, which has too many cells."""
        cell_count = self.overflow_widths[line]
        raise ValueError(f"line {line} has {cell_count} cells, but the table has {self.width}.")


def build_text_schema(width: int) -> pl.Schema:
    """Return the schema of `width` text columns that are named by their index."""
    return pl.Schema({str(index): pl.String() for index in range(width)})


def parse_conforming_csv(body: bytes, separator: str, width: int) -> ParsedRecords | None:
    """Return the text cells and line offsets of the CSV `body`, or None if it is not RFC 4180."""
    if separator == " " or not body:
        return None
    needs_check = b'"' in body or b"\r" in body
    if needs_check and not rfc_4180.is_conforming(pl.Series([body]).cast(pl.String), separator):
        return None
    # polars rejects records of the wrong width, and takes text that starts with `x^` for zlib data.
    with suppress(pl.exceptions.PolarsError, OSError):
        return parse_records(body, separator, width)
    return None


def parse_normalized_csv(text: pl.Series, separator: str, width: int) -> ParsedRecords:
    """Return the cells and line offsets of the CSV `text` from `rfc_4180.normalize_text`.

    Each record is padded or truncated to `width` cells.
    """
    # polars requires the first record to have all columns, so a blank one is prepended.
    content = (separator * (width - 1) + "\n" + text).cast(pl.Binary).item()
    cells, line_offsets = parse_records(content, separator, width, truncate=True)
    return cells[1:], line_offsets[1:] - 1


def parse_records(
    content: bytes, separator: str, width: int, *, truncate: bool = False
) -> ParsedRecords:
    """Return RFC 4180 `content` as `width` text columns, and each record's line offset.

    `truncate` drops any further cells.
    """
    cells = pl.read_csv(
        content,
        has_header=False,
        separator=separator,
        schema=build_text_schema(width),
        truncate_ragged_lines=truncate,
    )
    line_offsets = np.arange(len(cells) + 1)
    if b'"' in content and has_multiline_cells(content, len(cells)):
        line_breaks = cells.select(pl.all().str.count_matches(rfc_4180.LINE_BREAK))
        line_offsets[1:] += line_breaks.sum_horizontal().cum_sum().to_numpy()
    return cells, line_offsets


def has_multiline_cells(content: bytes, record_count: int) -> bool:
    """Whether `content` has more line breaks than those that end its `record_count` records."""
    has_lone_return = b"\r" in content and content.count(b"\r") > content.count(b"\r\n")
    return has_lone_return or count_line_feeds(content) - content.endswith(b"\n") >= record_count
