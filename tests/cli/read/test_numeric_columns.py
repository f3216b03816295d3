"""The choice of the decimal mark."""

FIT_COMMAND = "fit t.csv -k 2 --scale none --json"


def test_ambiguous_decimal_mark_is_resolved_by_option_or_other_columns(run_command):
    table = "x;y\n1.234;5\n2.000;7\n"
    assert (
        'line 2, column "x": "1.234" may have decimals or'
        in run_command(FIT_COMMAND, table=table).error
    )
    assert run_command(FIT_COMMAND, "--decimal=point").json["centers"][0] == [1.234, 5]
    assert run_command(FIT_COMMAND, "--decimal=comma").json["centers"][0] == [1234, 5]
    for table in ["x;y\n1.234;5\n2.000;7,5\n", 'x,y\n"1,234",5\n20,7\n']:
        report = run_command(FIT_COMMAND, table=table).json
        assert report["centers"][0] == [1234, 5]
        assert "were read as thousands" in report["notes"][0]
    report = run_command(
        FIT_COMMAND, "--missing=drop", table="x\ty\n1.234\t5\nNA\t1\n2.000\t7\n"
    ).json
    assert report["centers"][0] == [1.234, 5]


def test_ignored_column_still_shows_the_decimal_mark(run_command):
    report = run_command(FIT_COMMAND, "--ignore=y", table="x\ty\n12.000\t1,2\n850\t1\n").json
    assert report["centers"] == [[12000], [850]]


def test_periods_among_short_integers_are_reported(run_command):
    error = run_command(FIT_COMMAND, table="n\tx\na\t850\nb\t12.500\n").error
    assert 'line 3, column "x": "12.500" may have decimals or thousands' in error
    report = run_command(FIT_COMMAND, table="n\tx\na\t850\nb\t12.345\n").json
    assert "were read as decimals" in report["notes"][0]
    for cells in [("850.000", "12.500"), ("0", "12.500"), ("2.5", "12.500")]:
        report = run_command(FIT_COMMAND, table="n\tx\na\t{}\nb\t{}\n".format(*cells)).json
        assert (report["centers"][1], report["notes"]) == ([12.5], [])


def test_amount_among_percentages_is_rejected(run_command):
    error = run_command(FIT_COMMAND, table="n,x\na,10%\nb,11\nc,12%\n").error
    assert 'line 3, column "x": "11" has no percent sign' in error


def test_magnitudes_show_thousands_separators(run_command):
    for separator, mark in [(";", "."), ("\t", ",")]:
        cells = [f"{value},000".replace(",", mark) for value in range(11, 16)]
        cells += map(str, range(200, 700, 100))
        table = f"n{separator}x\n" + "".join(f"a{separator}{cell}\n" for cell in cells)
        report = run_command(FIT_COMMAND, table=table).json
        assert report["centers"] == [[13000], [400]]
        assert "were read as thousands" in report["notes"][0]
