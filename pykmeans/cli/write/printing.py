"""Prints a command's report, as text or as JSON."""

import json
import math
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pykmeans.atomic_write import name_os_errors
from pykmeans.cli.errors import STANDARD_OUTPUT
from pykmeans.formatting import format_list, replace_control_characters


class Report(NamedTuple):
    fields: dict[str, Any]
    """The members of the JSON object."""
    text: str
    label_blocks: Iterator[NDArray[np.int32]] | None = None
    """The JSON member `labels`, with −1 for null. One list would take many times the memory."""


def print_report(report: Report, *output_paths: Path | None, as_json: bool) -> None:
    """Print `report` as JSON, or as text that also names the `output_paths` that were written."""
    with name_os_errors(STANDARD_OUTPUT):
        if as_json:
            print_json(report)
        else:
            print_text(report, output_paths)
        sys.stdout.flush()


def print_text(report: Report, output_paths: Sequence[Path | None]) -> None:
    """Print the text of `report`, unless standard output is among `output_paths`."""
    text = report.text
    if file_names := [str(path) for path in output_paths if path and str(path) != "-"]:
        text += f"\n\nWrote {replace_control_characters(format_list(file_names))}."
    if Path("-") not in output_paths:
        print(text)
    elif sys.stderr.isatty() and not sys.stdout.isatty():
        print(text, file=sys.stderr)
    else:
        # Standard output holds the rows, but notes on dropped or filled cells must still appear.
        for note in report.fields["notes"]:
            print(f"pykmeans: {replace_control_characters(note)}", file=sys.stderr)


def print_json(report: Report) -> None:
    """Print `report` as one JSON object, streaming its labels block by block."""
    members = json.dumps(convert_to_json_value(report.fields), allow_nan=False)
    print(members.removesuffix("}"), end="")
    for index, block in enumerate(report.label_blocks or ()):
        items = json.dumps(block.tolist())[1:-1].replace("-1", "null")
        print(", " if index else ', "labels": [', items, sep="", end="")
    print("]}" if report.label_blocks else "}")


def convert_to_json_value(value: object) -> object:
    """Recursively convert NumPy values to Python's, and NaN and infinity to None."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {name: convert_to_json_value(item) for name, item in value.items()}
    if isinstance(value, list):
        return [convert_to_json_value(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
