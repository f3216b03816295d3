import io

import pytest

from pykmeans.cli.read.csv import read_csv
from pykmeans.cli.read.table import ReadOptions


@pytest.fixture
def read_text():
    """A function that reads delimited text as a `Table`. Its keywords are `ReadOptions`."""

    def read_table(text, **options):
        content = text if isinstance(text, bytes) else text.encode()
        return read_csv(io.BytesIO(content), ReadOptions(**options))

    return read_table


@pytest.fixture
def find_excluded_lines(read_text):
    """A function that returns, by line of delimited text, why that row is not data."""

    def find_lines(text):
        table = read_text(text)
        return {int(table.line_numbers[i]): reason for i, reason in table.excluded_rows.items()}

    return find_lines
