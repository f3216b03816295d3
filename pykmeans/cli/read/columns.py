"""Finds columns by name or position."""

from collections.abc import Sequence

from pykmeans.cli.read.table import Table
from pykmeans.formatting import format_list
from pykmeans.tables.cell_text import match_column_names, normalize_name


def find_columns(table: Table, names: Sequence[str], requester: str) -> list[int]:
    """Return the index of each of `names`: its exact match, or else its only normalized match.

    `requester` is the subject of the error messages, such as "--columns" or "the model".
    """
    matches = dict(zip(names, match_column_names(table.column_names, names), strict=True))
    if unmatched := [f'"{name}"' for name in names if len(matches[name]) != 1]:
        raise ValueError(
            f"{requester} needs {format_list(unmatched)}, "
            f"but the columns are {format_list(table.column_names, 20)}."
        )
    indices = [matches[name][0] for name in names]
    if len(set(indices)) < len(indices):
        raise ValueError(f"{requester} names one column twice: {format_list(names, 20)}.")
    return indices


def parse_column_arguments(table: Table, arguments: Sequence[str], option: str) -> list[int]:
    """Return the indices of the columns that the `arguments` of `option` select.

    An argument is one column name, or a comma-separated list of names and positions from 1.
    """
    known_names, names = set(map(normalize_name, table.column_names)), []
    for argument in arguments:
        is_one_name = normalize_name(argument) in known_names
        for item in [argument] if is_one_name else filter(str.strip, argument.split(",")):
            is_position = item.strip().isdecimal() and 0 < int(item) <= table.column_count
            if is_position and normalize_name(item) not in known_names:
                names.append(table.column_names[int(item) - 1])
            else:
                names.append(item.strip())
    return find_columns(table, names, option)
