"""The labeled rows as a workbook."""

import datetime
import zipfile
from decimal import Decimal

import polars as pl
import pytest


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("20240131093000.123456", "20240131093000.123456"),
        (Decimal("0.123456789012345678901"), "0.123456789012345678901"),
        (10**15 + 1, "1000000000000001"),
        ("0.30000000000000004", 0.1 + 0.2),
        ("1.5e-07", 1.5e-7),
        (Decimal("0.000000150000000000"), 1.5e-7),
        (datetime.date(1850, 1, 2), "1850-01-02"),
        (datetime.date(9999, 12, 31), datetime.date(9999, 12, 31)),
        (datetime.timedelta(hours=37.5), datetime.timedelta(hours=37.5)),
    ],
)
def test_cell_keeps_its_value(run_command, cell, expected):
    pl.DataFrame({"x": [1, 2, 9], "cell": [cell] * 3}).write_parquet("t.parquet")
    assert run_command("fit t.parquet -k 2 --columns x --out o.xlsx").exit_status == 0
    assert pl.read_excel("o.xlsx")["cell"][0] == expected


def test_sheet_may_need_zip64(run_command, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 500)
    assert run_command("fit t.csv -k 2 --out o.xlsx", table="x\n1\n2\n9\n").exit_status == 0
    assert pl.read_excel("o.xlsx")["cluster"].to_list() == [0, 0, 1]
