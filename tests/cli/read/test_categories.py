"""Which columns --algorithm modes reads, how it spells categories, and which of them it saves."""

from pathlib import Path

import polars as pl
import pytest

FIT_COMMAND = "fit t.csv -k 2 --algorithm modes --json"


def test_center_has_the_most_frequent_spelling(run_command):
    table = "plan\nBASIC\n Basic\nBasic\nbasic\nStraße\nStraße\n"
    report = run_command(FIT_COMMAND, table=table).json
    assert (report["centers"], report["sizes"]) == ([["Basic"], ["Straße"]], [4, 2])


@pytest.mark.parametrize("row_count", [60, 6000])
def test_amounts_and_identifiers_are_left_out_at_any_row_count(run_command, row_count):
    emails = [f"u{max(row, 1)}@example.com" if row % 3 else "" for row in range(row_count)]
    emails[2] = emails[1]
    columns = {"email": emails, "age": [18 + row % 30 for row in range(row_count)]}
    table = pl.DataFrame(columns | {"plan": ["a", "b"] * (row_count // 2)}).write_csv()
    assert run_command(FIT_COMMAND, table=table).json["left_out"] == {
        "email": "a row id",
        "age": "too many values for a category",
    }


def test_amounts_cannot_be_requested_as_numbers(run_command):
    result = run_command(FIT_COMMAND, "--set", "categorical=[1]", table="x,plan\n1,a\n900,b\n")
    assert "--set categorical does not apply" in result.error


def test_model_file_holds_only_the_categories_of_centers(run_command):
    rows = ["Ely,a,x"] * 3 + ["Rye,a,x"] + ["York,b,y"] * 2 + ["Bath,b,y"]
    table = "\n".join(["town,plan,tier", *rows])
    assert run_command(FIT_COMMAND, "--model", "m", table=table).json["sizes"] == [4, 3]
    content = Path("m").read_bytes().lower()
    assert [town in content for town in (b"ely", b"york", b"rye", b"bath")] == [1, 1, 0, 0]
    query = "town,plan,tier\nRye,a,x\nYORK,b,y\n,b,y\n"
    lines = run_command("predict t.csv --model m --missing median", table=query).stdout.splitlines()
    assert lines[1:] == ["Rye,a,x,0,1.0", "YORK,b,y,1,0.0", ",b,y,1,1.0"]
