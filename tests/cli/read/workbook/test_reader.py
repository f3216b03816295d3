"""The choice of the worksheet, and the refusal of one that is too large."""

import re
import struct
from pathlib import Path
from zipfile import ZipFile

import pytest
from subprocess_scripts import run_script

from pykmeans.arrays import scratch
from pykmeans.cli.read.sources import read_table
from pykmeans.cli.read.table import ReadOptions


def test_default_sheet_is_visible_unless_the_model_names_one(workbook):
    sheet = workbook.add_worksheet("Shown")
    sheet.write_column("A1", ["z", 1, 2, 9])
    sheet.activate()
    workbook.worksheets()[0].hide()
    workbook.close()
    for options, expected in [
        (ReadOptions(), "Shown"),
        (ReadOptions(sheet_name="data"), "Data"),
        (ReadOptions(model_sheet_name="Data"), "Data"),
        (ReadOptions(model_sheet_name="May"), "Shown"),
        (ReadOptions(sheet_name="Shown", model_sheet_name="Data"), "Shown"),
    ]:
        assert read_table(Path("t.xlsx"), options).sheet_name == expected


def test_libraries_log_nothing(workbook):
    """pytest installs a log handler, so this needs its own process."""
    workbook.worksheets()[0].write_column("D1", ["z", 1, 2, 9])
    workbook.close()
    script = """
        import sys
        from pathlib import Path
        from pykmeans.cli.read.sources import ReadOptions, read_table
        sys.stderr = sys.stdout
        read_table(Path("t.xlsx"), ReadOptions())
    """
    assert run_script(script) == ""


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [
        ("^", ""),
        ('<dimension ref="[^"]*"', '<dimension ref="A1:B4"'),
        (r"<(/?)(?=\w)", r"<\1x:"),
        (r'(r="\w+") (t="s")', r"\2 \1"),
    ],
    ids=["as written", "wrong dimension", "namespace prefix", "order of attributes"],
)
def test_distant_cell_of_xlsx_is_named(run_command, workbook, pattern, replacement):
    workbook.worksheets()[0].write("XFD9", "note")
    workbook.worksheets()[0].write("C1048576", "note")
    workbook.close()
    with ZipFile("t.xlsx") as source, ZipFile("u.xlsx", "w") as target:
        for name in source.namelist():
            xml = source.read(name).decode()
            target.writestr(name, re.sub(pattern, replacement, xml) if "sheet1" in name else xml)
    assert 'the sheet "Data" extends to XFD9 and C1048576' in run_command("fit u.xlsx -k 2").error


def test_missing_sheet_part_is_named(run_command, workbook):
    workbook.close()
    with ZipFile("t.xlsx") as source, ZipFile("u.xlsx", "w") as target:
        for name in set(source.namelist()) - {"xl/worksheets/sheet1.xml"}:
            target.writestr(name, source.read(name))
    assert "sheet1.xml is missing" in run_command("fit u.xlsx -k 2").error


def test_distant_cell_with_only_a_format_is_ignored(run_command, workbook):
    workbook.worksheets()[0].write_blank("XFD1048576", None, workbook.add_format({"bold": True}))
    workbook.close()
    assert run_command("fit t.xlsx -k 2 --json").json["rows"] == 3


def test_distant_cell_of_ods_is_named(run_command, write_ods):
    number = 'office:value-type="float" office:value="1"'
    distant_row = (
        '<table:table-row table:number-rows-repeated="1048574"/><table:table-row>'
        f'<table:table-cell table:number-columns-repeated="89"/><table:table-cell {number}/>'
        "</table:table-row>"
    )
    write_ods([number], trailing_xml=distant_row)
    assert "extends to CL1048576" in run_command("fit t.ods -k 2").error


def test_distant_cell_of_xls_is_named(run_command):
    dimensions = struct.pack("<HHIIHHH", 0x200, 14, 0, 65_536, 0, 256, 0)
    Path("t.xls").write_bytes(bytes.fromhex("d0cf11e0a1b11ae1") + dimensions)
    assert "extends to IV65536" in run_command("fit t.xls -k 2").error


def write_xlsb(cells):
    """Write t.xlsb with the numbers `cells`, by row and column index, as [MS-XLSB] specifies."""

    def pack_record(record_type, data=b""):
        type_bytes = [record_type] if record_type < 128 else [record_type | 128, record_type >> 7]
        return bytes([*(byte & 255 for byte in type_bytes), len(data)]) + data

    def pack_text(text):
        return struct.pack("<I", len(text)) + text.encode("utf-16-le")

    last_row, last_column = map(max, zip(*cells, strict=True))
    sheet = pack_record(129) + pack_record(148, struct.pack("<4I", 0, last_row, 0, last_column))
    sheet += pack_record(145)
    for (row, column), number in cells.items():
        sheet += pack_record(0, struct.pack("<I", row) + bytes(13))
        sheet += pack_record(5, struct.pack("<IId", column, 0, number))
    workbook = pack_record(156, bytes(8) + pack_text("rId1") + pack_text("Data"))
    relationship = '<Relationship Id="rId1" Target="worksheets/sheet1.bin"/>'
    with ZipFile("t.xlsb", "w") as archive:
        root = '<Relationship Type="/officeDocument" Target="xl/workbook.bin"/>'
        archive.writestr("_rels/.rels", f"<r>{root}</r>")
        archive.writestr("xl/workbook.bin", workbook + pack_record(144) + pack_record(132))
        archive.writestr("xl/_rels/workbook.bin.rels", f"<r>{relationship}</r>")
        archive.writestr("xl/worksheets/sheet1.bin", sheet + pack_record(146))


def test_distant_cell_of_xlsb_is_named(run_command):
    cells = {(0, 0): 1.5, (1, 0): 2.5, (2, 0): 9.5}
    write_xlsb(cells)
    assert run_command("fit t.xlsb -k 2 --json").json["sizes"] == [2, 1]
    write_xlsb(cells | {(2**20 - 1, 2**14 - 1): 1})
    assert "extends to XFD1048576" in run_command("fit t.xlsb -k 2").error


def test_sheet_beyond_the_available_memory_is_refused(run_command, workbook, monkeypatch):
    workbook.worksheets()[0].write_column("A5", range(1000))
    workbook.close()
    monkeypatch.setattr(scratch, "has_memory_for", lambda byte_count: byte_count < 10_000)
    assert "A1004, and does not fit in memory" in run_command("fit t.xlsx -k 2").error
