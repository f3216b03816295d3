"""What a scan of a worksheet's stored cells finds, and fastexcel does not report.

fastexcel allocates the whole rectangle around a sheet's cells, and aborts the process if that
fails. So the rectangle must be known before the sheet is loaded.
"""

from dataclasses import dataclass, field

# A row index and a column index, counted from 0 at cell A1.
type Cell = tuple[int, int]


@dataclass
class SheetScan:
    name: str = ""
    """Empty for a sheet of an .xls file."""
    bottom_cell: Cell = (0, 0)
    rightmost_cell: Cell = (0, 0)
    filled_count: int = 0
    """The number of cells that are not empty, or an upper bound on it."""
    text_size: int = 0
    """An upper bound on the bytes of text that the cells hold themselves, and not by reference."""
    merged_rows: list[tuple[Cell, int]] = field(default_factory=list)
    """The first cell and the number of rows of each merged range."""
    uncalculated_cells: list[Cell] = field(default_factory=list)
    """The formulas that have no stored result."""
    milliseconds: dict[Cell, int] = field(default_factory=dict)
    """The times and durations of an .ods file. fastexcel drops those of 24 hours or more."""

    def include_cell(self, cell: Cell) -> None:
        """Extend the sheet's rectangle to `cell`."""
        self.bottom_cell = max(self.bottom_cell, cell)
        self.rightmost_cell = max(self.rightmost_cell[::-1], cell[::-1])[::-1]


def format_cell(cell: Cell) -> str:
    """Return the reference of `cell` in A1 notation."""
    letters, number = "", cell[1] + 1
    while number:
        number, digit = divmod(number - 1, 26)
        letters = chr(ord("A") + digit) + letters
    return f"{letters}{cell[0] + 1}"


def parse_cell(reference: str) -> Cell:
    """Return the cell whose reference in A1 notation is `reference`."""
    letters, number = reference.rstrip("0123456789"), 0
    for letter in letters:
        number = 26 * number + ord(letter) - ord("A") + 1
    return int(reference[len(letters) :]) - 1, number - 1
