"""`pykmeans codebook` and `pykmeans nearest`, on a directory of shards."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import pykmeans

X = np.random.default_rng(0).normal(size=(400, 6)).astype(np.float16)


@pytest.fixture(autouse=True)
def shards(run_command):
    Path("shards").mkdir()
    for index, rows in enumerate(np.split(X, 4)):
        np.save(f"shards/{index}.npy", rows)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_outputs_are_those_of_the_library(run_command, metric):
    result = run_command(
        f"codebook shards -k 70 --metric {metric} --model c.model --centers c.npy --out l.npy",
        "--json",
    )
    model = pykmeans.train_codebook(X, 70, metric=metric, random_state=0)
    assert np.load("c.npy").tolist() == model.cluster_centers_.tolist()
    assert np.load("l.npy").tolist() == model.predict(X).tolist()
    assert result.json["sizes"] == np.bincount(model.predict(X)).tolist()

    pl.DataFrame({"id": range(400), "vector": X.astype(np.float32)}).write_parquet("v.parquet")
    result = run_command("nearest v.parquet --model c.model -m 3 --out i.npy --distances d.npy")
    assert result.stdout.startswith("Found the 3 nearest centers of 400 rows of 6 values")
    distances, indices = model.find_nearest_centers(X, 3)
    assert np.load("i.npy").tolist() == indices.tolist()
    assert np.load("d.npy").tolist() == distances.tolist()


def test_the_commands_for_tables_point_to_those_for_vectors(run_command):
    pl.DataFrame({"vector": X.astype(np.float32)}).write_parquet("v.parquet")
    assert "use pykmeans codebook" in run_command("fit v.parquet -k 3").error
    assert run_command("codebook v.parquet -k 3 --model c.model").exit_status == 0
    assert "use pykmeans nearest" in run_command("predict v.parquet --model c.model").error


def test_fit_reads_a_directory_of_npy_files(run_command):
    np.save("all.npy", X)
    assert run_command("fit shards -k 3 --out a.npy").exit_status == 0
    assert run_command("fit all.npy -k 3 --out b.npy").exit_status == 0
    assert np.load("a.npy").tolist() == np.load("b.npy").tolist()


def test_nan_is_reported_with_its_file_and_leaves_the_output(run_command):
    np.save("shards/2.npy", np.where(np.arange(100)[:, None] == 31, np.nan, X[:100]))
    Path("l.npy").write_text("old")
    error = run_command("codebook shards -k 3 --out l.npy").error
    assert error.startswith(f"pykmeans: {Path('shards/2.npy')} contains NaN at row 31")
    assert Path("l.npy").read_text() == "old"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("codebook shards -k 3", "Pass --model, --centers or --out"),
        ("codebook shards -k 3 --out shards/labels.npy", "would change the input directory"),
        ("codebook shards -k 3 --effort nan --out l.npy", "'effort' parameter"),
        ("codebook shards -k 401 --out l.npy", "n_samples=400"),
        ("codebook missing -k 3 --out l.npy", "No such file"),
        ("codebook t.csv -k 3 --out l.npy", "neither a .npy file nor a Parquet file"),
        ("nearest shards --model t.csv --out l.npy", "not a pykmeans model"),
    ],
)
def test_invalid_input_is_reported_in_one_line(run_command, command, message):
    assert message in run_command(command, table="a,b\n1,2\n").error
