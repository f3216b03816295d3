"""--coordinates, the size limits and --fixed."""

import math
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import pykmeans

KM_PER_DEGREE = 6371.0088 * math.pi / 180
# Two pairs on the equator, one of which straddles the 180th meridian.
EQUATOR = "name,lat,lon\nA,0,179\nB,0,-179\nC,0,10\nD,0,14\nE,0,12\n"
# The nearest centers would give sizes of 5 and 1.
LINE = "x,load\n0,1\n1,1\n2,1\n3,1\n4,1\n20,3\n"
GEO = "fit t.csv --coordinates lat,lon"


def read_column(path, name):
    return pl.read_csv(path)[name].to_list()


@pytest.mark.parametrize("west", ["-179", "181"])
def test_a_zone_crosses_the_180th_meridian(run_command, west):
    table = EQUATOR.replace("-179", west)
    report = run_command(f"{GEO} -k 2 --out o.csv --verify --json", table=table).json
    assert np.abs(report["centers"]) == pytest.approx(np.array([[0, 12], [0, 180]]))
    assert report["mean_km"] == pytest.approx([KM_PER_DEGREE * 4 / 3, KM_PER_DEGREE])
    assert report["max_km"] == pytest.approx([KM_PER_DEGREE * 2, KM_PER_DEGREE])
    assert report["names"][0] == "E"
    assert report["names"][1] in ("near A", "near B")
    expected_distances = KM_PER_DEGREE * np.array([1, 1, 2, 2, 0])
    assert read_column("o.csv", "distance") == pytest.approx(expected_distances, abs=1e-3)


def test_a_zone_contains_a_pole(run_command):
    table = "lat,lon\n89,0\n89,90\n89,180\n89,270\n"
    report = run_command(f"{GEO} -k 1 --json --plot p.png", table=table).json
    assert report["centers"][0][0] == pytest.approx(90)
    assert report["mean_km"] == pytest.approx([KM_PER_DEGREE])


@pytest.mark.parametrize("options", ["", "--algorithm medoids", "--size-max 3"])
def test_a_saved_model_predicts_verifies_and_refits(run_command, options):
    Path("f.csv").write_text("LON,depot,Lat\n-179,East,0\n")
    command = f"{GEO} -k 2 --fixed f.csv --model m --out o.csv {options}"
    assert "East (fixed)" in run_command(command, table=EQUATOR).stdout
    assert read_column("o.csv", "cluster") == [0, 0, 1, 1, 1]
    assert run_command("verify t.csv --model m --json").json["ok"]
    Path("new.csv").write_text("lon,lat\n12,0\n-179,0\n")
    assert run_command("predict new.csv --model m --json").json["labels"] == [1, 0]
    report = run_command("fit new.csv --from m --json").json
    assert report["centers"] == [[0, -179], pytest.approx([0, 12])]
    assert (report["fixed"], report["names"][0], report["moved"]) == (1, "East", 0)


@pytest.mark.parametrize(("algorithm", "longitude"), [("lloyd", 181), ("medoids", -179)])
def test_a_fixed_longitude_may_exceed_180(run_command, algorithm, longitude):
    Path("f.csv").write_text("lat,lon\n0,181\n")
    command = f"{GEO} -k 2 --fixed f.csv --algorithm {algorithm} --verify --json"
    assert run_command(command, table=EQUATOR).json["centers"][0] == [0, longitude]


def test_fixed_centers_keep_their_order_and_digits_on_scaled_columns(run_command):
    Path("f.csv").write_text("x\n100.1\n20.123456789\n")
    command = "fit t.csv --columns x -k 3 --fixed f.csv --scale log --verify"
    report = run_command(f"{command} --json", table=LINE).json
    assert report["centers"][:2] == [[100.1], [20.123456789]]
    assert report["sizes"] == [0, 1, 5]
    assert "20.123456789" in run_command(command).stdout


def test_a_new_fixed_center_replaces_the_old_center_near_it(run_command):
    table = "x\n0\n0\n0\n10\n10\n20\n"
    run_command("fit t.csv -k 3 --scale none --model m", table=table)
    Path("f.csv").write_text("x\n19\n")
    assert run_command("fit t.csv --from m --fixed f.csv --json").json["centers"] == [
        [19],
        [10],
        [0],
    ]


@pytest.mark.parametrize(
    ("options", "expected_labels"),
    [
        ("-k 2 --equal-sizes", [0, 0, 0, 1, 1, 1]),
        ("-k 2 --size-min 2", [0, 0, 0, 0, 1, 1]),
        # 1.6 × 3 = 4.8 rows, and 0.4 × 3 = 1.2 rows.
        ("-k 2 --size-max 1.6x", [0, 0, 0, 0, 1, 1]),
        ("-k 2 --size-min 0.4x", [0, 0, 0, 0, 1, 1]),
        ("--size-max 2,4", [1, 1, 1, 1, 0, 0]),
        ("-k 2 --size-max 1.1x --weight load", [0, 0, 0, 0, 1, 1]),
    ],
)
def test_the_labeled_rows_keep_the_limits(run_command, options, expected_labels):
    result = run_command(f"fit t.csv --columns x {options} --out o.csv --verify --json", table=LINE)
    assert read_column("o.csv", "cluster") == expected_labels
    assert result.json["sizes"] == np.bincount(expected_labels).tolist()


