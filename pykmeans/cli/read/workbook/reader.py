"""Opens an Excel or OpenDocument workbook, and selects the worksheet to read."""

import io
import logging
import struct
import zlib
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError
from zipfile import BadZipFile, ZipFile

import fastexcel
import polars as pl

from pykmeans.arrays import scratch
from pykmeans.cli.read.table import ReadOptions, Table
from pykmeans.cli.read.workbook.scan import SheetScan, format_cell
from pykmeans.cli.read.workbook.scan_binary import scan_xls_sheets
from pykmeans.cli.read.workbook.scan_ods import scan_ods_sheets
from pykmeans.cli.read.workbook.scan_xlsx import scan_excel_sheet
from pykmeans.cli.read.workbook.sheet import Sheet
from pykmeans.cli.read.workbook.table import build_sheet_table

# The peak memory of reading, for each cell of a sheet's rectangle and each filled cell.
BYTES_PER_CELL, BYTES_PER_FILLED_CELL = 50, 40
# Above this size, a rectangle that is over 99% empty takes too long to be worth reading.
MAX_SPARSE_CELLS = 1 << 23

# Without a handler, their remarks on empty columns and chart sheets go to standard error.
for library in ("fastexcel", "calamine"):
    logging.getLogger(library).addHandler(logging.NullHandler())


def read_workbook(content: bytes, options: ReadOptions) -> Table:
    """Return one worksheet of the workbook `content` as a `Table`."""
    try:
        workbook = Workbook(content)
        sheet, is_default = select_sheet(workbook, options)
        table = build_sheet_table(sheet, options)
    except (
        fastexcel.FastExcelError,
        BadZipFile,
        ExpatError,
        ParseError,
        struct.error,
        zlib.error,
    ) as error:
        raise ValueError(
            "this is not a valid workbook, or it is protected by a password: "
            f"{str(error).splitlines()[0]}"
        ) from None
    table.sheet_name = sheet.name
    if is_default and len(workbook.sheet_names) > 1:
        table.notes.insert(0, f'Read the sheet "{sheet.name}". --sheet picks another.')
    return table


class Workbook:
    """A fastexcel reader that loads nothing before it is known to fit in memory."""

    def __init__(self, content: bytes) -> None:
        self.archive = ZipFile(io.BytesIO(content)) if content.startswith(b"PK") else None
        # All sheets of an .xls or .ods file are loaded when it is opened, and so is the shared
        # text of the other formats.
        if not self.archive:
            self.loaded_scans, text_size = scan_xls_sheets(content), len(content)
        elif "content.xml" in self.archive.namelist():
            self.loaded_scans = scan_ods_sheets(self.archive)
            text_size = self.archive.getinfo("content.xml").file_size // 4
        else:
            parts = self.archive.infolist()
            self.loaded_scans = []
            text_size = sum(p.file_size for p in parts if "sharedstrings" in p.filename.lower())
        require_memory(self.loaded_scans, text_size)
        self.reader = fastexcel.read_excel(content)
        self.sheet_names = self.reader.sheet_names
        if not self.sheet_names:
            raise ValueError("this workbook has no sheets.")

    def load_sheet(self, name: str) -> Sheet:
        """Return the sheet `name`. Raises ValueError if it is too large."""
        if self.archive and not self.loaded_scans:
            scan = scan_excel_sheet(self.archive, name)
        else:
            scan = next((scan for scan in self.loaded_scans if scan.name == name), SheetScan())
        require_memory([scan], scan.text_size)
        return Sheet(self.reader, name, scan)


def require_memory(scans: list[SheetScan], text_size: int) -> None:
    """Raise ValueError, which names the outermost cells, unless the sheets `scans` can be loaded.

    `text_size` is the number of bytes of text that is loaded with them.
    """

    def count_cells(scan: SheetScan) -> int:
        """Return the number of cells in the rectangle from A1 that holds all filled cells."""
        return max((scan.bottom_cell[0] + 1) * (scan.rightmost_cell[1] + 1), scan.filled_count)

    byte_count = 2 * text_size + sum(
        BYTES_PER_CELL * count_cells(scan) + BYTES_PER_FILLED_CELL * scan.filled_count
        for scan in scans
    )
    fits_in_memory = scratch.has_memory_for(byte_count)
    remedy = "Save the table as .csv or .parquet."
    for scan in sorted(scans, key=count_cells)[-1:]:
        cell_count = count_cells(scan)
        sheet = f'the sheet "{scan.name}"' if scan.name else "a sheet"
        cells = " and ".join(map(format_cell, sorted({scan.bottom_cell, scan.rightmost_cell})))
        is_sparse = cell_count > 100 * scan.filled_count
        if is_sparse and (cell_count > MAX_SPARSE_CELLS or not fits_in_memory) and cell_count > 1:
            raise ValueError(
                f"{sheet} extends to {cells}, so it has {cell_count:,} cells, nearly all empty. "
                "Delete the cells that are far from the table."
            )
        if not fits_in_memory:
            raise ValueError(f"{sheet} extends to {cells}, and does not fit in memory. {remedy}")
    if not fits_in_memory:
        raise ValueError(f"the text of this workbook does not fit in memory. {remedy}")


def select_sheet(workbook: Workbook, options: ReadOptions) -> tuple[Sheet, bool]:
    """Return the sheet to read, and whether it is a default and not that of --sheet.

    The default is the model's sheet, or else the first visible one with a numeric column, or else
    the visible one with the most rows.
    """
    names = {name.lower(): name for name in workbook.sheet_names}
    listed_names = ", ".join(workbook.sheet_names)
    if options.sheet_name:
        if options.sheet_name.lower() not in names:
            raise ValueError(f'there is no sheet "{options.sheet_name}", only {listed_names}.')
        return workbook.load_sheet(names[options.sheet_name.lower()]), False
    if name := names.get((options.model_sheet_name or "").lower()):
        return workbook.load_sheet(name), True

    row_counts = {}
    for name in workbook.sheet_names:
        sheet = workbook.load_sheet(name)
        if sheet.is_visible and has_numeric_column(sheet):
            return sheet, True
        if sheet.is_visible and len(sheet.texts):
            row_counts[name] = len(sheet.texts)
    if not row_counts:
        raise ValueError(f"no visible sheet has cells. The names for --sheet are {listed_names}.")
    return workbook.load_sheet(max(row_counts, key=row_counts.__getitem__)), True


def has_numeric_column(sheet: Sheet) -> bool:
    """Whether some column has more than two numbers, which a cover sheet does not."""
    return any(column.cast(pl.Float64, strict=False).count() > 2 for column in sheet.texts)
