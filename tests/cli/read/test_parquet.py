"""Reading Parquet files."""

import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

CENTERS = [[0, 2], [8, 1.5]]
FIT_COMMAND = "fit t.csv -k 2 --scale none --json"


def test_parquet_columns_keep_their_types(run_command):
    columns = {"x": [0, 0, 8], "y": [1.5, 2.5, 1.5], "tags": [[1], [], [2]], "on": [True] * 3}
    pl.DataFrame(columns).write_parquet("t.parquet")
    assert (
        run_command(FIT_COMMAND.replace("csv", "parquet"), "--out=o.parquet").json["centers"]
        == CENTERS
    )
    added = {"cluster": [0, 0, 1], "distance": [0.5, 0.5, 0]}
    assert pl.read_parquet("o.parquet").to_dict(as_series=False) == columns | added


def test_file_name_is_not_a_glob_pattern(run_command):
    cells = pl.DataFrame({"x": np.arange(100) / 4})
    cells.write_parquet("t1.parquet")
    cells.head(50).write_parquet("t.parquet")
    Path("t.parquet").rename("t[1].parquet")
    assert run_command("fit t[1].parquet -k 2 --missing median --json").json["rows"] == 50


@pytest.mark.parametrize(("name", "stored_name"), [(None, "__index_level_0__"), ("age", "age")])
def test_pandas_index_is_left_out(run_command, name, stored_name):
    index = pd.Index([70, 20, 35], name=name)
    pd.DataFrame({"x": [0, 0, 8], "y": [1.5, 2.5, 1.5]}, index).to_parquet("t.parquet")
    report = run_command(FIT_COMMAND.replace("csv", "parquet")).json
    assert (report["centers"], report["left_out"]) == (CENTERS, {stored_name: "the pandas index"})


@pytest.mark.parametrize(
    ("cell", "arrow_type", "expected"),
    [
        (datetime.datetime(2024, 1, 1), pa.timestamp("us", "+05:30"), "2024-01-01T00:00:00"),
        (datetime.datetime(9999, 12, 31, 23), pa.timestamp("us", "CET"), "+10000-01-01T00:00:00"),
        (2**31 - 1, pa.date32(), "infinity"),
        (1 - 2**63, pa.timestamp("us"), "-infinity"),
        (-719_163, pa.date32(), "0000-12-31"),
    ],
)
def test_date_that_python_cannot_hold_is_copied(run_command, cell, arrow_type, expected):
    columns = {"x": [0, 0, 8], "y": [1.5, 2.5, 1.5], "end": pa.array([cell] * 3, arrow_type)}
    pq.write_table(pa.table(columns), "t.parquet")
    for output_name in ("o.csv", "o.xlsx", "o.parquet"):
        report = run_command(FIT_COMMAND.replace("csv", "parquet"), "--out", output_name).json
        assert report["centers"] == CENTERS
    assert pl.read_csv("o.csv", infer_schema=False)["end"][0].startswith(expected)
    assert pq.read_table("o.parquet")["end"].cast(arrow_type).chunk(0) == columns["end"]
