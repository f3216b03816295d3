"""The types and values of a worksheet's cells."""

import datetime
from pathlib import Path

import polars as pl
import pytest
from xlsxwriter import Workbook

FIT_COMMAND = "fit t.csv -k 2 --scale none --json"


def test_workbook_numbers_keep_all_digits(run_command):
    with Workbook("t.xlsx") as workbook:
        workbook.add_worksheet("Cover").write(0, 0, "Made in May")
        sheet, day = workbook.add_worksheet("Data"), workbook.add_format({"num_format": "d/m/yy"})
        sheet.write(0, 0, "Title")
        sheet.write_row(2, 0, ["x", "y", "day"])
        for row, cells in enumerate([[1e-12, 1], [0.1234567890123, "2"], ["NA", 3]], 4):
            sheet.write_row(row, 0, cells)
            sheet.write_datetime(row, 2, datetime.date(2026, 5, row), day)
    fit_command = FIT_COMMAND.replace("csv", "xlsx")
    assert 'row 7, column "x": the value is missing' in run_command(fit_command).error
    report = run_command(fit_command, "--missing=drop", "--out=o.csv").json
    assert report["centers"] == [[1e-12, 1], [0.1234567890123, 2]]
    assert report["left_out"] == {"day": "dates"}
    assert Path("o.csv").read_text().splitlines()[-1] == "NA,3,2026-05-06,,"
    assert "only Cover, Data" in run_command(fit_command, "--sheet=Sums").error


def read_labeled_column(run_command, name, input_name="t.xlsx"):
    """The text of the column `name` in the CSV output of a fit to the column x."""
    assert run_command(f"fit {input_name} -k 2 --columns x --out o.csv").exit_status == 0
    return pl.read_csv("o.csv", infer_schema=False)[name].to_list()


@pytest.mark.parametrize("is_1904", [False, True])
@pytest.mark.parametrize(
    ("number_format", "cells", "expected"),
    [
        ("hh:mm", [0, 0.25, 0.53125], ["00:00:00", "06:00:00", "12:45:00"]),
        ("[h]:mm", [1.5625, 0.25, -0.5], ["37:30:00", "06:00:00", "-12:00:00"]),
        ("[h]:mm", [1.5625, "open", 0.25], ["37:30:00", "open", "06:00:00"]),
        (
            "yyyy-mm-dd",
            [datetime.date(2026, 5, 4), "2026-05-04 00:00:00", 0.25],
            ["2026-05-04", "2026-05-04 00:00:00", "06:00:00"],
        ),
    ],
)
def test_time_gains_no_date(run_command, is_1904, number_format, cells, expected):
    with Workbook("t.xlsx", {"date_1904": is_1904}) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_column("B1", ["x", 1, 2, 9])
        sheet.write("C1", "when")
        sheet.write_column("C2", cells, workbook.add_format({"num_format": number_format}))
    assert read_labeled_column(run_command, "when") == expected


def test_ods_duration_may_exceed_a_day(run_command, write_ods):
    header = [f'office:value-type="string" office:string-value="{name}"' for name in ("x", "t")]
    rows = [
        [
            f'office:value-type="float" office:value="{x}"',
            f'office:value-type="time" office:time-value="{duration}"',
        ]
        for x, duration in [(1, "PT37H30M00S"), (2, "-PT01H00M00S"), (9, "P1DT0.5S")]
    ]
    write_ods(header, *rows)
    expected = ["37:30:00", "-01:00:00", "24:00:00.500"]
    assert read_labeled_column(run_command, "t", "t.ods") == expected


@pytest.mark.parametrize("error", ["#DIV/0!", "#NAME?"])
def test_error_cell_is_missing(run_command, workbook, error):
    workbook.worksheets()[0].write_formula("B2", "=A2/0", None, error)
    workbook.close()
    assert 'row 2, column "y": the value is missing' in run_command("fit t.xlsx -k 2").error


def test_merged_cell_applies_to_each_of_its_rows(run_command, workbook):
    sheet = workbook.worksheets()[0]
    sheet.write("C1", "region")
    sheet.merge_range("C2:C3", "North")
    sheet.merge_range("C4:C6", "South")
    workbook.close()
    assert read_labeled_column(run_command, "region") == ["North", "North", "South"]


@pytest.mark.parametrize("placeholder", [0, ""])
def test_formula_without_a_result_is_missing(run_command, workbook, placeholder):
    workbook.worksheets()[0].write_formula("B2", "=A2+1.5", None, placeholder)
    workbook.close()
    assert 'row 2, column "y": the value is missing' in run_command("fit t.xlsx -k 2").error
    notes = run_command("fit t.xlsx -k 2 --missing drop --json").json["notes"]
    assert any("1 formula without a stored result" in note and "B2" in note for note in notes)


def test_formula_may_have_the_result_zero(run_command, workbook):
    workbook.worksheets()[0].write_formula("A2", "=1-1", None, 0)
    workbook.worksheets()[0].write_formula("A4", "=4+4", None, 8)
    workbook.close()
    assert read_labeled_column(run_command, "x") == ["0", "0", "8"]


def test_point_of_a_number_is_never_a_thousands_separator(run_command):
    with Workbook("t.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_column("A1", ["number", -1.234, 2.345, "NA"])
        sheet.write_column("B1", ["text", "1.234", "2,5", "3,5"])
    report = run_command("fit t.xlsx -k 2 --scale none --missing drop --json").json
    assert sorted(report["centers"]) == [[-1.234, 1234], [2.345, 2.5]]
