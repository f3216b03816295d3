"""`pykmeans fit --algorithm som`."""

from pathlib import Path

import pytest

import pykmeans

TABLE = "x,y\n" + "".join(f"{i % 5},{i // 5 + i % 2 / 7}\n" for i in range(20))


@pytest.mark.parametrize(
    ("options", "shape"), [("", (4, 4)), ("-k 48", (6, 8)), ("--set shape=2,7", (2, 7))]
)
def test_options_select_the_grid_and_labels_keep_it(run_command, options, shape):
    run_command(f"fit t.csv --algorithm som --model m {options}", table=TABLE)
    model = pykmeans.load("m")
    assert model.model_.shape_ == shape
    assert model.labels_.tolist() == model.model_.labels_.tolist()


def test_plot_is_the_u_matrix_also_after_a_refit(run_command):
    run_command("fit t.csv --algorithm som -k 25 --model m", table=TABLE)
    run_command("fit t.csv --from m --plot p.svg")
    assert "U-matrix" in Path("p.svg").read_text()


def test_unit_count_must_match_the_shape(run_command):
    result = run_command("fit t.csv --algorithm som -k 9 --set shape=2,7", table=TABLE)
    assert "shape=2,7 has 14 units, but -k or --from asks for 9" in result.error
