"""Reading in batches, through temporary files, gives the same output as reading into memory."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

from pykmeans.arrays import scratch
from pykmeans.cli.read import spool

ROW_COUNT = 3500


def make_customers():
    rng = np.random.default_rng(0)
    spend = (rng.integers(3, size=ROW_COUNT) * 50 + rng.random(ROW_COUNT)).astype(np.float32)
    # One batch has no row left after --missing drop.
    spend[[5, 3400]] = spend[1000:2000] = np.nan
    columns = {
        "no": rng.permutation(ROW_COUNT) * 3,
        "spend": spend,
        "town": pl.Series(rng.choice(["Ely", "Rye"], ROW_COUNT), dtype=pl.Categorical),
        "visits": [None if row == 2999 else row % 17 for row in range(ROW_COUNT)],
        # Only the last batch shows that these points separate thousands.
        "price": [f"{1 + row % 7}.250" for row in range(ROW_COUNT - 1)] + ["1.250,5"],
        "day": pl.Series(range(ROW_COUNT)).cast(pl.Date),
        "tags": [[row] for row in range(ROW_COUNT)],
        "same": [1] * ROW_COUNT,
    }
    return pl.DataFrame(columns)


@pytest.fixture
def run_in_memory_and_spooled(run_command, monkeypatch):
    """A function that runs commands in both modes, asserts equal output and returns the results."""

    def collect_outputs(commands):
        results = [run_command(command) for command in commands]
        readers = {".parquet": lambda path: pl.read_parquet(path).write_json()}
        paths = sorted(Path().glob("out.*"))
        contents = [readers.get(path.suffix, Path.read_bytes)(path) for path in paths]
        for path in paths:
            path.unlink()
        return results, contents

    def compare_modes(*commands):
        results, contents = collect_outputs(commands)
        monkeypatch.setattr(scratch, "has_memory_for", lambda size: False)
        monkeypatch.setattr(spool, "compute_batch_size", lambda column_count: 1000)
        assert collect_outputs(commands) == (results, contents)
        return results

    return compare_modes


@pytest.mark.parametrize(("missing", "scale"), [("drop", "standard"), ("median", "log")])
def test_spooled_parquet_gives_the_same_output(run_in_memory_and_spooled, missing, scale):
    make_customers().write_parquet("t.parquet", row_group_size=900)
    make_customers().drop("tags").write_parquet("flat.parquet")
    fit_result, *other_results = run_in_memory_and_spooled(
        f"fit t.parquet -k 3 --missing {missing} --scale {scale} --json --out out.parquet",
        f"fit t.parquet -k 3 --missing {missing} --model m --out out.npy",
        f"predict flat.parquet --model m --missing {missing} --out out.csv --json",
        f"fit t.parquet -k 2 --missing {missing} --algorithm modes --columns town,visits",
    )
    assert [result.exit_status for result in other_results] == [0, 0, 0]
    assert fit_result.json["columns"] == ["spend", "visits", "price"]
    assert list(fit_result.json["left_out"].values()) == [
        *("a row id", "text", "dates", "not single values", "constant")
    ]
    assert all(1250 < center[2] < 7250 for center in fit_result.json["centers"])
    assert other_results[1].json["labels"].count(None) == (1003 if missing == "drop" else 0)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1"] * 3200 + ["x"] * 300, 'row 3201, column "spend": "x" is not a number (300 such'),
        ([1.0] * 3499 + [np.inf], 'row 3500, column "spend": "inf" is not a number'),
        ([0.5] * 2500 + [None, 2.0] * 500, 'row 2501, column "spend": the value is missing (500'),
        (["1"] * 3499 + ["1,234"], 'row 3500, column "spend": "1,234" may have decimals'),
    ],
)
def test_spooled_parquet_error_names_the_row(run_in_memory_and_spooled, cells, message):
    pl.DataFrame({"spend": cells}).write_parquet("t.parquet")
    assert message in run_in_memory_and_spooled("fit t.parquet -k 2")[0].error


@pytest.mark.parametrize(("dtype", "order"), [("<f4", "C"), (">f8", "F"), ("<f2", "C")])
def test_batched_npy_gives_the_same_output(run_in_memory_and_spooled, dtype, order):
    X = make_customers()["spend", "visits", "same"].to_numpy().astype(dtype, order)
    np.save("t.npy", X)
    original_content = Path("t.npy").read_bytes()
    *fit_results, predict_result = run_in_memory_and_spooled(
        "fit t.npy -k 3 --missing median --scale standard --model m --out out.parquet",
        "fit t.npy -k 3 --missing drop --columns 2,1 --out out.npy",
        "predict t.npy --model m --missing median",
    )
    assert [result.exit_status for result in fit_results] == [0, 0]
    cells = np.genfromtxt(predict_result.stdout.splitlines()[1:], delimiter=",")[:, :3]
    assert np.array_equal(cells.astype(dtype), X, equal_nan=True)
    assert Path("t.npy").read_bytes() == original_content
