"""A segmentation study: mixed columns, weights, missing cells, outliers, drift and refits."""

import io
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pykmeans

SHOPS = """id,plan,revenue,member,size
a1,Basic,"$1,000",no,1
a2,basic ,"$1,200",no,1
a3,Basic,"$1,100",no,1
a4,Plus,"$1,100",no,1
a5,Premium,"$9,000",yes,10
a6,Premium,"$9,600",yes,20
"""
MIXED_FIT = "fit t.csv -k 2 --columns plan,revenue,member"
INCOMPLETE = "x,y\n1,1\n2,\n3,3\n,\n50,50\n,54\n"


def format_groups(sizes, shift=0):
    """Return a table with groups of `sizes` rows around x = 0, 100 and 200."""
    cells = [100 * group + row % 5 + shift for group, n in enumerate(sizes) for row in range(n)]
    return "x,y\n" + "".join(f"{x + 0.5},{x / 2}\n" for x in cells)


def test_named_categories_and_booleans_take_part(run_command):
    report = run_command(MIXED_FIT, "--json", "--verify", table=SHOPS).json
    assert (report["sizes"], report["audit"]["ok"]) == ([4, 2], True)
    assert [center[0] for center in report["centers"]] == ["Basic", "Premium"]
    assert_allclose([center[1:] for center in report["centers"]], [[1100, 0], [9300, 1]])
    assert "plan = Premium (100%)" in report["traits"][1]
    assert report["breakdown"]["size"]["centers"] == [1, 15]


def test_summary_says_how_to_include_the_categories_that_it_left_out(run_command):
    text = run_command("fit t.csv -k 2", table=SHOPS).stdout
    assert "--columns" in text
    assert "--categories plan,member" in text
    columns = run_command("fit t.csv -k 2 --categories plan,member --json").json["columns"]
    assert columns == ["plan", "revenue", "member", "size"]


@pytest.mark.parametrize("options", [[], ["--algorithm=modes"], ["--weight=size"], ["--scale=log"]])
def test_saved_model_labels_and_summarizes_a_raw_frame_as_the_command_does(run_command, options):
    text = run_command(MIXED_FIT, "--model=m", "--out=o.csv", *options, table=SHOPS).stdout
    model, frame = pykmeans.load("m"), pd.read_csv("t.csv")
    expected_labels = pd.read_csv("o.csv")["cluster"].tolist()
    assert model.predict(frame).tolist() == expected_labels
    assert run_command("predict t.csv --model m --json").json["labels"] == expected_labels
    assert run_command("verify t.csv --model m --json").json["ok"]
    if "--algorithm=modes" not in options:
        assert str(model.summarize(frame)) in text


def test_weights_decide_the_centers_and_the_numbering(run_command):
    report = run_command("fit t.csv -k 2 --weight size --json", table=SHOPS).json
    assert (report["columns"], report["sizes"], report["weights"]) == (["revenue"], [2, 4], [30, 4])
    assert_allclose(report["centers"], [[9400], [1100]])


@pytest.mark.parametrize(
    ("policy", "labels"),
    [
        ("keep", [0, 0, 0, -1, 1, 1]),
        ("drop", [0, -1, 0, -1, 1, -1]),
        ("median", [0, 0, 0, -1, 1, 0]),
    ],
)
def test_model_treats_missing_cells_as_its_fit_did(run_command, policy, labels):
    run_command(f"fit t.csv -k 2 --model m --missing {policy}", table=INCOMPLETE)
    predicted = run_command("predict t.csv --model m --json").json["labels"]
    file_labels = [None if label < 0 else label for label in labels]
    # A row whose cells are all blank is not a row of the file.
    assert predicted == file_labels[:3] + file_labels[4:]
    assert pykmeans.load("m").predict(pd.read_csv("t.csv")).tolist() == labels


