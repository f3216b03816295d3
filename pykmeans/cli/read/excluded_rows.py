"""Recognizes the rows below the header that are not data, and reports them in the table's notes."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pykmeans.cli.read.row_sample import RowSample, find_rows, is_blank, is_excluded, read_edge_rows
from pykmeans.cli.read.table import Table
from pykmeans.cli.read.totals import exclude_totals
from pykmeans.formatting import format_list
from pykmeans.tables.numbers import is_text

# By reason for the exclusion, what the note says that such rows hold.
DESCRIPTIONS = {
    "units": "units or descriptions",
    "header": "a copy of the header",
    "text": "a title, a comment or a rule",
    "totals": "totals",
    "statistics": "statistics of the other rows",
    "footer": "a footer",
}
# A row that starts like this is a remark, even if a separator in it splits off some numbers.
REMARK_START = (
    r"(?i)^(?:©|# |copyright (?:©|\(c\)|[0-9])|(?:(?:data )?sources?|notes?"
    r"|quelle|fuente|fonte|bron|источник|примечание|출처|자료|来源|资料来源|出典|注) ?[:\uff1a])"
)
RULE_CELL = r"^[-=_*~+:|─═ ]{3,}$"
UNIT_LABEL = re.compile(r"(?i)[(\[].*[)\]]|units?:?|einheit|unité|единица.*|단위|单位|単位")
# Survey tools write the question and its key below each name.
MAX_UNITS_ROWS = 3
# Titles are searched only if the other rows outnumber them, which also bounds the work.
MAX_TEXT_ROW_SHARE, MAX_TEXT_ROW_CELLS = 0.5, 1 << 19


def exclude_non_data_rows(table: Table, header_rows: Sequence[list[str]] = ()) -> None:
    """Fill `table.excluded_rows`, and add one note for each kind of row.

    `header_rows` are the cells of the header's lines. A format that stores column names and types
    has none, and is searched only for totals.
    """
    if table.row_count < 2:
        return
    edges = read_edge_rows(table)
    numeric_columns = edges.find_numeric_columns()
    if header_rows or not table.header:
        exclude_text_rows(table, edges, numeric_columns, header_rows)
    if len(numeric_columns) and (~is_excluded(table, edges.row_indices)).sum() > 1:
        exclude_totals(table, edges, numeric_columns)
        exclude_rows(table, find_text_below_totals(table, edges), "footer")
    if len(table.excluded_rows) == table.row_count:
        raise ValueError("there are no rows of data.")
    table.excluded_rows = dict(sorted(table.excluded_rows.items()))
    for reason, description in DESCRIPTIONS.items():
        if rows := [index for index, value in table.excluded_rows.items() if value == reason]:
            lines = format_list([str(table.line_numbers[index]) for index in rows], 6)
            suffix, verb = ("", "holds") if len(rows) == 1 else ("s", "hold")
            position = f"{table.line_unit}{suffix} {lines}"
            table.notes.append(f"Left out {position}, which {verb} {description}.")


def exclude_rows(table: Table, row_indices: NDArray[np.int64], reason: str) -> None:
    """Add `row_indices` to `table.excluded_rows`. A row keeps an earlier `reason`."""
    table.excluded_rows = dict.fromkeys(row_indices.tolist(), reason) | table.excluded_rows


def exclude_text_rows(
    table: Table,
    edges: RowSample,
    numeric_columns: NDArray[np.intp],
    header_rows: Sequence[list[str]],
) -> None:
    """Exclude the copies of the header, and the footer, rules, comments, titles and units."""
    for cells in header_rows:
        exclude_rows(table, find_copies(table, cells), "header")
    label_column = int(edges.is_filled.any(axis=0).argmax())
    shapes = LabelShapes(edges, label_column, numeric_columns)
    exclude_rows(table, find_footer(table, edges, shapes), "footer")
    is_rule = (edges.match(RULE_CELL) | ~edges.is_filled).all(axis=1)
    is_rule &= ~edges.is_filled.all(axis=1) | (edges.row_indices == 0)
    exclude_rows(table, edges.row_indices[is_rule & (table.column_count > 1)], "text")
    for index in range(min(MAX_UNITS_ROWS if header_rows else 0, table.row_count)):
        if not is_units_row(edges, index, shapes):
            break
        exclude_rows(table, edges.row_indices[[index]], "units")
        # Concatenated files repeat the units too.
        exclude_rows(table, find_copies(table, list(edges.cells[index])), "units")
    if table.column_count > 1:
        exclude_rows(table, find_titles(table, edges, shapes), "text")
    if not shapes.has_remarks:
        is_comment = pl.first().cast(pl.String).str.starts_with("# ")
        exclude_rows(table, find_rows(table, [label_column], is_comment), "text")


def find_copies(table: Table, cells: list[str]) -> NDArray[np.int64]:
    """Return the rows of `table` that equal `cells`, if their last text is in no other row."""
    cells = [cell.strip() for cell in (cells + [""] * table.column_count)[: table.column_count]]
    text_columns = (i for i in reversed(range(len(cells))) if table.dtypes[i] == pl.String)
    index = next((index for index in text_columns if is_text(cells[index])), None)
    if index is None:
        return np.empty(0, np.int64)
    rows = find_rows(table, [index], pl.first().str.ends_with(cells[index]))
    if not 0 < len(rows) <= MAX_TEXT_ROW_CELLS // table.column_count:
        return rows[:0]
    found_cells = RowSample(table, rows).cells
    # Each of the concatenated files may start with a byte-order mark.
    found_cells[:, 0] = [cell.lstrip("\ufeff").strip('"') for cell in found_cells[:, 0]]
    is_equal = found_cells == np.array(cells, object)
    is_copy = is_equal.all(axis=1)
    # In a survey, a checked option may be written as its column's name.
    return rows[is_copy] if np.array_equal(is_copy, is_equal[:, index]) else rows[:0]


class LabelShapes:
    """What the labels of the data rows in `edges` look like, to tell other text from them."""

    def __init__(self, edges: RowSample, column: int, numeric_columns: NDArray[np.intp]) -> None:
        self.column, self.numeric_columns = column, numeric_columns
        is_remark = edges.match(REMARK_START)[:, column]
        is_complete = ~self.find_sparse_rows(edges)
        self.has_remarks = 2 * (is_remark & is_complete).sum() > is_complete.sum()
        """Whether the data rows themselves start like remarks."""
        labels = edges.cells[is_complete & (self.has_remarks | ~is_remark), column]
        self.max_shape = np.max([(0, 0, 2), *map(measure_shape, labels)], axis=0)

    def find_sparse_rows(self, rows: RowSample) -> NDArray[np.bool_]:
        """Return which `rows` lack the values of a data row, apart from at most one number."""
        if not len(self.numeric_columns):
            return np.asarray(rows.is_filled.sum(axis=1) < min(2, rows.is_filled.shape[1]))
        number_counts = rows.is_number[:, self.numeric_columns].sum(axis=1)
        return np.asarray(number_counts < min(2, len(self.numeric_columns)))

    def find_lone_labels(self, rows: RowSample) -> NDArray[np.bool_]:
        """Return which `rows` have text in the label column and nothing else."""
        return np.asarray(rows.is_text[:, self.column] & (rows.is_filled.sum(axis=1) == 1))

    def find_remarks(self, rows: RowSample) -> NDArray[np.bool_]:
        """Return which `rows` are remarks: their first cell cannot be the label of a data row."""
        # A year is what a separator splits off in "Printed on May 5, 2026".
        has_number = (rows.is_number & ~rows.match("^(19|20)[0-9][0-9]$")).any(axis=1)
        is_remark = self.find_sparse_rows(rows) & ~has_number & rows.is_text[:, self.column]
        labels = rows.cells[is_remark, self.column]
        is_remark[is_remark] = [(measure_shape(label) > self.max_shape).any() for label in labels]
        if self.column in self.numeric_columns and rows.cells.shape[1] > 1:
            is_remark |= self.find_lone_labels(rows)
        return is_remark | (rows.match(REMARK_START)[:, self.column] & ~self.has_remarks)


def measure_shape(label: str) -> tuple[int, int, int]:
    """Return whether `label` has a colon, whether it starts with a symbol, and its word count."""
    return ":" in label, not label[:1].isalpha() and is_text(label), len(label.split())


def find_footer(table: Table, edges: RowSample, shapes: LabelShapes) -> NDArray[np.int64]:
    """Return the rows from a remark, or from text below the only blank line, to the table's end.

    None of them may have the values of a data row.
    """
    is_remark = shapes.find_remarks(edges)
    # A page number or a signature may be in any column.
    is_phrase = np.delete(edges.match(r"\S \S+ \S") & edges.is_text, shapes.column, axis=1)
    is_remark |= is_phrase.any(axis=1) & (edges.is_filled.sum(axis=1) == 1)
    is_sparse = shapes.find_sparse_rows(edges) | is_remark
    is_in_tail = edges.row_indices == np.arange(table.row_count - len(is_sparse), table.row_count)
    is_final = np.logical_and.accumulate((is_sparse & is_in_tail)[::-1])[::-1]
    line_numbers = np.array([table.line_numbers[index] for index in edges.row_indices])
    follows_blank_line = np.diff(line_numbers) > np.diff(edges.row_indices)
    follows_blank_line &= ~edges.match("[\r\n]").any(axis=1)[:-1]
    follows_blank_line = np.append(False, follows_blank_line)
    if not follows_blank_line[~is_final].any():
        is_remark |= follows_blank_line & edges.is_text[:, shapes.column]
    is_footer = np.logical_or.accumulate(is_remark & is_final) & ~is_final[0]
    return np.asarray(edges.row_indices[is_footer])


def find_titles(table: Table, edges: RowSample, shapes: LabelShapes) -> NDArray[np.int64]:
    """Return the rows that have only a label, and are titles rather than data without values.

    That holds for a remark, for a row above a copy of the header, and for all such rows if the
    first row is one of them and another section follows.
    """
    is_lone = shapes.find_lone_labels(edges)[~is_excluded(table, edges.row_indices)]
    copies = [index for index, reason in table.excluded_rows.items() if reason == "header"]
    if not (is_lone.any() or copies) or is_lone.sum() >= MAX_TEXT_ROW_SHARE * len(is_lone):
        return np.empty(0, np.int64)
    other_columns = [i for i in range(table.column_count) if i != shapes.column]
    row_indices = find_rows(table, other_columns, pl.all_horizontal(is_blank(pl.all())))
    if not 0 < len(row_indices) <= MAX_TEXT_ROW_CELLS // table.column_count:
        return row_indices[:0]
    rows = RowSample(table, row_indices)
    is_title = shapes.find_remarks(rows)
    if is_lone[0] and len(row_indices) > 1 and table.column_count > 2:
        is_title |= shapes.find_lone_labels(rows)
    # Consecutive rows have the same difference between their row index and their position here.
    run_keys = row_indices - np.arange(len(row_indices))
    is_title |= np.isin(run_keys, run_keys[np.isin(row_indices + 1, copies)])
    return np.asarray(row_indices[is_title])


def is_units_row(edges: RowSample, index: int, shapes: LabelShapes) -> bool:
    """Whether row `index` has units above the numbers, and not a data row's invalid cells."""
    numeric_columns, label_column = shapes.numeric_columns, shapes.column
    unit_columns = numeric_columns[edges.is_text[index, numeric_columns]]
    units, label = list(edges.cells[index, unit_columns]), edges.cells[index, label_column]
    if not units or edges.is_number[index].any():
        return False
    # A word that recurs in data rows, such as "unknown", stands for a missing value.
    is_data = edges.is_number.any(axis=1)
    if (edges.cells[is_data][:, unit_columns] == np.array(units, object)).any():
        return False
    if label_column in numeric_columns:
        return len(units) > 1 or not label or bool(UNIT_LABEL.fullmatch(label))
    return len(set(units)) > 1 or not label or any(map(UNIT_LABEL.fullmatch, [label, *units]))


def find_text_below_totals(table: Table, edges: RowSample) -> NDArray[np.int64]:
    """Return the last rows, if they have no number and follow a row of totals."""
    last_index = edges.row_indices[edges.is_number.any(axis=1)][-1]
    has_totals = table.excluded_rows.get(last_index) in ("totals", "statistics")
    return np.asarray(edges.row_indices[(edges.row_indices > last_index) & has_totals])
