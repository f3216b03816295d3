"""Recognizes rows of totals and other statistics: a label suggests them, and the numbers decide."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pykmeans.cli.read.row_sample import RowSample, find_rows, is_blank, is_excluded, is_text_dtype
from pykmeans.cli.read.row_sums import Candidates, Sums, count_columns
from pykmeans.cli.read.table import Table

TOTAL_WORD = (
    "(?:grand ?|sub-?|sous-)?tot(?:als?|ale|ales|aal|alt|aux)|sum|summe|summa|suma|soma|somme"
    "|^all$|^overall|^ensemble$|gesamt(?:summe|ergebnis)?|insgesamt|zusammen|zwischensumme|ergebnis"
    "|razem|ogółem|celkem|összesen|yhteensä|toplam|i alt|jumlah|итого?|всего|разом|усього|σύνολο"
    "|المجموع|합계|총계|소계|전체|合计|合計|总计|總計|総計|小计|小計|集計|汇总"
)
MEAN_WORD = (
    "averages?|avg|mean|mittelwert|durchschnitt|moyenne|^m[eé]dia$|promedio|gemiddelde|średnia"
    "|среднее|평균|平均值?"
)
STATISTIC_WORD = r"min(?:imum)?|max(?:imum)?|median|count|variance|sd|st(?:andard|d)?\W?dev\w*|std"
# Scripts without spaces need no word boundary.
WORD_PATTERN = "(?i)(?:^|[^a-zà-ÿа-я])(?:{})(?:$|[^a-zà-ÿа-я])"
CELL_PATTERN = "(?i)^[ *(]*(?:{})[ *).:]*$"

MAX_COMPARED_COLUMNS = 40
MIN_PIVOT_ROWS = 6
# Each level of subtotals is confirmed in one round.
MAX_ROUNDS = 4
# The most that rounding may change a total with a label, and one without.
MAX_LABELED_ERROR, MAX_UNLABELED_ERROR = 0.05, 0.01
# A total without a label exceeds each of its terms by this factor.
MIN_TOTAL_FACTOR = 1.25
# Without a label, a row must be the sum of this many rows in one column, or in several columns.
MIN_ROWS_FOR_ONE_COLUMN, MIN_ROWS_FOR_SEVERAL_COLUMNS = 10, 5


def exclude_totals(table: Table, edges: RowSample, numeric_columns: NDArray[np.intp]) -> None:
    """Add the rows of totals, means and other statistics to `table.excluded_rows`."""
    columns = numeric_columns[:MAX_COMPARED_COLUMNS]
    table.excluded_rows |= dict.fromkeys(find_final_statistics(table, edges), "statistics")
    with np.errstate(all="ignore"):
        table.excluded_rows |= dict.fromkeys(find_pivot_totals(table, edges, columns), "totals")
        exclude_labeled_totals(table, edges, columns)
        table.excluded_rows |= dict.fromkeys(find_unlabeled_totals(table, edges, columns), "totals")


def find_final_statistics(table: Table, edges: RowSample) -> list[int]:
    """Return the rows such as Min and Median in a block of statistics at the end of `table`."""
    is_data = ~is_excluded(table, edges.row_indices)
    is_statistic = edges.match(CELL_PATTERN.format(STATISTIC_WORD))[is_data]
    is_label = is_statistic | edges.match(CELL_PATTERN.format(f"{TOTAL_WORD}|{MEAN_WORD}"))[is_data]
    # The labels must be in one column, and no data row may have one.
    is_in_block = np.logical_and.accumulate(is_label[::-1])[::-1]
    is_in_block &= ~(is_statistic & ~is_in_block).any(axis=0) & ~is_in_block[0]
    is_statistic &= is_in_block
    labels = {label.lower() for label in edges.cells[is_data][is_statistic]}
    # Min and Max are also personal names.
    if labels in ({"min"}, {"max"}):
        return []
    return list(map(int, edges.row_indices[is_data][is_statistic.any(axis=1)]))


def find_pivot_totals(table: Table, edges: RowSample, columns: NDArray[np.intp]) -> list[int]:
    """Return the totals of a small pivot table, whose subtotals have only their group's name.

    Its last row is half the sum of the others. Each subtotal is above its group, or each below.
    """
    is_data = ~is_excluded(table, edges.row_indices)
    rows = edges.row_indices[is_data]
    if len(edges.row_indices) < table.row_count or len(rows) < MIN_PIVOT_ROWS:
        return []
    if not edges.match(CELL_PATTERN.format(TOTAL_WORD))[is_data][-1].any():
        return []
    for numbers in np.nan_to_num(edges.numbers[:, is_data][..., columns]):
        is_half = np.isclose(numbers[:-1].sum(axis=0), 2 * numbers[-1], 1e-3) & (numbers[-1] != 0)
        if 2 * is_half.sum() > len(columns):
            for order in (slice(None), slice(None, None, -1)):
                if heads := find_group_heads(numbers[:-1, is_half][order]):
                    return [*rows[:-1][order][heads].tolist(), int(rows[-1])]
    return []


def find_group_heads(numbers: NDArray[np.float64]) -> list[int]:
    """Return the rows that are each the sum of the rows up to the next, if they cover `numbers`."""
    heads, index = [], 0
    while index < len(numbers):
        is_sum = np.isclose(numbers[index + 1 :].cumsum(axis=0), numbers[index], 1e-3).all(axis=1)
        if not is_sum.any():
            return []
        heads.append(index)
        # Rows of zeros belong to the group before them.
        index += 2 + int(np.flatnonzero(is_sum)[-1])
    return heads


def exclude_labeled_totals(table: Table, edges: RowSample, columns: NDArray[np.intp]) -> None:
    """Exclude the rows whose label, or blank label, is confirmed by their numbers in `columns`.

    A table with subtotals has one near its start or end, so only such a table is searched.
    """
    is_data = ~is_excluded(table, edges.row_indices)
    is_total, is_mean = (
        edges.match(WORD_PATTERN.format(word))[is_data] for word in (TOTAL_WORD, MEAN_WORD)
    )
    # A word in most rows is a category, such as the sex "Total" in a census.
    is_label = is_total | is_mean
    is_label &= is_label.mean(axis=0) <= 0.6
    label_columns = np.flatnonzero(is_label.any(axis=0)).tolist()
    has_label = is_label.any(axis=1)
    text_counts = edges.is_text[is_data].sum(axis=0) * list(map(is_text_dtype, table.dtypes))
    text_column = int(text_counts.argmax())
    is_unlabeled = ~edges.is_filled[is_data, text_column] & ~edges.is_text[is_data].any(axis=1)
    has_blank_labels = is_unlabeled[-1] and is_unlabeled.sum() < text_counts[text_column]
    has_label |= is_unlabeled & has_blank_labels

    numbers = edges.numbers[:, is_data][..., columns]
    magnitudes = np.nan_to_num(np.abs(numbers)).max(axis=0)
    is_largest = has_label[magnitudes.argmax(axis=0)].any()
    is_complete = len(edges.row_indices) == table.row_count
    if not (has_label[[0, -1]].any() or is_largest or (is_complete and has_label.any())):
        return

    def find_labels(pattern: str) -> NDArray[np.int64]:
        condition = pl.any_horizontal(pl.all().cast(pl.String).str.contains(pattern))
        return find_rows(table, label_columns, condition) if label_columns else np.empty(0, int)

    total_rows, mean_rows = (find_labels(WORD_PATTERN.format(w)) for w in (TOTAL_WORD, MEAN_WORD))
    blank_rows = np.empty(0, np.int64)
    if has_blank_labels:
        blank_rows = find_rows(table, [text_column], is_blank(pl.first()))
    rows = np.unique(np.concatenate([total_rows, mean_rows, blank_rows]))
    plain_rows = find_labels(CELL_PATTERN.format(f"{TOTAL_WORD}|{MEAN_WORD}"))
    is_outer = np.isin(rows, edges.row_indices[is_data][[0, -1]]) & np.isin(rows, plain_rows)
    candidates = Candidates(table, rows, columns.tolist())
    is_mean_row = np.isin(rows, mean_rows)
    is_confirmed = confirm_labels(candidates, is_mean_row, is_outer)
    # A formula that was saved without its result is an empty cell.
    is_confirmed |= np.isin(rows, total_rows) & np.isnan(candidates.values).all(axis=(1, 2))
    for row, is_mean_label in zip(rows[is_confirmed], is_mean_row[is_confirmed], strict=True):
        table.excluded_rows[int(row)] = "statistics" if is_mean_label else "totals"
    if len(plain_rows) == 1 and (is_outer & ~is_confirmed).any():
        position = f"{table.line_unit.title()} {table.line_numbers[plain_rows[0]]}"
        table.notes.append(
            f"{position} is labeled like a total, but its numbers are not the sums or means of "
            "the other rows, so it was kept. If it is not data, delete it."
        )


def confirm_labels(
    candidates: Candidates, is_mean: NDArray[np.bool_], is_outer: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Return which `candidates` hold the sums or means of the table, or of a group of its rows.

    `is_mean` marks the labels such as "Average". `is_outer` marks the first and the last row, if
    their label is such a word and nothing else.
    """
    is_confirmed = np.zeros_like(is_mean)
    half_counts = candidates.number_counts / 2
    # The mean of one-digit numbers is too often one of them.
    is_precise = candidates.units <= 0.1 * np.abs(candidates.values)
    is_precise |= (is_outer & (is_mean.sum() == 1))[:, None, None]
    for _ in range(MAX_ROUNDS):
        is_certain, is_likely, is_possible = np.zeros((3, len(is_mean)), bool)
        for sums, is_whole_table in iter_scopes(candidates, is_confirmed):
            matches = candidates.match_sums(sums, MAX_LABELED_ERROR)
            # The subtotal of a single row repeats it.
            is_possible |= count_columns(matches) >= np.maximum(1, candidates.number_counts)
            matches &= sums.counts > 1
            is_possible |= count_columns(matches) > 0
            has_outstanding_sum = count_columns(matches & candidates.is_outstanding) > 0
            is_likely |= has_outstanding_sum
            is_likely |= is_outer & is_whole_table & (count_columns(matches) > 0)
            is_lone_subtotal = len(is_mean) == 1 and not is_whole_table
            is_likely |= count_columns(matches) > np.maximum(half_counts, is_lone_subtotal)
            means = candidates.match_means(sums)
            is_likely |= (
                (count_columns(means) > half_counts)
                & (count_columns(means & is_precise) > ~is_mean)
                & (is_whole_table | (is_mean & (is_mean.sum() > 1)))
            )
            if is_whole_table:
                # A total may include rows that the table omits.
                is_above_sum = candidates.values / sums.totals >= 1 - MAX_LABELED_ERROR
                is_above_sum &= (
                    candidates.is_outstanding & (sums.counts > 2) & ~is_mean[:, None, None]
                )
                is_certain |= is_outer & (count_columns(is_above_sum) >= np.maximum(1, half_counts))
                is_certain |= has_outstanding_sum
        # Among many rows with a label, a few match by coincidence.
        previous_count = is_confirmed.sum()
        is_confirmed |= is_certain
        if 2 * (is_confirmed | is_likely).sum() > len(is_mean):
            is_confirmed |= is_likely | is_possible
        if is_confirmed.sum() in (previous_count, len(is_mean)):
            break
    return is_confirmed


