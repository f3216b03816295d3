"""The --missing option."""

TABLE = "x,y\n0,1.5\n0,2.5\n8,1.5\n"
CENTERS = [[0, 2], [8, 1.5]]
FIT_COMMAND = "fit t.csv -k 2 --scale none --json"


def test_missing_cells_are_dropped_or_filled(run_command):
    table = TABLE + "n/a,1.5\n"
    dropped = run_command(FIT_COMMAND, "--missing=drop", table=table).json
    assert (dropped["centers"], dropped["rows_left_out"]) == (CENTERS, 1)
    assert run_command(FIT_COMMAND, "--missing=median").json["centers"] == [[0, 5.5 / 3], [8, 1.5]]
    assert (
        "every row has a missing"
        in run_command(FIT_COMMAND, "--missing=drop", table="x,y\n1,\n2,\n,3\n,4").error
    )
    assert (
        "not a number" in run_command(FIT_COMMAND, "--missing=drop", table=TABLE + "1,two\n").error
    )
