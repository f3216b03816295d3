"""Which cells count as dominant, and as far outside the training data."""

import numpy as np
import pytest

from pykmeans.segments.outliers import compute_ranges, find_dominant_cells, find_drifted_cells
from pykmeans.tables.schema import CodedTable, ColumnFormat


def create_table(values):
    return CodedTable(values, [ColumnFormat(str(index)) for index in range(values.shape[1])])


def list_positions(groups):
    return [(group.row_index, group.column_index, group.cell_count) for group in groups]


@pytest.mark.parametrize(("row_count", "count"), [(10, 1), (150, 3), (300_000, 1), (300_000, 900)])
def test_extreme_cells_are_found_although_they_mask_each_other(row_count, count):
    values = np.random.default_rng(0).normal(50, 10, (row_count, 3))
    values[0, 0], values[7 : 7 + count, 1] = np.nan, -99999
    assert list_positions(find_dominant_cells(create_table(values), "standard")) == [(7, 1, count)]


@pytest.mark.parametrize("row_count", [12, 200, 20_000])
def test_ordinary_columns_have_no_dominant_cell(row_count):
    generator = np.random.default_rng(1)
    columns = [
        generator.normal(size=row_count),
        generator.exponential(size=row_count),
        generator.normal(size=row_count) + 100 * (np.arange(row_count) % 5 == 0),
        np.full(row_count, 7.0),
        np.arange(row_count) == 3,
    ]
    assert find_dominant_cells(create_table(np.column_stack(columns)), "standard") == []


def test_a_large_amount_does_not_dominate_its_logarithms():
    table = create_table(np.append(np.geomspace(1, 1000, 99), 100_000)[:, None])
    assert list_positions(find_dominant_cells(table, "standard")) == [(99, 0, 1)]
    assert find_dominant_cells(table, "log") == []


def test_ranges_are_rounded_outward():
    values = np.array([[31_415.9, 5, np.nan], [92_653.5, 5, 1]])
    assert compute_ranges(create_table(values)).tolist() == [[31_000, 5, 1], [93_000, 5, 1]]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [([20, 61, 99, -19], []), ([30, 101, 500], [(2, 0, 2)]), ([0.02] * 5 + [30], [(0, 0, 5)])],
    ids=["near", "far", "another unit"],
)
def test_drift_is_a_far_cell_or_a_shift_of_most_cells(cells, expected):
    groups = find_drifted_cells(np.array(cells, float)[:, None], np.array([[20.0], [60]]))
    assert list_positions(groups) == expected
