"""Known answers for k-means on rows with missing cells, calculated by hand."""

from fractions import Fraction

from pykmeans.reference import FLOAT32, run_lloyd
from pykmeans.reference.kpod import assign_labels, compute_center, run_kpod


def test_a_missing_cell_adds_nothing_and_the_lowest_index_wins_a_tie():
    rows = [[None, 9], [4, None], [5, None]]
    assert assign_labels(rows, [[0, 10], [10, 0]]) == [0, 0, 0]
    assert assign_labels(rows, [[10, 0], [0, 10]]) == [1, 1, 0]


def test_each_coordinate_has_its_own_total_weight_and_is_rounded_once():
    center = compute_center([[1, None], [0, 2], [None, 7]], [1, 2, 3], [0, 1, 2], FLOAT32)
    assert center == [Fraction(11184811, 2**25), 5]


def test_an_unobserved_coordinate_is_the_weighted_mean_of_the_column():
    assert compute_center([[1, None], [0, 2], [0, 6]], [1, 3, 1], [0], FLOAT32) == [1, 3]


def test_an_empty_cluster_takes_the_row_that_is_farthest_in_its_observed_cells():
    rows = [[0, 0], [2, 2], [None, 4]]
    result = run_kpod(rows, [1, 1, 1], [[0, 0], [50, 50]], max_iter=1)
    assert result.centers == [[1, 1], [1, 4]]


def test_tol_is_relative_to_the_inertia_per_observed_cell():
    # The first step shifts the center by 1, and leaves an inertia of 2 over 3 cells.
    problem = [[0, 5], [2, None]], [1, 1], [[0, 5]]
    assert run_kpod(*problem, tol=Fraction(3, 2)).n_iter == 1
    assert run_kpod(*problem, tol=Fraction(149, 100)).n_iter == 2


def test_complete_rows_give_the_result_of_lloyd():
    problem = [[0, 1], [1, 5], [4, 2], [9, 9], [7, 3]], [1, 2, 0, 1, 3], [[0, 1], [1, 5], [1, 5]]
    assert run_kpod(*problem) == run_lloyd(*problem)
