"""Scans a sheet of an Excel workbook that is a ZIP archive.

An XML parser would call Python for each cell, so regular expressions find the few that matter.
"""

import io
import posixpath
import re
from collections.abc import Iterator
from typing import IO
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile, ZipInfo

import polars as pl

from pykmeans.cli.read.workbook.scan import SheetScan, format_cell, parse_cell
from pykmeans.cli.read.workbook.scan_binary import parse_xlsb_sheet_ids, scan_xlsb_cells

CHUNK_SIZE = 1 << 18
# The start of a cell that has a value or a formula, and whose column letters match COLUMNS.
FILLED_CELL = r"""<c\s(?:[^>]*\s)?r=["'](?:COLUMNS)[0-9]+["'](?:[^>]*[^/>])?>\s*<[vfi]"""
# A cell with a formula, up to the end of the formula's result.
FORMULA_CELL = r"<c\s[^>]*>\s*<f(?:\s[^>]*)?(?:/>|>[^<]*</f>)\s*(?:<v(?:\s[^>]*)?>[^<]*)?"
REFERENCE = r"""\sr=["']([A-Z]+[0-9]+)"""
MERGED_RANGE = re.compile(r"""<mergeCell ref=["']([A-Z]+[0-9]+):([A-Z]+[0-9]+)""")


def scan_excel_sheet(archive: ZipFile, sheet_name: str) -> SheetScan:
    """Return a scan of one sheet of the .xlsx, .xlsm or .xlsb file `archive`."""
    workbook_part = find_related_part(archive, "", "Type", "officeDocument")
    workbook, is_binary = archive.read(workbook_part), workbook_part.filename.endswith(".bin")
    sheet_ids = (parse_xlsb_sheet_ids if is_binary else parse_xlsx_sheet_ids)(workbook)
    if sheet_name not in sheet_ids:
        raise BadZipFile(f'the sheet "{sheet_name}" has no relationship id.')
    part = find_related_part(archive, workbook_part.filename, "Id", sheet_ids[sheet_name])

    scan = SheetScan(sheet_name)
    with archive.open(part) as file:
        if is_binary:
            scan_xlsb_cells(scan, file, part.file_size)
        else:
            is_stale = re.search(rb'fullCalcOnLoad="(1|true)"', workbook) is not None
            scan_xlsx_cells(scan, file, is_stale)
    # A cell's tags take at least 20 bytes.
    scan.text_size = max(0, part.file_size - 20 * scan.filled_count)
    return scan


def find_related_part(archive: ZipFile, source_name: str, attribute: str, value: str) -> ZipInfo:
    """Return the target of the relationship of part `source_name` whose `attribute` is `value`.

    The package itself has the name "". Of a URI, only the last segment is compared.
    """
    directory, name = posixpath.split(source_name.replace("\\", "/"))
    relationships = archive.read(get_part(archive, posixpath.join(directory, f"_rels/{name}.rels")))
    for element in ElementTree.fromstring(relationships):
        if element.get(attribute, "").rpartition("/")[2] == value:
            return get_part(archive, posixpath.join(directory, element.get("Target", "")))
    raise BadZipFile(f'no relationship has the {attribute} "{value}".')


def get_part(archive: ZipFile, path: str) -> ZipInfo:
    """Return the part of `archive` at `path`, whose letter case does not matter."""
    name = posixpath.normpath(path).lstrip("/").lower()
    for part in archive.infolist():
        if part.filename.replace("\\", "/").lower() == name:
            return part
    raise BadZipFile(f"the part {path} is missing.")


def parse_xlsx_sheet_ids(workbook: bytes) -> dict[str, str]:
    """Return each sheet's relationship id by its name, from the content of workbook.xml."""
    return {
        sheet.attrib["name"]: value
        for sheet in ElementTree.fromstring(workbook).iterfind(".//{*}sheet")
        for key, value in sheet.items()
        if key.endswith("}id")
    }


def scan_xlsx_cells(scan: SheetScan, file: IO[bytes], is_stale: bool) -> None:
    """Fill `scan` from the worksheet XML in `file`.

    `is_stale` is whether the workbook asks to be recalculated. If its formulas then all have the
    result 0, that is XlsxWriter's placeholder.
    """
    zero_references, has_results = [], False
    for chunk in iter_row_chunks(file):
        include_outer_cells(scan, chunk)
        scan.filled_count += chunk.count("</v>") + chunk.count("</is>")
        for first, last in (map(parse_cell, pair) for pair in MERGED_RANGE.findall(chunk)):
            scan.merged_rows.append((first, last[0] - first[0] + 1))
        if "</f>" not in chunk and "<f " not in chunk:
            continue
        formulas = find_matches(chunk, FORMULA_CELL).to_frame()
        formulas = formulas.select(
            reference=pl.first().str.extract(REFERENCE),
            is_text=pl.first().str.contains(' t="(str|inlineStr)"'),
            result=pl.first().str.extract(r"<v[^>]*>([^<]*)$").fill_null(""),
        ).drop_nulls()
        empty_formulas = formulas.filter(is_text=False, result="")
        scan.uncalculated_cells += map(parse_cell, empty_formulas["reference"])
        has_results = has_results or not formulas["result"].is_in(["", "0"]).all()
        if is_stale and not has_results:
            zero_references += formulas.filter(result="0")["reference"].to_list()
    if not has_results:
        scan.uncalculated_cells += map(parse_cell, zero_references)


def include_outer_cells(scan: SheetScan, chunk: str) -> None:
    """Extend the rectangle of `scan` to the filled cells in `chunk`, whole rows of XML."""
    # Rows are stored in order, so only the last filled one can extend it downward.
    last_value = max(chunk.rfind("</v>"), chunk.rfind("</is>"), 0)
    last_row = chunk[max(chunk.rfind("<row", 0, last_value), 0) : last_value]
    include_cells(scan, last_row, "[A-Z]+")
    letters = format_cell(scan.rightmost_cell).rstrip("0123456789")
    later_columns = [f"[A-Z]{{{len(letters) + 1},}}"] + [
        f"{letters[:index]}[{chr(ord(letter) + 1)}-Z][A-Z]{{{len(letters) - index - 1}}}"
        for index, letter in enumerate(letters)
        if letter != "Z"
    ]
    include_cells(scan, chunk, "|".join(later_columns))


def include_cells(scan: SheetScan, xml: str, column_pattern: str) -> None:
    """Extend the rectangle of `scan` to the filled cells of `xml` in matching columns."""
    cells = find_matches(xml, FILLED_CELL.replace("COLUMNS", column_pattern))
    for reference in cells.str.extract(REFERENCE):
        scan.include_cell(parse_cell(reference))


def iter_row_chunks(file: IO[bytes]) -> Iterator[str]:
    """Yield the worksheet XML in `file` in pieces of whole rows, without namespace prefixes."""
    text_file = io.TextIOWrapper(file, "utf-8", "replace", newline="")
    text, remainder = text_file.read(CHUNK_SIZE), ""
    root = re.search(r"<(\w+:)worksheet", text[:1000])
    while remainder := remainder + text:
        if root:
            remainder = remainder.replace(f"<{root[1]}", "<").replace(f"</{root[1]}", "</")
        text = text_file.read(CHUNK_SIZE)
        end = max(remainder.rfind("<row"), 0) if text else len(remainder)
        yield remainder[:end]
        remainder = remainder[end:]


def find_matches(text: str, pattern: str) -> pl.Series:
    """Return the matches of `pattern` in `text`. polars finds them faster than `re`."""
    matches: pl.Series = pl.Series([text]).str.extract_all(pattern)[0]
    return matches
