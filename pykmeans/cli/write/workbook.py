"""Writes rows as one Excel worksheet."""

import datetime
import errno
import io
import math
import re
import tempfile
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from pykmeans.atomic_write import unwind_on_termination
from pykmeans.cli.errors import CommandError
from pykmeans.cli.read.table import Table
from pykmeans.cli.write.text_cells import convert_to_scalars, count_days_from_epoch

TEMPORAL_FORMATS = {
    datetime.date: "yyyy-mm-dd",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
}
# 1900-01-02 and 9999-12-31 in days from 1970, so that local times are in a sheet's range too.
FIRST_SHEET_DAY, LAST_SHEET_DAY = -25_566, 2_932_896
# Codes with leading zeros and ids of over 15 digits stay text, since a sheet would change them.
NUMBER = r"-?(0|[1-9][0-9]{0,14})(MARK[0-9]+([eE][-+][0-9]{1,2})?)?"


class RoundTripFloat(float):
    """A float that XlsxWriter writes exactly. Its own format has 16 digits, and some need 17."""

    def __format__(self, format_spec: str) -> str:
        return repr(self).removesuffix(".0").upper()


def write_workbook(
    file: BinaryIO, path: Path, batches: Iterable[pl.DataFrame], header: list[str], table: Table
) -> None:
    """Write the labeled rows as one Excel worksheet. Text with a leading = is not a formula."""
    mark = table.decimal_mark
    is_number = re.compile(NUMBER.replace("MARK", re.escape(mark))).fullmatch
    with open_workbook(file) as workbook:
        sheet = workbook.add_worksheet()
        temporal_formats = {
            cell_type: workbook.add_format({"num_format": pattern})
            for cell_type, pattern in TEMPORAL_FORMATS.items()
        }
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, len(header) - 1, 14)
        bold = workbook.add_format({"bold": True})
        for column, name in enumerate(header):
            sheet.write_string(0, column, name, bold)
        for row, cells in enumerate(chain.from_iterable(map(iter_sheet_rows, batches)), 1):
            for column, cell in enumerate(cells):
                if isinstance(cell, int | Decimal) and not isinstance(cell, bool):
                    cell = format(Decimal(cell), "f").replace(".", mark)
                if isinstance(cell, str) and is_number(cell):
                    cell = convert_losslessly(cell)
                if isinstance(cell, bool):
                    sheet.write_boolean(row, column, cell)
                elif isinstance(cell, float) and math.isfinite(cell):
                    sheet.write_number(row, column, RoundTripFloat(cell))
                elif type(cell) in temporal_formats:
                    sheet.write_datetime(row, column, cell, temporal_formats[type(cell)])
                elif cell is not None and sheet.write_string(row, column, str(cell)):
                    raise CommandError(
                        f"{path}: {table.format_position(row - 1, column)} is too long for a "
                        "workbook, whose cells hold 32,767 characters. Write a .csv file."
                    )


def convert_losslessly(text: str) -> float | str:
    """Return the number `text` as a float if that rounds to the same digits, or else `text`."""
    digits = text.replace(",", ".")
    number = float(digits)
    if len(digits) <= 15:
        return number
    exact = Decimal(digits)
    last_digit_unit = Decimal(1).scaleb(int(exact.as_tuple().exponent))
    return number if 2 * abs(Decimal(number) - exact) <= last_digit_unit else text


def iter_sheet_rows(cells: pl.DataFrame) -> Iterator[tuple[object, ...]]:
    """Yield the rows of `cells` as Python values. A date outside a sheet's range is text."""
    for block in cells.iter_slices(max(1, (1 << 16) // cells.width)):
        yield from zip(*map(list_sheet_values, block), strict=True)


def list_sheet_values(column: pl.Series) -> list[object]:
    """Return the cells of `column` as Python values that a sheet can hold."""
    if column.dtype == pl.Float32:
        # Widening would show 0.1 as 0.100000001490116.
        return column.cast(pl.String).cast(pl.Float64).to_list()
    if column.dtype not in (pl.Date, pl.Datetime):
        return convert_to_scalars(column).to_list()
    is_outside = ~count_days_from_epoch(column).is_between(FIRST_SHEET_DAY, LAST_SHEET_DAY)
    texts = convert_to_scalars(column).cast(pl.String)
    dates = column.set(is_outside, None)
    return [date or text for date, text in zip(dates.to_list(), texts.to_list(), strict=True)]


@contextmanager
def open_workbook(file: BinaryIO) -> Iterator[Any]:
    """Yield an XlsxWriter workbook, and write it to `file` if the `with` block has no error."""
    from xlsxwriter import Workbook  # type: ignore[import-untyped]
    from xlsxwriter.exceptions import FileCreateError  # type: ignore[import-untyped]

    # After an error, XlsxWriter leaves temporary files, and open files that write again when they
    # are collected. So it gets its own directory, and a ZIP buffer that cannot fail.
    with create_temporary_directory() as directory:
        options = {"constant_memory": True, "remove_timezone": True, "use_zip64": True}
        workbook = Workbook(buffer := io.BytesIO(), options | {"tmpdir": directory})
        try:
            yield workbook
            workbook.close()
        except BaseException as error:
            cause = error.args[0] if isinstance(error, FileCreateError) else error
            # This releases the ZipFile while its buffer is still open.
            traceback.clear_frames(cause.__traceback__)
            raise cause from None
        finally:
            for sheet in workbook.worksheets():
                for sheet_file in (sheet.fh, sheet.row_data_fh):
                    with suppress(OSError):
                        sheet_file.close()
    file.write(buffer.getbuffer())


@contextmanager
def create_temporary_directory() -> Iterator[str]:
    """Yield a directory that is removed even on SIGTERM. If its disk is full, the error says so."""
    try:
        with unwind_on_termination(), tempfile.TemporaryDirectory(prefix="pykmeans-") as directory:
            yield directory
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        # The error has no file name, so that `open_atomically` gives it that of the output.
        location = f"for temporary files in {tempfile.gettempdir()}. TMPDIR sets that directory."
        raise OSError(error.errno, f"{error.strerror} {location}") from None
