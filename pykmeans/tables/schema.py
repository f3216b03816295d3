"""A table as one array of numbers, and the description of each of its columns."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple, Self

from numpy.typing import NDArray

from pykmeans.arrays import scratch

type ValueKind = Literal["number", "boolean", "category"]


class ColumnFormat(NamedTuple):
    """How a column's cells become numbers. A model stores it, to read new rows in the same way."""

    name: str
    kind: ValueKind = "number"
    """A boolean is 1 or 0. A category is its *code*: its index in `categories`."""
    categories: Sequence[Any] = ()
    """One spelling of each category, or None where a model has not kept it. Any other category
    has the code `len(categories)`."""
    decimal_mark: str | None = None
    """The decimal mark that the column's text had, or None if nothing showed it."""

    def keep_categories(self, codes: Iterable[Any]) -> Self:
        """This format with None for each category whose code is not among `codes`."""
        kept_codes = set(codes)
        pairs = enumerate(self.categories)
        return self._replace(categories=[v if code in kept_codes else None for code, v in pairs])


class CodedTable(NamedTuple):
    """Rows in the original units, with codes for categories and NaN for missing cells."""

    values: NDArray[Any]
    """It may be memory-mapped, and read-only."""
    columns: Sequence[ColumnFormat]

    @property
    def column_names(self) -> list[str]:
        """The name of each column of `values`."""
        return [column.name for column in self.columns]

    def select_rows(self, rows: slice | NDArray[Any]) -> Self:
        """The table of the `rows` that a slice, a mask or an array of indices selects."""
        return self._replace(values=self.values[rows])

    def select_numbers(self) -> NDArray[Any]:
        """The columns of `values` whose kind is "number". They are copied if there are others."""
        indices = [index for index, column in enumerate(self.columns) if column.kind == "number"]
        if len(indices) == len(self.columns):
            return self.values
        numbers = scratch.allocate_array((len(self.values), len(indices)))
        for rows in scratch.iterate_blocks(self.values.shape):
            numbers[rows] = self.values[rows].take(indices, axis=1)
        return numbers
