"""Standard input, .npy files, and corrupt files of each binary format."""

import io
from pathlib import Path

import numpy as np
import polars as pl
import pytest

TABLE = "x,y\n0,1.5\n0,2.5\n8,1.5\n"
CENTERS = [[0, 2], [8, 1.5]]
FIT_COMMAND = "fit t.csv -k 2 --scale none --json"


def test_table_is_read_from_standard_input(run_command, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(TABLE.encode())))
    assert run_command(FIT_COMMAND.replace("t.csv", "-")).json["centers"] == CENTERS


def test_npy_columns_are_neither_excluded_nor_scaled(run_command):
    np.save("t.npy", np.array([[0, 5], [2, 5], [9, 5]], ">f4"))
    report = run_command("fit t.npy -k 2 --json --out o.npy --model m").json
    assert (report["centers"], report["scale"]) == ([[1, 5], [9, 5]], "none")
    assert np.load("o.npy").tolist() == [0, 0, 1]
    assert run_command("predict t.npy --model m").stdout.splitlines()[1] == "0.0,5.0,0,1.0"


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([[1, None]]), "not a valid .npy file"),
        (np.ones((2, 2, 2)), "shape (2, 2, 2)"),
        (np.array([[1, 2], [3, np.nan]]), 'row 2, column "column 2": the value is missing'),
        (np.array([1, np.inf]), "infinite"),
    ],
)
def test_invalid_npy_array_is_rejected(run_command, array, message):
    np.save("t.npy", array)
    assert message in run_command("fit t.npy -k 2").error


@pytest.mark.parametrize("name", ["t.npy", "t.xlsx", "t.parquet"])
@pytest.mark.parametrize("content", [b"", b"\x93NUMPY\x01", b"PK\x03\x04", b"PAR1" + bytes(40)])
def test_corrupt_file_is_rejected(run_command, name, content):
    Path(name).write_bytes(content)
    assert run_command(f"fit {name} -k 2").error.startswith(f"pykmeans: {name}: this ")


@pytest.mark.parametrize("name", ["t.csv", "t.xls", "t", "-"])
@pytest.mark.parametrize("write_name", ["write_csv", "write_excel", "write_parquet"])
def test_content_decides_the_format(run_command, monkeypatch, name, write_name):
    getattr(pl.read_csv(TABLE.encode()), write_name)(buffer := io.BytesIO())
    Path(name).write_bytes(buffer.getvalue())
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(buffer.getvalue())))
    assert run_command(FIT_COMMAND.replace("t.csv", name)).json["centers"] == CENTERS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"<html><table><tr><td>1</td></tr></table></html>", "HTML or XML"),
        (bytes.fromhex("d0cf11e0a1b11ae1") + bytes(600), "protected by a password"),
    ],
)
def test_unreadable_workbook_is_explained(run_command, content, message):
    Path("t.xls").write_bytes(content)
    assert message in run_command("fit t.xls -k 2").error
