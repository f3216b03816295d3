"""The position of the table in a worksheet."""

from pathlib import Path

from xlsxwriter import Workbook

FIT_COMMAND = "fit t.xlsx -k 2 --scale none --json --out o.csv"
ROWS = [["x", "y"], *[[0, 1.5], [0, 2.5], [8, 1.5]] * 3]


def test_notes_beside_the_table_are_copied_but_not_clustered(run_command):
    with Workbook("t.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write("A1", "Sales in May")
        for row, cells in enumerate(ROWS, 3):
            sheet.write_row(row, 2, cells)
        sheet.write_row("H5", ["mean", 2.7])
        sheet.write_row("H6", ["max", 8])
        sheet.write("H30", "checked")
    report = run_command(FIT_COMMAND).json
    assert (report["centers"], report["sizes"]) == ([[0, 2], [8, 1.5]], [6, 3])
    assert set(report["left_out"].values()) == {"beside the table"}
    assert Path("o.csv").read_text().splitlines()[1] == "0,1.5,mean,2.7,0,0.5"


def test_empty_column_does_not_end_the_table(run_command):
    with Workbook("t.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        for row, (x, y) in enumerate(ROWS):
            sheet.write_row(row, 0, [x, None, y])
    assert run_command(FIT_COMMAND).json["columns"] == ["x", "y"]
