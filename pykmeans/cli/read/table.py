"""The table that every reader returns: the unconverted cells and their positions in the file."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pykmeans.cli.read import spool
from pykmeans.cli.read.spool import Spool

type LineUnit = Literal["line", "row"]


class ReadOptions(NamedTuple):
    """The values of --header, --sheet and --encoding, and what a saved model expects."""

    header_line: int | None = None
    sheet_name: str | None = None
    encoding: str = "utf-8"
    model_column_names: Sequence[str] = ()
    """Without `header_line`, a record that has all of these names is the header."""
    model_header_line: int | None = None
    """The --header of the model's fit. It applies if no record has `model_column_names`."""
    model_sheet_name: str | None = None
    """The sheet of the model's fit. Without `sheet_name`, it is read if the workbook has it."""


@dataclass
class Table:
    cells: pl.DataFrame | Spool | NDArray[Any]
    """The columns of a data frame or spool are named by their index: "0", "1" and so on."""
    header: list[str] | None
    """The column names as the file has them. Those of a header of several rows are joined."""
    line_numbers: NDArray[np.int64] | range
    """For each row, its line of a text file or its row of any other file, counted from 1."""
    line_unit: LineUnit = "row"
    """What messages call a line number."""
    separator: str = ","
    decimal_mark: str = "."
    has_bom: bool = False
    sheet_name: str | None = None
    notes: list[str] = field(default_factory=list)
    """Sentences for the report, on how the file was interpreted."""
    excluded_rows: dict[int, str] = field(default_factory=dict)
    """By row index, why a row is not data, such as "totals". Only --out copies such a row."""
    excluded_columns: dict[int, str] = field(default_factory=dict)
    """By column index, why the file's own metadata says that a column is not a measurement."""

    def __post_init__(self) -> None:
        if not self.row_count:
            raise ValueError("there are no rows of data.")

    @property
    def row_count(self) -> int:
        """The number of rows below the header, including the excluded ones."""
        return len(self.line_numbers)

    @property
    def column_count(self) -> int:
        """The number of columns in the file, including those that are not clustered."""
        return len(self.column_names)

    @property
    def is_array(self) -> bool:
        """Whether the cells are a NumPy array from a .npy file, and not Polars columns."""
        return isinstance(self.cells, np.ndarray)

    @cached_property
    def column_names(self) -> list[str]:
        """A unique, nonempty name for each column, with normalized whitespace."""
        return build_column_names(self.header or [""] * self.cells.shape[1])

    @cached_property
    def dtypes(self) -> list[pl.DataType]:
        """The Polars data type of each column. The cells must not be a NumPy array."""
        assert not isinstance(self.cells, np.ndarray)
        return self.cells.schema.dtypes()

    def format_vector_advice(self, command: str) -> str:
        """A sentence that recommends `command` if a column holds lists, or an empty string."""
        has_lists = not self.is_array and any(dtype in (pl.List, pl.Array) for dtype in self.dtypes)
        return f" For a column of vectors, use pykmeans {command}." if has_lists else ""

    def format_position(self, row_index: int, column_index: int) -> str:
        """Return a cell's position for an error message, as in `line 41, column "Income"`."""
        name = self.column_names[column_index]
        return f'{self.line_unit} {self.line_numbers[row_index]}, column "{name}"'

    def iter_batches(self, column_indices: Sequence[int]) -> Iterator[tuple[int, pl.DataFrame]]:
        """Yield the batches of `iter_original_batches`, with null cells in the excluded rows."""
        excluded_indices = np.fromiter(self.excluded_rows, np.int64)
        for first_row, cells in self.iter_original_batches(column_indices):
            offsets = excluded_indices - first_row
            if len(offsets := offsets[(offsets >= 0) & (offsets < len(cells))]):
                is_data = pl.repeat(True, len(cells), eager=True).scatter(offsets, False)
                cells = cells.with_columns(pl.when(is_data).then(pl.all()).name.keep())
            yield first_row, cells

    def iter_original_batches(
        self, column_indices: Sequence[int]
    ) -> Iterator[tuple[int, pl.DataFrame]]:
        """Yield the index of each batch's first row, and the batch's columns `column_indices`.

        A data frame is a single batch.
        """
        names = list(map(str, column_indices))
        if isinstance(self.cells, Spool):
            yield from self.cells.iter_batches(names)
        elif isinstance(self.cells, pl.DataFrame):
            yield 0, self.cells[names]
        else:
            batch_size = spool.compute_batch_size(len(column_indices))
            native_dtype = self.cells.dtype.newbyteorder("=")
            for first_row in range(0, len(self.cells), batch_size):
                batch = self.cells[first_row : first_row + batch_size, column_indices]
                batch = batch.astype(native_dtype, copy=False)
                yield first_row, pl.DataFrame(batch, names, orient="row")

    def read_rows(self, row_indices: NDArray[np.int64]) -> pl.DataFrame:
        """Return the rows at the ascending `row_indices`. The cells must not be a NumPy array."""
        assert not isinstance(self.cells, np.ndarray)
        if isinstance(self.cells, Spool):
            return self.cells.read_rows(row_indices)
        # An array as the index would make polars import numpy.ma, which is slow.
        indices: list[int] = row_indices.tolist()
        return self.cells[indices]

    def read_cells(self, row_index: int, column_indices: list[int]) -> Sequence[object]:
        """Return the cells of row `row_index` in the given columns."""
        if isinstance(self.cells, np.ndarray):
            return list(self.cells[row_index, column_indices])
        return self.read_rows(np.array([row_index]))[:, column_indices].row(0)


def build_column_names(header: Sequence[str]) -> list[str]:
    """Return a unique, nonempty name for each cell of `header`, with normalized whitespace."""
    names, occurrences = [], Counter[str]()
    for number, cell in enumerate(header, 1):
        name = " ".join(cell.split()) or f"column {number}"
        occurrences[name] += 1
        names.append(name if occurrences[name] == 1 else f"{name} ({occurrences[name]})")
    return names


def name_columns_by_index[Frame: (pl.DataFrame, pl.LazyFrame)](frame: Frame) -> Frame:
    """Rename the columns of `frame` to "0", "1" and so on, as `Table.cells` requires."""
    return frame.rename({name: str(index) for index, name in enumerate(frame.collect_schema())})
