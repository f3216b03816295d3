"""Numbers that are not measurements, and measurements that resemble them."""

import random

import pytest

ROWS = range(40)
NINE_DIGITS = random.Random(0).sample(range(10**8, 10**9), len(ROWS))
FIVE_DIGITS = [value // 10**4 for value in NINE_DIGITS]
COUNTS = [1 + row % 7 for row in ROWS]
SERIALS = [44000 + row * row for row in ROWS]


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("CLIENTNUM", NINE_DIGITS, "a row id"),
        ("customerid", COUNTS, "an id"),
        ("Kundennr", COUNTS, "an id"),
        ("ZIP Code", FIVE_DIGITS, "an id"),
        ("Invoice", [536365 + row // 3 if row % 9 else f"C{row}" for row in ROWS], "an id"),
        ("Region code", COUNTS, "a code"),
        ("Phone", NINE_DIGITS, "a phone number"),
        ("x", NINE_DIGITS, "an id"),
        ("x", [20230101 + row % 28 for row in ROWS], "dates"),
        ("x", [202301 + row % 12 for row in ROWS], "dates"),
        ("x", [f"{1 + row % 28}.01.2023" for row in ROWS], "dates"),
        ("created_at", [1_700_000_000 + value for value in FIVE_DIGITS], "dates"),
        ("SignupDate", SERIALS, "dates"),
        ("class", [row // 15 for row in ROWS], "an earlier result"),
        ("class", [row % 2 for row in ROWS], None),
        ("Air Quality Index", [20 + 3 * row for row in ROWS], None),
        ("paid", FIVE_DIGITS, None),
        ("lipid", FIVE_DIGITS, None),
        ("Number of orders", FIVE_DIGITS, None),
        ("products_number", COUNTS, None),
        ("Lines of code", FIVE_DIGITS, None),
        ("SNR", COUNTS, None),
        ("Revenue", NINE_DIGITS, None),
        ("Sales to date", SERIALS, None),
        ("Revenue per day", SERIALS, None),
        ("date", COUNTS, None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_exclusion_reason(run_command, name, values, expected):
    table = f"spend,{name}\n" + "".join(f"{row}.5,{values[row]}\n" for row in ROWS)
    report = run_command("breaks t.csv -k 2 --json", table=table)
    if expected:
        assert report.json["left_out"] == {name: expected}
    else:
        assert f"pick one of spend, {name}" in report.error
