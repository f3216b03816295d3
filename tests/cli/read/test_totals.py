"""Rows of totals are excluded, and rows that only resemble them are data. Sums are by hand."""

import numpy as np
import polars as pl
import pytest

HEADER = "shop,sales,staff\n"
NORTH = "A,120,11\nB,340,25\nC,215,17\n"  # 675 and 53
SOUTH = "D,410,31\nE,95,8\nF,260,22\n"  # 765 and 61
ROWS = NORTH + SOUTH  # 1440 and 114, with the means 240 and 19


@pytest.mark.parametrize(
    ("rows", "lines"),
    [
        (ROWS + "Total,1440,114", [8]),
        ("Total,1440,114\n" + ROWS, [2]),
        ("Total,1440,114\n" + ROWS + "Total,1440,114", [2, 9]),
        (ROWS + "TOTAL:,1441,113", [8]),
        (ROWS + "Total (6 shops),1440,", [8]),
        (ROWS + 'Total,"$1,440.00",114', [8]),
        (ROWS + "Total,1440,19.4", [8]),
        (ROWS + "Total,2900,230", [8]),
        (ROWS + "Total,240,19", [8]),
        (ROWS + ",1440,114", [8]),
        (NORTH + ",675,53", [5]),
        (ROWS + ",240,19", [8]),
        (ROWS + "Total,,", [8]),
        (ROWS + "Kokku,1440,114", [8]),
        ("World,1441,114\n" + ROWS, [2]),
        (NORTH + "Итого,675,53", [5]),
        (NORTH + "北部合計,675,53", [5]),
        (NORTH + "Total North,675,53\n" + SOUTH + "Total South,765,61", [5, 9]),
        (NORTH + "N Total,675,53\n" + SOUTH + "S Total,765,61\nGrand Total,1440,114", [5, 9, 10]),
        ("All,1440,114\n" + NORTH + "Subtotal,675,53\n" + SOUTH + "Subtotal,765,61", [2, 6, 10]),
        ("Total N,675,53\n" + NORTH + "Total S,765,61\n" + SOUTH + "Total,1440,114", [2, 6, 10]),
        (NORTH + ",675,53\n" + SOUTH + ",765,61\n,1440,114", [5, 9, 10]),
        (NORTH + "Total,675,53\nG,7,2\nTotal,7,2\n" + SOUTH + "Total,765,61", [5, 7, 11]),
        (NORTH + "Total,180,14\n" + SOUTH + "Total,1620,128", [9]),
        ("N,675,53\n" + NORTH + "S,765,61\n" + SOUTH + "Grand Total,1440,114", [2, 6, 10]),
        (NORTH + "N,675,53\n" + SOUTH + "S,765,61\nGrand Total,1440,114", [5, 9, 10]),
        (ROWS + "Average,240,19", [8]),
        (ROWS + "Mean,240,19\nTotal,1440,114", [8, 9]),
        (NORTH + "Average,225,17.7\n" + SOUTH + "Average,255,20.3", [5, 9]),
        (ROWS + "Sum,1440,114\nMin,95,8\nMax,410,31\nMedian,237.5,19.5", [8, 9, 10, 11]),
        (ROWS + "Max,100,10\nTotal,1540,124", [9]),
        (ROWS + "Total,1440,114\nUnaudited", [8, 9]),
        (ROWS + "Total,180,14", []),
        (ROWS + "Total,500,40", []),
        (NORTH + "Total,180,14\n" + SOUTH, []),
        ("A,120,11\nTotal,120,14\n" + SOUTH, []),
        (ROWS + "Total Wine,500,40\nAll Saints,200,20", []),
        (ROWS + "Average,300,12", []),
        (ROWS + "Max,410,31", []),
        (ROWS + "G,2000,200", []),
        (NORTH + "D,675,53", []),
    ],
)
def test_numbers_decide_whether_a_row_is_a_total(find_excluded_lines, rows, lines):
    assert list(find_excluded_lines(HEADER + rows)) == lines


@pytest.mark.parametrize(
    "table",
    [
        "Ort;Umsatz\nA;1.200,50 €\nB;850,25 €\nC;12.000,00 €\nSumme;14.050,75 €",
        "Ort;Umsatz\nA;1.200\nB;850\nC;12.000\nZusammen 2026;14.050",
        "id,x,y\n1,-5,3\n2,8,-4\n3,-1,2\nTotal,2,1",
        "shop,profit,margin\nA,-50,10%\nB,80,20%\nC,90,30%\nTotal,120,21%",
        "shop,year,sales,margin\nA,2020,5,10%\nB,2021,8,20%\nC,2020,9,30%\nTotal,,22,21%",
    ],
)
def test_totals_are_confirmed_in_any_notation(find_excluded_lines, table):
    assert find_excluded_lines(table) == {5: "totals"}


def test_unconfirmed_total_is_kept_with_a_note(read_text):
    assert read_text(HEADER + ROWS + "Total,180,14").notes[0].startswith("Line 8 is labeled like")


@pytest.mark.parametrize("labels", [["Poor", "Average", "Good"], ["Total", "Shell", "BP", "Eni"]])
@pytest.mark.parametrize("row_count", [40, 600])
def test_category_among_small_integers_is_not_a_total(read_text, labels, row_count):
    for seed in range(10):
        generator = np.random.default_rng(seed)
        answers = pl.DataFrame(generator.integers(1, 6, (row_count, 2)))
        answers.insert_column(0, pl.Series("label", generator.choice(labels, row_count)))
        assert not read_text(answers.write_csv()).excluded_rows


@pytest.mark.parametrize("label", ["Total", "Kokku"])
def test_total_of_a_long_table_is_found(find_excluded_lines, label):
    table = HEADER + ROWS * 500 + f"{label},720000,57000"
    assert find_excluded_lines(table) == {3002: "totals"}


def test_subtotals_in_the_middle_of_a_long_table_are_found(find_excluded_lines):
    table = HEADER + (ROWS * 100 + "Subtotal,144000,11400\n") * 3
    assert list(find_excluded_lines(table)) == [602, 1203, 1804]
