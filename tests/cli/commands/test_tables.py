"""The commands fit, predict, verify, choose-k and breaks."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_blobs

import pykmeans
from pykmeans import KMeans

# Income determines the clusters without scaling, and age with it.
PEOPLE_TABLE = "name,age,income\na,70,1000\nb,20,1200\nc,20,2000\nd,70,2000\ne,20,1000\nf,20,1800\n"
BLOB_CENTERS = [[0, 0], [30, 0], [0, 30]]
BLOBS, _ = make_blobs([40, 30, 20], centers=BLOB_CENTERS, random_state=0)
BLOBS_TABLE = pl.DataFrame(BLOBS).write_csv()


def test_fit_standardizes_columns_and_numbers_clusters_by_size(run_command):
    report = run_command("fit t.csv -k 2 --json --starts 40", table=PEOPLE_TABLE).json
    assert (report["k"], report["columns"], report["sizes"]) == (2, ["age", "income"], [4, 2])
    assert_allclose(report["centers"], [[20, 1500], [70, 1500]])
    assert_allclose([report["inertia"], report["explained"]], [6, 0.5])
    assert report["traits"] == [["low age (0.55×)"], ["high age (1.9×)"]]
    assert run_command("fit t.csv -k 2 --json --scale none").json["sizes"] == [3, 3]
    text = run_command("fit t.csv -k 2 --starts 40").stdout
    assert all(
        fragment in text for fragment in ("name (text)", "standardized", "66.7%  low age", "1,500")
    )


def test_log_scale_averages_the_logarithms_of_one_plus_each_value(run_command):
    report = run_command("fit t.csv -k 1 --scale log --json", table="x\n0\n99\n").json
    assert_allclose(report["centers"], [[9]])


@pytest.mark.parametrize("unit", [1e300, 1e-300])
def test_scaling_neither_overflows_nor_underflows(run_command, unit):
    table = "x\n" + "".join(f"{value * unit}\n" for value in (1, 2, 9))
    assert_allclose(
        run_command("fit t.csv -k 2 --json", table=table).json["centers"],
        [[1.5 * unit], [9 * unit]],
    )
    assert run_command("fit t.csv -k 2 --scale none --out o.csv").stderr == ""


def test_failed_audit_of_a_fit_exits_with_status_one(run_command, monkeypatch):
    original_fit = KMeans.fit

    def fit_with_wrong_inertia(self, X, **options):
        original_fit(self, X).inertia_ += 1
        return self

    monkeypatch.setattr(KMeans, "fit", fit_with_wrong_inertia)
    result = run_command("fit t.csv -k 2 --verify", table=PEOPLE_TABLE)
    assert result.exit_status == 1
    assert "Audit FAILED" in result.stdout


def test_predict_matches_columns_by_name(run_command):
    run_command("fit t.csv -k 2 --starts 40 --model m", table=PEOPLE_TABLE)
    new_table = "INCOME ;extra;Age\n1500;a;70\n1500;b;20\n"
    assert run_command("predict t.csv --model m", table=new_table).stdout.splitlines() == [
        "INCOME ;extra;Age;cluster;distance",
        "1500;a;70;1;0.0",
        "1500;b;20;0;0.0",
    ]
    frame = pd.DataFrame({"income": [1500, 1500], "age": [70, 20]})
    assert pykmeans.load("m").predict(frame).tolist() == [1, 0]
    assert (
        'the model needs "age"' in run_command("predict t.csv --model m", table="income\n1\n").error
    )
    assert "would overwrite" in run_command("predict t.csv --model m --out m").error


def test_predict_fills_missing_cells_with_the_stored_medians(run_command):
    run_command("fit t.csv -k 2 --starts 40 --model m", table=PEOPLE_TABLE)
    predict_command = "predict t.csv --model m --json"
    new_table = "age,income\n70,1500\n70,\n,1500\n"
    assert "2 missing cells" in run_command(predict_command, table=new_table).error
    assert run_command(predict_command, "--missing=median").json["labels"] == [1, 1, 0]
    assert run_command(predict_command, "--missing=drop").json["labels"] == [1, None, None]


def test_predict_accepts_a_model_saved_from_python(run_command):
    predict_command = "predict t.csv --model m --json"
    pykmeans.save(KMeans.from_centers(pd.DataFrame({"a": [0, 9], "b": [9, 0]})), "m")
    assert run_command(predict_command, table="b,a\n0,9\n9,0\n").json["labels"] == [1, 0]
    pykmeans.save(KMeans.from_centers([[0, 9], [9, 0]]), "m")
    assert run_command(predict_command).json["labels"] == [0, 1]
    assert (
        "3 columns, but the model had 2"
        in run_command(predict_command, table="a,b,c\n1,2,3\n").error
    )
    pykmeans.save(KMeans(), "m")
    assert "m: This KMeans has no centers" in run_command(predict_command).error
    Path("m").write_bytes(Path("m").read_bytes()[:-9])
    assert run_command(predict_command).error.startswith("pykmeans: m is truncated")


def test_verify_detects_changed_data(run_command):
    run_command("fit t.csv -k 2 --model m", table=PEOPLE_TABLE)
    assert run_command("verify t.csv --model m --json").json["ok"]
    changed = run_command("verify t.csv --model m", table=PEOPLE_TABLE.replace("1200", "1201"))
    assert (changed.exit_status, changed.stdout.splitlines()[0]) == (1, "Audit FAILED")
    assert (
        "labels for 6"
        in run_command("verify t.csv --model m", table=PEOPLE_TABLE + "g,1,1\n").error
    )


def test_automatic_k_is_the_number_of_blobs(run_command):
    report = run_command("fit t.csv -k auto --json", table=BLOBS_TABLE).json
    assert (report["k"], report["choice"]["has_clusters"]) == (3, True)
    assert run_command("fit t.csv -k auto --algorithm x-means --json").json["k"] == 3
    scores = run_command("choose-k t.csv --max-k 5 --plot p.pdf --json").json
    assert (scores["k"], scores["table"]["k"]) == (3, [1, 2, 3, 4, 5])
    assert scores["table"]["silhouette"][0] is None
    assert Path("p.pdf").read_bytes().startswith(b"%PDF")


def test_uniform_data_is_reported_to_have_no_clusters(run_command):
    np.save("t.npy", np.random.default_rng(0).random((300, 3)))
    assert "no separate groups" in run_command("fit t.npy -k auto").stdout
    report = run_command("choose-k t.npy --json").json
    assert (report["k"], report["group_count"], report["segment_k"] > 1) == (1, 1, True)


def test_breaks_divides_one_column_into_classes(run_command):
    table = "town,people,area\n" + "".join(f"a,{n},{n / 2}\n" for n in (21, 1, 50, 2, 20, 4))
    assert (
        "pick one of people, area with --column"
        in run_command("breaks t.csv -k 3", table=table).error
    )
    report = run_command("breaks t.csv -k 3 --column People --out o.csv --json").json
    assert (report["breaks"], report["sizes"]) == ([1, 4, 21, 50], [3, 2, 1])
    assert pl.read_csv("o.csv")["class"].to_list() == [1, 0, 2, 0, 1, 0]
    middle_class = run_command("breaks t.csv -k 3 --column 2").stdout.splitlines()[-2]
    assert middle_class.split()[:4] == ["1", "20", "21", "2"]
    assert "6 distinct values" in run_command("breaks t.csv -k 7 --column area").error


def test_breaks_takes_k_only_for_the_natural_method(run_command):
    table = "people\n" + "".join(f"{n}\n" for n in (20, 1, 1, 1, 2, 2, 3, 10))
    report = run_command("breaks t.csv --method head-tail --json", table=table).json
    assert (report["breaks"], report["sizes"]) == ([1, 5, 15, 20], [6, 1, 1])
    assert "Remove -k" in run_command("breaks t.csv --method head-tail -k 2").error
    assert "with -k" in run_command("breaks t.csv").error


def test_breaks_prints_float32_bounds_without_the_digits_of_float64(run_command):
    np.save("t.npy", np.float32([0.1, 0.3, 1234.7, 1235.1]))
    class_lines = run_command("breaks t.npy -k 2").stdout.splitlines()[-2:]
    assert [line.split()[1:3] for line in class_lines] == [["0.1", "0.3"], ["1,234.7", "1,235.1"]]


def test_missing_value_error_offers_only_the_policies_that_apply(run_command):
    table = "a,b\n1,2\n,5\n4,9\n"
    assert "--missing median" in run_command("fit t.csv -k 2", table=table).error
    assert run_command("breaks t.csv -k 2 --column a").error.rstrip().endswith("--missing drop.")


def test_verify_of_a_modes_model_counts_each_category_of_the_table(run_command):
    # The model file names only "m", and the other categories outnumber it if they are merged.
    table = "x,y\n" + "".join(f"{value},u\n" for value in "aabbmmmzz")
    run_command("fit t.csv -k 1 --algorithm modes --model m", table=table)
    assert run_command("verify t.csv --model m --json", table=table).json["ok"]
