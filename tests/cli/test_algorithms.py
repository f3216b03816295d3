"""The values of --algorithm."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_blobs

from pykmeans.cli.algorithms import ALGORITHMS

BLOB_CENTERS = [[0, 0], [30, 0], [0, 30]]
BLOBS, _ = make_blobs([40, 30, 20], centers=BLOB_CENTERS, random_state=0)
BLOBS_TABLE = pl.DataFrame(BLOBS).write_csv()


@pytest.mark.parametrize(
    "algorithm", [name for name in ALGORITHMS if name not in ("modes", "flats")]
)
def test_each_algorithm_finds_separated_blobs_and_predicts_the_same_labels(run_command, algorithm):
    fit_command = f"fit t.csv -k 3 --algorithm {algorithm} --model m --out fitted.csv"
    verify_options = [] if algorithm in ("fuzzy", "harmonic", "mixture", "som") else ["--verify"]
    report = run_command(fit_command, "--json", *verify_options, table=BLOBS_TABLE).json
    # The units of a map are numbered by their position, and not by their size.
    order = np.argsort(report["sizes"])[::-1] if algorithm == "som" else [0, 1, 2]
    assert np.take(report["sizes"], order).tolist() == [40, 30, 20]
    assert_allclose(np.array(report["centers"])[order], BLOB_CENTERS, atol=1)
    assert run_command("predict t.csv --model m").stdout == Path("fitted.csv").read_text()
    assert run_command("verify t.csv --model m").exit_status == (0 if verify_options else 2)
    assert f"algorithm: {algorithm}" in run_command(fit_command).stdout


def test_flats_separates_crossing_lines_and_predicts_the_same_labels(run_command):
    rows = [(x, 2 * x) for x in range(-11, 12, 2)] + [(x, -x) for x in range(-9, 10, 2)]
    table = pl.DataFrame(rows, ["x", "y"], orient="row").write_csv()
    fit_command = "fit t.csv -k 2 --algorithm flats --set n_dims=1 --model m --out fitted.csv"
    assert run_command(fit_command, "--json", table=table).json["sizes"] == [12, 10]
    assert run_command("predict t.csv --model m").stdout == Path("fitted.csv").read_text()
    assert run_command("verify t.csv --model m").exit_status == 2
    assert run_command("fit t.csv --from m --json").json["moved"] == 0
    assert "needs a number for -k" in run_command("fit t.csv --algorithm flats").error


@pytest.mark.parametrize("option", ["--init lbg", "--set init=lbg"])
def test_a_deterministic_seeding_reports_one_start(run_command, option):
    assert run_command(f"fit t.csv -k 3 {option} --json", table=BLOBS_TABLE).json["starts"] == 1


def test_distance_column_uses_the_metric_of_the_algorithm(run_command):
    command = "fit t.csv -k 1 --algorithm medians --scale none --out -"
    assert run_command(command, table="x,y\n0,0\n0,0\n3,4\n").stdout.splitlines()[-1] == "3,4,0,7.0"


def test_modes_clusters_text_columns(run_command):
    rows = ["Red,S,1", "red,S,1", "red,S,2", "red,,1", "blue,L,3", "blue,L,3"]
    fit_command = "fit t.csv -k 2 --algorithm modes --missing median --model m --plot p.png --json"
    report = run_command(fit_command, table="\n".join(["color,size,grade", *rows])).json
    assert report["centers"] == [["red", "S", "1"], ["blue", "L", "3"]]
    assert report["traits"][1][0] == "color = blue (100%)"
    new_table = "size,grade,color\nL,3.0,green\n"
    assert (
        run_command("predict t.csv --model m", table=new_table).stdout.splitlines()[1]
        == "L,3.0,green,1,1.0"
    )