def test_keep_averages_the_observed_cells(run_command):
    report = run_command("fit t.csv -k 2 --missing keep --json --verify", table=INCOMPLETE).json
    assert_allclose(report["centers"], [[2, 2], [50, 52]])
    assert report["audit"]["ok"]
    error = run_command("fit t.csv -k 2 --missing keep --algorithm medians").error
    assert "--missing keep needs --algorithm lloyd" in error


def test_model_remembers_the_encoding_and_the_decimal_mark(run_command):
    table = "Город\tВыручка\nА\t850\nБ\t990\nВ\t12.500\n".encode("cp1251")  # noqa: RUF001
    run_command("fit t.csv -k 2 --encoding cp1251 --decimal comma --model m", table=table)
    assert run_command("predict t.csv --model m --json").json["labels"] == [0, 0, 1]
    error = run_command("predict t.csv --model m", table="Выручка\n1\n").error
    assert "read as cp1251" in error


def test_a_dominant_cell_is_reported_by_line_and_column(run_command):
    table = format_groups([10, 10]).replace("\n3.5,1.5\n", "\n3.5,99999\n", 1)
    [note] = run_command("fit t.csv -k 2 --json", table=f"Title\n\n{table}").json["notes"][1:]
    assert note.startswith('line 7, column "y": 99,999 is far outside')


def test_predict_reports_far_cells_and_new_categories(run_command):
    run_command(MIXED_FIT, "--model=m", table=SHOPS)
    assert run_command("predict t.csv --model m --decimal point").stderr == ""
    table = "plan,revenue,member\nBasic,1000,no\nGold,900000,yes\n"
    far_note, category_note = run_command(
        "predict t.csv --model m", table=table
    ).stderr.splitlines()
    assert 'line 3, column "revenue": 900,000 is far outside' in far_note
    assert 'line 3, column "plan": the model has not seen "Gold" (1 row)' in category_note


@pytest.mark.parametrize("algorithm", ["lloyd", "mixture", "bisecting", "x-means"])
def test_refit_keeps_the_cluster_numbers(run_command, algorithm):
    run_command(
        f"fit t.csv -k 3 --model old --algorithm {algorithm}", table=format_groups([30, 20, 10])
    )
    report = run_command(
        "fit t.csv --from old --model new --json", table=format_groups([5, 10, 20], 3)
    ).json
    assert (report["sizes"], report["moved"]) == ([5, 10, 20], 0)
    assert run_command("fit t.csv --from new --json").json["sizes"] == [5, 10, 20]


def test_refit_counts_the_rows_that_moved(run_command):
    run_command("fit t.csv -k 2 --model old", table="x\n0\n0.5\n1\n9\n10\n")
    table = "x\n0.5\n6\n7\n30\n31\n"
    report = run_command("fit t.csv --from old --json", table=table).json
    assert report["moves"] == [{"old_cluster": 1, "new_cluster": 0, "row_count": 2}]
    assert "2 rows (40.0%) moved" in run_command("fit t.csv --from old").stdout
    assert "its 2 clusters" in run_command("fit t.csv --from old -k 3").error
    old_bytes = Path("old").read_bytes()
    assert "would overwrite" in run_command("fit t.csv --from old --model old").error
    assert Path("old").read_bytes() == old_bytes


def test_refit_starts_from_a_model_that_python_saved(run_command):
    frame = pd.read_csv(io.StringIO(table := format_groups([5, 10, 20])))
    pykmeans.save(pykmeans.KMeans.from_centers(frame.iloc[[0, 20, 7]]), "old")
    assert run_command("fit t.csv --from old --json", table=table).json["sizes"] == [5, 20, 10]


def test_without_k_one_continuous_group_is_divided(run_command):
    table = "x\n" + "".join(f"{index / 7}\n" for index in range(200))
    assert run_command("fit t.csv -k auto --json", table=table).json["k"] == 1
    assert run_command("fit t.csv --json").json["k"] > 1
    assert run_command("fit t.csv --json", table=format_groups([30, 20, 10])).json["k"] == 3