def iter_scopes(
    candidates: Candidates, is_confirmed: NDArray[np.bool_]
) -> Iterator[tuple[Sums, bool]]:
    """Yield the sums that a total may hold, and whether they cover the whole table.

    The candidates that are not yet confirmed may be data, or totals themselves.
    """
    is_pending, is_any = ~is_confirmed, np.ones_like(is_confirmed)
    yield candidates.compute_table_sums(is_pending), True
    yield candidates.compute_table_sums(~is_any), True
    for is_boundary in (is_any, is_pending, is_confirmed):
        for sums in candidates.compute_sums(is_pending, is_boundary):
            yield sums, False
    for sums in candidates.compute_sums(~is_any, is_any):
        yield sums, False


def find_unlabeled_totals(table: Table, edges: RowSample, columns: NDArray[np.intp]) -> list[int]:
    """Return the first or last row of data, if it holds the sums of the others in `columns`."""
    is_data = ~is_excluded(table, edges.row_indices)
    numbers = np.nan_to_num(edges.numbers[:, is_data][..., columns])
    if numbers.shape[1] <= MIN_ROWS_FOR_SEVERAL_COLUMNS:
        return []
    for index in (-1, 0):
        # The edges rule out nearly every ordinary row, without a pass over the table.
        others, magnitudes = np.delete(numbers, index, axis=1), np.abs(numbers[:, index])
        is_large = magnitudes > MIN_TOTAL_FACTOR * np.abs(others).max(axis=1)
        if not (is_large & (magnitudes >= 0.9 * np.abs(others.sum(axis=1)))).any():
            continue
        rows = edges.row_indices[is_data][[index]]
        candidate = Candidates(table, rows, columns.tolist())
        sums = candidate.compute_table_sums(np.zeros(1, bool))
        match_count = count_columns(candidate.match_sums(sums, MAX_UNLABELED_ERROR))[0]
        min_count = 1 if numbers.shape[1] > MIN_ROWS_FOR_ONE_COLUMN else 2
        if match_count >= max(min_count, candidate.number_counts[0] / 2):
            return [int(rows[0])]
    return []
