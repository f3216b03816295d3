"""Cells for which CSV or a workbook has no type, and text that looks like a formula."""

import datetime

import polars as pl
import pytest

FORMULAS = ["=1+1", " =A1", "+1+1", "-2*A1", "@SUM(A1)", "+1-555-0100", "-2+3+cmd|' /C calc'!A0"]
OTHER_TEXTS = ["-5", "+1", "-1,234.5", "-1e-5", "-$12", "-5%", "-5 kg", "-", "=", "@name", "a=1"]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (["a", "é"], '["a", "é"]'),
        ({"day": datetime.date(2026, 5, 4), "id": b"\xff"}, '{"day": "2026-05-04", "id": "ff"}'),
        (b"\x00\xab", "00ab"),
    ],
)
def test_nested_and_binary_cells_become_text(run_command, cell, expected):
    pl.DataFrame({"x": [1, 2, 9], "extra": [cell, None, cell]}).write_parquet("t.parquet")
    for name, read in (("o.csv", pl.read_csv), ("o.xlsx", pl.read_excel)):
        assert run_command(f"fit t.parquet -k 2 --out {name}").exit_status == 0
        assert read(name)["extra"].to_list() == [expected, None, expected]


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_text_cell_does_not_become_a_formula_in_csv(run_command, dtype):
    texts = pl.Series(FORMULAS + OTHER_TEXTS, dtype=dtype)
    pl.DataFrame({"x": range(len(texts)), "=note": texts}).write_parquet("t.parquet")
    assert run_command("fit t.parquet -k 2 --columns x --out o.csv").exit_status == 0
    expected = [f"'{text}" for text in FORMULAS] + OTHER_TEXTS
    assert pl.read_csv("o.csv")["'=note"].to_list() == expected
