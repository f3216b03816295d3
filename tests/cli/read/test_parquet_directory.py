"""Reading a directory of Parquet files."""

import os
from pathlib import Path

import dask.dataframe as dd
import pandas as pd
import polars as pl
import pytest

from pykmeans.arrays import scratch
from pykmeans.cli.read import spool


def write_part(name, **columns):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    pl.DataFrame(columns).write_parquet(name)


def test_dask_parts_are_read_in_numeric_order(run_command):
    frame = pd.DataFrame({"x": [number**2 / 4 for number in range(24)]})
    dd.from_pandas(frame, npartitions=12).to_parquet("parts", write_metadata_file=True)
    directory = Path("parts").rename("a=[1]%20*")
    for name in ("_SUCCESS", ".part.0.parquet.crc", "README.md"):
        (directory / name).touch()
    write_part(directory / "_temporary/part.parquet", x=[1.0])
    report = run_command(f"fit {directory} -k 2 --out o.parquet --json").json
    assert report["left_out"] == {"__null_dask_index__": "the pandas index"}
    assert pl.read_parquet("o.parquet")["x"].to_list() == frame["x"].to_list()


@pytest.mark.parametrize("max_bytes", [0, 200])
def test_directory_beyond_the_available_memory_is_spooled(run_command, monkeypatch, max_bytes):
    parts = [[1, 2], [], [4], [7.5] * 12, [3, 9]]
    for index, values in enumerate(parts):
        write_part(f"t/{index}.parquet", x=values)
    monkeypatch.setattr(scratch, "has_memory_for", lambda byte_count: byte_count <= max_bytes)
    monkeypatch.setattr(spool, "compute_batch_size", lambda _: 5)
    assert run_command("fit t -k 2 --out o.parquet").exit_status == 0
    assert pl.read_parquet("o.parquet")["x"].to_list() == [x for part in parts for x in part]


def test_partitions_are_columns(run_command):
    write_part("t/year=2025/city=S%C3%A3o%20Paulo/000000_0", x=[1, 2], note=[None, None])
    write_part("t/year=2026/city=__HIVE_DEFAULT_PARTITION__/000000_0", note=["a"], x=[9.5])
    assert run_command("fit t -k 2 --columns x --out o.parquet").exit_status == 0
    assert pl.read_parquet("o.parquet")[:, :4].to_dict(as_series=False) == {
        "x": [1, 2, 9.5],
        "note": [None, None, "a"],
        "year": [2025, 2025, 2026],
        "city": ["São Paulo", "São Paulo", None],
    }


@pytest.mark.parametrize(
    ("name", "columns", "message"),
    [
        ("b.parquet", {"x": [1], "y": [1]}, 'b.parquet has the column "y", but a.parquet does not'),
        ("b.parquet", {"x": ["1"]}, 'column "x" is Int64 in a.parquet, but String in b.parquet'),
        ("k=1/b.parquet", {"x": [1]}, "a.parquet is in no directory k="),
        ("_delta_log/0.checkpoint.parquet", {"x": [1]}, "Delta format"),
    ],
)
def test_inconsistent_directory_is_refused(run_command, name, columns, message):
    write_part("t/a.parquet", x=[1, 2, 9])
    write_part(f"t/{name}", **columns)
    assert message in run_command("fit t -k 2").error


def test_missing_or_truncated_part_is_refused(run_command):
    os.mkdir("t")
    assert "without Parquet files" in run_command("fit t -k 2").error
    write_part("t/a.parquet", x=[1, 2, 9])
    Path("t/b.parquet").write_bytes(Path("t/a.parquet").read_bytes()[:-20])
    assert "b.parquet is not a valid Parquet file" in run_command("fit t -k 2").error


@pytest.mark.parametrize("option", ["--out t/a.parquet", "--out t/b.parquet", "--model link/m"])
def test_output_must_be_outside_the_directory(run_command, option):
    write_part("t/a.parquet", x=[1, 2, 9])
    Path("link").symlink_to("t")
    assert "would change the input directory t" in run_command(f"fit t -k 2 {option}").error
    assert os.listdir("t") == ["a.parquet"]
