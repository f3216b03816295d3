"""The labeled rows that --out writes."""

import zipfile
from pathlib import Path

import polars as pl


def test_csv_output_preserves_every_row_and_cell(run_command):
    lines = ["\ufeffid; x ;note", '007;1,50;"a;b"', "008;;=1+1", '009; 2,5;"c\nd"', "010;9;"]
    run_command("fit t.csv -k 2 --scale none --missing drop --out o.csv", table="\n".join(lines))
    added = ["cluster;distance", "0;0,5", ";", "0;0,5", "1;0,0"]
    expected = "".join(
        f"{line};{added_cells}\n" for line, added_cells in zip(lines, added, strict=True)
    )
    assert Path("o.csv").read_text(encoding="utf-8") == expected


def test_workbook_output_writes_text_as_strings(run_command):
    table = "=name,code,x\n=1+1,007,1.5\n{=A1},12345678901234567890,2\nhttp://a,x,9\n"
    assert run_command("fit t.csv -k 2 --columns x --out o.xlsx", table=table).exit_status == 0
    with zipfile.ZipFile("o.xlsx") as workbook:
        sheet = workbook.read("xl/worksheets/sheet1.xml").decode()
    assert "<f" not in sheet
    assert "hyperlink" not in sheet
    assert pl.read_excel("o.xlsx")[:, :3].to_dict(as_series=False) == {
        "=name": ["=1+1", "{=A1}", "http://a"],
        "code": ["007", "12345678901234567890", "x"],
        "x": [1.5, 2, 9],
    }


def test_row_of_totals_is_copied_without_results(run_command):
    lines = ["name,x,y", "a,1,10", "b,2,30", "c,9,20", "Total,12,60"]
    run_command("fit t.csv -k 2 --out o.csv", table="\n".join(lines))
    assert Path("o.csv").read_text().splitlines()[-1] == "Total,12,60,,"
