"""Scans the sheets of an OpenDocument workbook."""

import re
from itertools import product
from xml.parsers import expat
from zipfile import ZipFile

from pykmeans.cli.read.workbook.scan import SheetScan

ODS_DURATION = re.compile(r"(-?)P(?:(\d+)D)?T?(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?")


def scan_ods_sheets(archive: ZipFile) -> list[SheetScan]:
    """Return a scan of each sheet of the .ods file `archive`."""
    scans: list[SheetScan] = []
    row = row_count = column = 0

    def scan_element(tag: str, attributes: dict[str, str]) -> None:
        """Advance to the sheet, row or cell that `tag` starts, and record a filled cell."""
        nonlocal row, row_count, column
        if tag == "table:table":
            scans.append(SheetScan(attributes.get("table:name", "")))
            row = row_count = 0
        elif tag == "table:table-row":
            row, column = row + row_count, 0
            row_count = int(attributes.get("table:number-rows-repeated", 1))
        elif tag in ("table:table-cell", "table:covered-table-cell") and scans:
            scan, first_column = scans[-1], column
            column += int(attributes.get("table:number-columns-repeated", 1))
            if "office:value-type" in attributes:
                scan.include_cell((row + row_count - 1, column - 1))
                scan.filled_count += row_count * (column - first_column)
            elif "table:formula" in attributes and "calcext:value-type" not in attributes:
                scan.uncalculated_cells.append((row, first_column))
            if span := attributes.get("table:number-rows-spanned"):
                scan.merged_rows.append(((row, first_column), int(span)))
            if duration := attributes.get("office:time-value"):
                cells = product(range(row, row + row_count), range(first_column, column))
                scan.milliseconds |= dict.fromkeys(cells, parse_milliseconds(duration))

    parser = expat.ParserCreate()
    parser.StartElementHandler = scan_element
    with archive.open("content.xml") as file:
        parser.ParseFile(file)
    return scans


def parse_milliseconds(duration: str) -> int:
    """Return the ISO 8601 `duration`, such as PT37H30M00S, in milliseconds."""
    if not (match := ODS_DURATION.fullmatch(duration)):
        raise ValueError(f'"{duration}" is not a duration in days, hours, minutes and seconds.')
    days, hours, minutes, seconds = (float(part or 0) for part in match.groups()[1:])
    return round(
        (-1000 if match[1] else 1000) * (seconds + 60 * (minutes + 60 * (hours + 24 * days)))
    )
