from zipfile import ZipFile

import pytest
from xlsxwriter import Workbook

ODS_CONTENT = (
    '<office:document-content xmlns:office="o" xmlns:table="t" xmlns:text="x"><office:body>'
    '<office:spreadsheet><table:table table:name="Data">{}</table:table></office:spreadsheet>'
    "</office:body></office:document-content>"
)


@pytest.fixture
def workbook(run_command):
    """The workbook t.xlsx, for the test to close. Its sheet "Data" has three rows of x and y."""
    workbook = Workbook("t.xlsx")
    sheet = workbook.add_worksheet("Data")
    for row, cells in enumerate([["x", "y"], [0, 1.5], [0, 2.5], [8, 1.5]]):
        sheet.write_row(row, 0, cells)
    return workbook


@pytest.fixture
def write_ods(run_command):
    """A function that writes t.ods. Each argument is a row: a list of each cell's attributes."""

    def write_rows(*rows, trailing_xml=""):
        cells = ("".join(f"<table:table-cell {cell}/>" for cell in row) for row in rows)
        xml = "".join(f"<table:table-row>{row}</table:table-row>" for row in cells)
        with ZipFile("t.ods", "w") as archive:
            archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
            archive.writestr("META-INF/manifest.xml", "<manifest/>")
            archive.writestr("content.xml", ODS_CONTENT.format(xml + trailing_xml))

    return write_rows
