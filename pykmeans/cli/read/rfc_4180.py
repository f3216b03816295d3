"""Checks delimited text against RFC 4180, and rewrites text that does not conform.

polars defines the result of parsing only for conforming text. Any separator is allowed here.
A `text` is a series of one string, so that the regular expressions of polars apply to it.
"""

from collections.abc import Iterable, Iterator

import polars as pl

from pykmeans.arrays import scratch

LINE_BREAK = r"\r\n?|\n"
# What stands between the quotes of a quoted cell. A quote in it is doubled.
QUOTED_CONTENT = '(?:[^"]|"")*'


def is_conforming(text: pl.Series, separator: str) -> bool:
    """Whether the quotes and line breaks of CSV `text` follow RFC 4180. Widths are not checked."""
    separator = pl.escape_regex(separator)
    cell = f'(?:"{QUOTED_CONTENT}"|[^"\r\n{separator}]*)'
    return bool(text.str.contains(f"^(?:{cell}(?:{separator}|\r?\n))*{cell}$").item())


def build_lenient_cell_pattern(separator: str) -> str:
    """Return the regular expression for a nonempty CSV cell whose quotes may violate RFC 4180."""
    unquoted = f"[^\r\n{pl.escape_regex(separator)}]"
    return f' *"{QUOTED_CONTENT}"?{unquoted}*|{unquoted}+'


def iter_chunks(blocks: Iterable[bytes], separator: str, chunk_size: int) -> Iterator[bytes]:
    """Yield the UTF-8 CSV text of `blocks` in chunks of whole records, of about `chunk_size`."""
    content, start, window_size = b"", 0, chunk_size
    for block in blocks:
        content, start = content[start:] + block, 0
        while start + window_size < len(content):
            if size := measure_complete_records(content[start : start + window_size], separator):
                yield content[start : start + size]
                start, window_size = start + size, chunk_size
            else:
                window_size *= 2
                if not scratch.has_memory_for(4 * window_size):
                    raise MemoryError("A line is too long, or a quote is not closed.")
    yield content[start:]


def measure_complete_records(window: bytes, separator: str) -> int:
    """Return the byte size of the records that start the CSV text `window` and surely end in it."""
    if b'"' not in window and b"\n" in window:
        return window.rfind(b"\n") + 1
    cell = f"(?:{build_lenient_cell_pattern(separator)})?"
    record = f"(?:{cell}{pl.escape_regex(separator)})*{cell}(?:{LINE_BREAK}|$)"
    # The window may end inside a character. Its last record may be incomplete, and may be
    # followed by an empty match.
    records = pl.Series([window.decode(errors="ignore")]).str.extract_all(record).explode()
    return int(records.head(-2).str.len_bytes().sum())


def normalize_text(text: pl.Series, separator: str, first_line: int | None = None) -> pl.Series:
    """Return CSV `text` rewritten to RFC 4180, with a final line break. Cells keep their lines.

    Lines may end with a carriage return alone. Spaces before a cell are dropped, so a run of
    spaces is one separator. A quote inside an unquoted cell, as in `12" pizza`, is literal.

    A quoted cell is malformed if text follows its closing quote, or if it has none. If
    `first_line` gives the line number at which `text` starts, that raises `ValueError`. Otherwise
    the cell is accepted, as it must be in a title or under a separator that is only a candidate.
    """
    text = text.str.strip_chars_start(" ").str.strip_suffix("\n") + "\n"
    if not text.str.contains('"', literal=True).item():
        return normalize_whitespace(text, separator)

    # A token is either a run of cells without quotes, or one cell with quotes.
    token = f'[^"]*[\r\n{pl.escape_regex(separator)}]|{build_lenient_cell_pattern(separator)}'
    tokens = text.str.extract_all(token).explode()
    has_quote = tokens.str.contains('"', literal=True)
    runs = normalize_whitespace(tokens.filter(~has_quote), separator)
    cells = tokens.filter(has_quote).str.strip_chars_start(" ")
    cell_indices = has_quote.arg_true()
    is_invalid = ~cells.str.contains(f'^"{QUOTED_CONTENT}"$')
    if is_invalid.any():
        malformed_indices = cell_indices.filter(is_invalid & cells.str.starts_with('"'))
        if first_line is not None and len(malformed_indices):
            line_count = tokens[: malformed_indices[0]].str.count_matches(LINE_BREAK).sum()
            raise ValueError(f"line {first_line + line_count}: a quote is not closed properly.")
        cells.scatter(is_invalid.arg_true(), quote_cells(cells.filter(is_invalid)))

    tokens.scatter((~has_quote).arg_true(), runs).scatter(cell_indices, cells.replace('""', ""))
    # The line break that was appended is inside the last cell if that has no closing quote.
    return tokens.str.join().str.strip_suffix("\n") + "\n"


def normalize_whitespace(runs: pl.Series, separator: str) -> pl.Series:
    """Convert line breaks to line feeds in `runs` of unquoted cells, and drop leading spaces."""
    line_end = " +\n *|\n +" if separator == " " else "\n +"
    runs = runs.str.replace_all(r"\r\n?", "\n").str.replace_all(line_end, "\n")
    return runs.str.replace_all(f"{pl.escape_regex(separator)} +", separator)


def quote_cells(cells: pl.Series) -> pl.Series:
    """Return `cells` as valid quoted cells. Quotes after a leading quoted part are literal."""
    quoted_part = f'^"({QUOTED_CONTENT})"?'
    content = cells.str.extract(quoted_part).fill_null("")
    remainder = cells.str.replace(quoted_part, "").str.replace_all('"', '""', literal=True)
    return '"' + content + remainder + '"'


def count_cells(text: pl.Series, separator: str) -> tuple[pl.Series, pl.Series]:
    """Return each CSV record's cell count, with and without trailing blank cells, as two series.

    `text` is a result of `normalize_text`.
    """
    # Quoted text may contain separators, so it is reduced to one quote, or to nothing if blank.
    masked = text.str.replace_all(r'"\s*(?:"|[^"\s][^"]*("))', "$1").str.strip_suffix("\n")
    records = masked.str.split("\n").explode()
    filled_records = records.str.replace(rf"[\s{pl.escape_regex(separator)}]+$", "")
    return (
        records.str.count_matches(separator, literal=True) + 1,
        filled_records.str.count_matches(separator, literal=True) + 1,
    )
