"""Names, categories and booleans in single cells."""

import numpy as np
import pandas as pd
import pytest

from pykmeans.tables import cell_text


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([3, 3.0, "3.00", " \uff13", np.float32(3)], "3"),
        ([True, np.True_, "TRUE "], "true"),
        (["Straße", "STRASSE"], "strasse"),
    ],
)
def test_spellings_of_one_category_are_equal(values, expected):
    assert set(map(cell_text.normalize_category, values)) == {expected}


def test_words_for_missing_numbers_are_valid_categories():
    values = [None, np.nan, pd.NA, pd.NaT, "…", "\\N", "#DIV/0!", "None", "Unknown", 0]
    is_missing = [cell_text.is_missing_category(cell_text.normalize_category(v)) for v in values]
    assert is_missing == [True] * 7 + [False] * 3


def test_booleans_are_parsed_in_several_languages():
    values = ["WAHR", "ИСТИНА", "Yes", 1.0, "FALSCH", "ЛОЖЬ", "n", False, "maybe", 2]
    assert list(map(cell_text.parse_boolean, values)) == [True] * 4 + [False] * 4 + [None] * 2


def test_exact_name_outranks_normalized_names():
    matches = cell_text.match_column_names(["a b", "A_B", "c"], ["A_B", "ab", "C", "d"])
    assert matches == [[1], [0, 1], [2], []]
