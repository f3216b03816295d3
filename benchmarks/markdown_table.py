"""Prints results as Markdown tables, one row at a time."""

from collections.abc import Sequence


def print_row(*cells: object) -> None:
    escaped = (str(cell).replace("|", r"\|") for cell in cells)
    print(f"| {' | '.join(escaped)} |", flush=True)


def print_header(text_columns: Sequence[str], number_columns: Sequence[str]) -> None:
    """Start a table whose `text_columns` are aligned left and `number_columns` right."""
    print()
    print_row(*text_columns, *number_columns)
    print("|" + "---|" * len(text_columns) + "---:|" * len(number_columns))


def format_shape(shape: Sequence[int]) -> str:
    return " × ".join(f"{length:,}" for length in shape)