def test_predict_keeps_limits_only_on_request(run_command):
    run_command("fit t.csv --columns x -k 2 --size-max 4 --model m", table=LINE)
    report = run_command("predict t.csv --model m --json").json
    assert report["labels"] == [0, 0, 0, 0, 0, 1]
    assert "size limits may not hold" in report["notes"][-1]
    for options, sizes in ("--equal-sizes", [3, 3]), ("--size-max 2,4", [2, 4]):
        assert run_command(f"predict t.csv --model m --json {options}").json["sizes"] == sizes


def test_predict_limits_the_weights_for_a_model_without_limits(run_command):
    run_command("fit t.csv --columns x -k 2 --weight load --model m", table=LINE)
    assert run_command("predict t.csv --model m --size-max 4 --json").json["weights"] == [4, 4]


def test_a_refit_computes_a_relative_limit_from_the_new_table(run_command):
    run_command("fit t.csv --columns x -k 2 --size-max 1.4x --model m", table=LINE)
    doubled = LINE + LINE.partition("\n")[2]
    assert run_command("fit t.csv --from m --json", table=doubled).json["size_max"] == [8, 8]
    assert run_command("fit t.csv --from m --equal-sizes --json").json["sizes"] == [6, 6]


def test_the_report_shows_distances_and_limits(run_command):
    assert run_command(f"{GEO} -k 2 --size-max 3 --report r.html", table=EQUATOR).exit_status == 0
    page = Path("r.html").read_text(encoding="utf-8")
    assert "largest 222.4 km" in page
    assert "Stability is not measured under size limits" in page


def test_choose_k_measures_square_kilometers(run_command):
    table = "lat,lon\n0,179.9\n0,-179.9\n0,180\n"
    report = run_command("choose-k t.csv --coordinates lat,lon --json", table=table).json
    assert report["table"]["inertia"][0] == pytest.approx(2 * (KM_PER_DEGREE / 10) ** 2, 1e-5)


def test_a_python_model_of_array_columns_reads_a_file_by_position(run_command):
    X = [[179, 7, 0], [-179, 7, 0], [10, 7, 0]]
    model = pykmeans.Segmenter(coordinates=(2, 0)).set_params(model__n_clusters=2).fit(X)
    pykmeans.save(model, "m")
    result = run_command("predict t.csv --model m --json", table="11,5,1\n180,5,1\n")
    assert result.json["labels"] == [1, 0]


@pytest.mark.parametrize(
    ("options", "table", "expected_message"),
    [
        ("-k 1", "lat,lon\n1,2\n91,100\n", 'line 3, column "lat": the latitude 91 is not from'),
        ("-k 1", "lat,lon\n1,2\n120,30\n", "look swapped"),
        ("-k 1", "lat,lon\n1,2\n1,361\n", 'line 3, column "lon": the longitude 361'),
        ("-k 1 --coordinates lon,lat", "lat,lon\n1,2\n3,4\n", "Name the latitude first"),
        ("-k 1 --coordinates lat", EQUATOR, "needs two columns"),
        ("-k 1 --coordinates name,lon", EQUATOR, "needs decimal degrees"),
        ("--algorithm medians", EQUATOR, "--coordinates needs --algorithm lloyd, spherical or"),
        ("--scale log", EQUATOR, "not scaled"),
        ("--missing median", EQUATOR, "--missing drop"),
        ("--columns lat", EQUATOR, "only its two columns"),
        ("--size-max 3", EQUATOR, "needs the number of clusters"),
        ("-k 2 --size-max 2", EQUATOR, "2 clusters × --size-max 2 < 5 rows"),
        ("-k 3 --size-max 1,000", EQUATOR, "--size-max has 2 numbers, but there are 3 clusters"),
        ("-k 2 --size-max nan", EQUATOR, "such as 1.25x"),
        ("-k 2 --size-max 3 --equal-sizes", EQUATOR, "does not go with"),
        ("-k 2 --size-max 3 --algorithm medoids", EQUATOR, "A size limit needs --algorithm"),
        (
            "-k 3 --size-max 5 --weight w",
            "lat,lon,w\n0,0,1\n0,1,6\n0,2,1\n",
            "line 3: the weight 6",
        ),
    ],
)
def test_invalid_input_is_refused(run_command, options, table, expected_message):
    assert expected_message in run_command(f"{GEO} {options}", table=table).error


@pytest.mark.parametrize(
    ("fixed", "options", "expected_message"),
    [
        ("lat,x\n0,1\n", "", 'f.csv: --fixed needs "lon"'),
        ("lat,lon\n0,1\n95,100\n", "", 'f.csv: line 3, column "lat": the latitude 95'),
        ("lat,lon\n0,1\n0,\n", "", 'f.csv: line 3, column "lon": the value is missing'),
        ("lat,lon,name\n0,1,a\n,,b\n", "", 'f.csv: line 3, column "lat": the value is missing'),
        ("lat,lon\n0,1\n0,2\n0,5\n", "", "f.csv: there are 3 fixed centers, but -k 2"),
        ("lat,lon\n0,10\n0,11\n", "--algorithm medoids", "f.csv: line 3: with --algorithm medoids"),
        ("lat,lon\n0,10\n0,10\n", "--algorithm medoids", "f.csv: line 3: with --algorithm medoids"),
        ("lat,lon\n0,10\n", "--out f.csv", "f.csv"),
    ],
)
def test_an_invalid_fixed_table_is_refused(run_command, fixed, options, expected_message):
    Path("f.csv").write_text(fixed)
    result = run_command(f"{GEO} -k 2 --fixed f.csv {options}", table=EQUATOR)
    assert expected_message in result.error
    assert Path("f.csv").read_text() == fixed
