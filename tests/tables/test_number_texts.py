"""The conversion of text cells to numbers."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pykmeans.tables.numbers import is_number_like, parse_number_texts


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1.234,5 €", 1234.5),
        (" $ (1,200.50)", -1200.5),
        (" $-   ", 0),
        ("R$ 12,5", 12.5),
        ("CHF 1\u2019200.50", 1200.5),
        ("1 200,50 zł", 1200.5),
        ("1200원", 1200),
        ("1.200,00-", -1200),
        ("\N{EN DASH}3.5", -3.5),
        ("(12.5%)", -0.125),
        ("1e3", 1000),
    ],
)
def test_parser_and_header_detection_accept_the_same_notations(text, expected):
    assert parse_number_texts([text], None)[0].tolist() == [expected]
    assert is_number_like(text)


@pytest.mark.parametrize("text", ["KR12", "18-24", "65+", "12,-", "(12", "$", "12 kg", "1_0"])
def test_parser_and_header_detection_reject_the_same_texts(text):
    assert parse_number_texts([text], None)[1].tolist() == [True]
    assert not is_number_like(text)


def test_missing_cells_are_not_invalid():
    texts = [None, "..", "…", ":", "#VALUE!", "\\N", "<NA>", "-", "x", "1e999", "$2"]
    values, is_invalid = parse_number_texts(texts, ".")
    assert_array_equal(values, [np.nan] * 10 + [2])
    assert np.flatnonzero(is_invalid).tolist() == [8, 9]


def test_unambiguous_cells_outrank_the_given_decimal_mark():
    assert parse_number_texts(["1.250"], ",")[0].tolist() == [1250]
    assert parse_number_texts(["1.250", "0.5"], ",")[0].tolist() == [1.25, 0.5]
