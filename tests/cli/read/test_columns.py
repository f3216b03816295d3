"""Selecting columns by name, and excluding those that are not measurements."""

import polars as pl

FIT_COMMAND = "fit t.csv -k 2 --scale none --json"
# Income determines the clusters without scaling, and age with it.
PEOPLE_TABLE = "name,age,income\na,70,1000\nb,20,1200\nc,20,2000\nd,70,2000\ne,20,1000\nf,20,1800\n"


def test_each_excluded_column_is_reported_with_its_reason(run_command):
    rows = [f"{7 * (i % 3)},{i},n{i},5,,0{1000 + i % 2},{i * i / 4},{i * i}" for i in range(12)]
    table = "\n".join(["CustomerID,n,name,five,blank,area,spend,paid", *rows])
    report = run_command(FIT_COMMAND, table=table).json
    assert report["columns"] == ["spend", "paid"]
    assert report["left_out"] == {
        "CustomerID": "an id",
        "n": "a row id",
        "name": "text",
        "five": "constant",
        "blank": "empty",
        "area": "a code with leading zeros",
    }
    assert run_command(FIT_COMMAND, "--columns", "N, five", "--columns=7").json["columns"] == [
        "n",
        "five",
        "spend",
    ]
    assert run_command(FIT_COMMAND, "--ignore=paid").json["columns"] == ["spend"]
    assert '--columns needs "cost", but' in run_command(FIT_COMMAND, "--columns=cost").error


def test_earlier_result_columns_are_copied_but_not_clustered(run_command):
    run_command("fit t.csv -k 2 --out o.csv", table=PEOPLE_TABLE)
    assert run_command("fit o.csv -k 3 --out p.tsv --json").json["columns"] == ["age", "income"]
    names = pl.read_csv("p.tsv", separator="\t").columns
    assert names[3:] == ["cluster", "distance", "cluster_2", "distance_2"]
