"""Formats counts, lists, numbers and tables as text."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import SupportsInt

CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def replace_control_characters(text: str) -> str:
    """Return the text with spaces for control characters, to block terminal escape sequences."""
    return CONTROL_CHARACTER.sub(" ", text)


def format_count(count: SupportsInt, noun: str) -> str:
    """Return `count` and `noun` in agreement, as in "1 row" and "1,200 rows"."""
    return f"{int(count):,} {noun}{'' if count == 1 else 's'}"


def format_list(items: Sequence[str], max_count: int = 12) -> str:
    """Join the first `max_count` items with commas, and state how many were omitted."""
    omitted = f" and {len(items) - max_count:,} more" if len(items) > max_count else ""
    return ", ".join(items[:max_count]) + omitted


def format_percent(fraction: float, decimals: int = 0) -> str:
    """Return `fraction` as a percentage that shows 0% and 100% only if it is exact. NaN is "-"."""
    unit = 0.01 / 10**decimals
    if 0 < fraction < unit / 2:
        return f"<{unit:.{decimals}%}"
    if 1 - unit / 2 < fraction < 1 - 1e-12:
        return f">{1 - unit:.{decimals}%}"
    return "-" if math.isnan(fraction) else f"{fraction:z.{decimals}%}"


def select_group_mark(values: Iterable[float]) -> str:
    """Return the thousands separator of a format: none if all `values` may be years."""
    return "" if all(1900 <= value < 2100 for value in values if not math.isnan(value)) else ","


def format_number(value: float) -> str:
    """Return one `value` with digit groups: every digit of an integer, or else seven."""
    return (
        f"{value:z,.0f}"
        if 1e6 <= abs(value) < 1e15
        else f"{value:z{select_group_mark([value])}.7g}"
    )


def format_exactly(value: float) -> str:
    """Return `value` with digit groups, and the fewest digits that identify it."""
    return f"{float(value):z{select_group_mark([value])}}".removesuffix(".0")


def format_numbers(values: Sequence[float], deviation: float) -> list[str]:
    """Format all `values` with the decimals that show three significant digits of `deviation`."""
    max_magnitude = max((abs(value) for value in values if not math.isnan(value)), default=0)
    scale = deviation or max_magnitude
    decimals = max(0, 2 - math.floor(math.log10(scale))) if 0 < scale < math.inf else 0
    is_fixed_point = decimals <= 9 and max_magnitude < 1e15
    style = f"z{select_group_mark(values)}.{decimals}f" if is_fixed_point else ".6g"
    return ["-" if math.isnan(value) else format(value, style) for value in values]


def measure_width(text: str) -> int:
    """Return the number of terminal cells of `text`. A Korean or Chinese character takes two."""
    if text.isascii():
        return len(text)
    letters = (letter for letter in text if unicodedata.category(letter) not in ("Mn", "Me", "Cf"))
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in letters)


def format_table(rows: Sequence[Sequence[str]], left_aligned: Sequence[int] = ()) -> str:
    """Return `rows` as a text table, right-aligned except for the columns `left_aligned`."""
    rows = [list(map(replace_control_characters, row)) for row in rows]
    widths = [max(map(measure_width, column)) for column in zip(*rows, strict=True)]

    def pad_cell(column_index: int, cell: str) -> str:
        padding = " " * (widths[column_index] - measure_width(cell))
        return cell + padding if column_index in left_aligned else padding + cell

    return "\n".join(
        "  ".join(map(pad_cell, range(len(row)), row, strict=True)).rstrip() for row in rows
    )
