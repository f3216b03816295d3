"""Scans the sheets of Excel's binary formats, .xls and .xlsb."""

import io
import re
import struct
from collections.abc import Iterator
from typing import IO

from pykmeans.cli.read.workbook.scan import SheetScan

# Record types of [MS-XLSB].
XLSB_ROW, XLSB_FILLED_CELLS, XLSB_DIMENSIONS, XLSB_SHEET = 0, range(2, 12), 148, 156
# The Dimensions record of [MS-XLS]: the first and last + 1 row, and the same of the columns.
XLS_DIMENSIONS = re.compile(rb"\x00\x02\x0e\x00..\0\0(..[\0\1]\0).\0(.[\0\1])\0\0", re.S)


def scan_xls_sheets(content: bytes) -> list[SheetScan]:
    """Return the declared rectangle of each sheet of the .xls file `content`."""
    scans = []
    for match in XLS_DIMENSIONS.finditer(content):
        row_count, column_count = (int.from_bytes(group, "little") for group in match.groups())
        scans.append(scan := SheetScan())
        scan.include_cell((row_count - 1, column_count - 1))
        # A cell takes at least 6 bytes.
        scan.filled_count = min(row_count * column_count, len(content) // 6)
    return scans


def parse_xlsb_sheet_ids(workbook: bytes) -> dict[str, str]:
    """Return each sheet's relationship id by its name, from the content of workbook.bin."""
    sheet_ids = {}
    for record_type, data in iter_xlsb_records(io.BytesIO(workbook)):
        if record_type == XLSB_SHEET:
            id_end = 12 + 2 * int.from_bytes(data[8:12], "little")
            name = data[id_end + 4 :].decode("utf-16-le", "replace")
            sheet_ids[name] = data[12:id_end].decode("utf-16-le", "replace")
    return sheet_ids


def scan_xlsb_cells(scan: SheetScan, file: IO[bytes], file_size: int) -> None:
    """Fill `scan` from the binary worksheet in `file`, which has `file_size` bytes."""
    row = 0
    for record_type, data in iter_xlsb_records(file):
        if record_type == XLSB_ROW:
            row = int.from_bytes(data[:4], "little")
        elif record_type in XLSB_FILLED_CELLS:
            scan.include_cell((row, int.from_bytes(data[:4], "little")))
            scan.filled_count += 1
        elif record_type == XLSB_DIMENSIONS:
            _, last_row, _, last_column = struct.unpack_from("<4I", data)
            # Reading each record is slow, so a rectangle that suits the file's size is trusted.
            if file_size // 100 < (cell_count := (last_row + 1) * (last_column + 1)) < file_size:
                scan.include_cell((last_row, last_column))
                # A cell takes at least 14 bytes.
                scan.filled_count = min(cell_count, file_size // 14)
                return


def iter_xlsb_records(file: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    """Yield the type and the data of each record in `file`."""

    def read_varint() -> int | None:
        """Return the next integer, which has 7 bits per byte, or None at the end of `file`."""
        value = shift = 0
        while byte := file.read(1):
            value, shift = value | (byte[0] & 0x7F) << shift, shift + 7
            if byte[0] < 0x80:
                return value
        return None

    while (record_type := read_varint()) is not None:
        yield record_type, file.read(read_varint() or 0)
