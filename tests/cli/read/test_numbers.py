"""The grammar of numbers in text cells."""

import pytest


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "2"], [1234.5, 2]),
        (["1.234,5", "2.000"], [1234.5, 2000]),
        (["1\u00a0234,5", "2"], [1234.5, 2]),
        (["1'234.5", "2"], [1234.5, 2]),
        (["1,234,567", "12,34,567.5"], [1234567, 1234567.5]),
        (["0.125", "1.250"], [0.125, 1.25]),
        (["$1,200.50", "-$3", "($4)"], [1200.5, -3, -4]),
        (["12,5 €", "7 €"], [12.5, 7]),
        (["45%", "0.5"], [0.45, 0.5]),
        (["\u22121,5E3", "\uff11\uff12"], [-1500, 12]),
    ],
)
def test_every_number_notation_is_parsed(run_command, cells, values):
    table = "name;x\n" + "".join(f"a;{cell}\n" for cell in cells)
    report = run_command(f"fit t.csv -k {len(cells)} --scale none --json", table=table).json
    assert report["centers"] == [[value] for value in values]
