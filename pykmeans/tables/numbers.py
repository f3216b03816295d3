"""Converts text cells to numbers, by the grammar of `number_grammar`."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pykmeans.tables.cell_text import MISSING_MARKERS, normalize_text
from pykmeans.validation import number_grammar as grammar
from pykmeans.validation.number_grammar import THOUSANDS_MARKS

NUMERAL = re.compile("|".join(map(grammar.build_numeral_pattern, THOUSANDS_MARKS)))
# Such a cell is an invalid number, or a date as in 01.02.2026, and so not a column name.
MALFORMED_NUMERAL = re.compile(r"[-+]?([.,]?\d[\d.,]*|inf(inity)?)")


class ParsedCells(NamedTuple):
    """A column of text cells, parsed once with each decimal mark."""

    numbers_by_mark: dict[str, pl.Series]
    """Null where a cell is not a number with that decimal mark."""
    is_missing: pl.Series
    currency_symbols: list[str]
    is_percentage: pl.Series | None
    """None if no cell has an affix."""

    def find_exclusive_cells(self, decimal_mark: str) -> NDArray[np.bool_]:
        """Return the mask of the cells that are numbers with `decimal_mark` and not the other."""
        numbers, other_mark = self.numbers_by_mark, THOUSANDS_MARKS[decimal_mark]
        return (numbers[decimal_mark].is_not_null() & numbers[other_mark].is_null()).to_numpy()


def remove_affixes(text: str) -> str:
    """Return the signed numeral of the number `text`, as "-12.5" for "($12.5)"."""
    text = normalize_text(text)
    if re.search(grammar.AFFIX_CHARACTER, text):
        for pattern, replacement in grammar.AFFIX_SUBSTITUTIONS:
            text = re.sub(pattern, replacement.replace("$", "\\"), text)
    return text


def is_number_like(cell: str) -> bool:
    """Whether `cell` is a number with either decimal mark, or one with misplaced marks."""
    numeral = remove_affixes(cell)
    return bool(NUMERAL.fullmatch(numeral) or MALFORMED_NUMERAL.fullmatch(numeral))


def is_text(cell: str) -> bool:
    """Whether `cell` is neither missing nor like a number."""
    return normalize_text(cell) not in MISSING_MARKERS and not is_number_like(cell)


def parse_cells(cells: pl.Series) -> ParsedCells:
    """Return the text `cells` as numbers under each decimal mark, and which cells are missing.

    Each slow step runs only if some cell needs it.
    """
    text, is_percentage, currency_symbols = cells.str.strip_chars().fill_null(""), None, []
    if text.str.contains(r"[^\x00-\x7f]").any():
        text = text.str.normalize("NFKC")
    text = text.str.to_lowercase()
    is_missing = text.is_in(MISSING_MARKERS)
    if (text.str.contains(grammar.AFFIX_CHARACTER) & ~is_missing).any():
        currency_symbols = text.str.extract(grammar.CURRENCY, 0).drop_nulls().unique().to_list()
        is_percentage = text.str.contains(grammar.PERCENTAGE)
        for pattern, replacement in grammar.AFFIX_SUBSTITUTIONS:
            if text.str.contains(pattern).any():
                text = text.str.replace_all(pattern, replacement)

    numbers_by_mark = {}
    for decimal_mark, thousands_mark in THOUSANDS_MARKS.items():
        is_number = text.str.contains(grammar.build_numeral_pattern(decimal_mark))
        numbers = pl.Series(dtype=pl.Float64).extend_constant(None, len(text))
        if is_number.any():
            digits = text.filter(is_number).str.replace_many(
                [thousands_mark, " ", "'", decimal_mark], ["", "", "", "."]
            )
            numbers = numbers.scatter(is_number.arg_true(), digits.cast(pl.Float64, strict=False))
        if is_percentage is not None:
            numbers /= is_percentage.cast(pl.Float64) * 99 + 1
        numbers_by_mark[decimal_mark] = numbers
    return ParsedCells(numbers_by_mark, is_missing, currency_symbols, is_percentage)


def choose_majority_mark(exclusive_counts: dict[str, int]) -> str | None:
    """Return the decimal mark that more cells require, by `exclusive_counts`. None if none does."""
    mark = max(THOUSANDS_MARKS, key=exclusive_counts.__getitem__)
    return mark if exclusive_counts[mark] else None


def parse_number_texts(
    texts: Sequence[str | None], decimal_mark: str | None
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Return `texts` as numbers, with NaN if missing or invalid, and the mask of invalid cells.

    Cells that are valid with only one decimal mark outrank `decimal_mark`. The default is ".".
    """
    cells = parse_cells(pl.Series(texts, dtype=pl.String))
    counts = {mark: int(cells.find_exclusive_cells(mark).sum()) for mark in THOUSANDS_MARKS}
    numbers = cells.numbers_by_mark[choose_majority_mark(counts) or decimal_mark or "."].to_numpy()
    is_valid = np.isfinite(numbers)
    return np.where(is_valid, numbers, np.nan), ~is_valid & ~cells.is_missing.to_numpy()
