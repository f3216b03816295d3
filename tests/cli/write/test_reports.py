"""The text of reports and figures."""

from pathlib import Path

import numpy as np


def test_column_names_are_not_interpreted_as_mathtext_or_escape_sequences(run_command):
    result = run_command("fit t.csv -k 2 --plot p.svg", table="$\\bad{$,\x1b[2Jy\n0,1\n0,2\n8,1\n")
    assert (result.exit_status, result.stderr) == (0, "")
    assert "\x1b" not in result.stdout
    assert "$\\bad{$" in Path("p.svg").read_text(encoding="utf-8")


def test_report_of_many_clusters_and_columns_is_truncated(run_command):
    np.save("t.npy", np.random.default_rng(0).normal(size=(100, 60)))
    text = run_command("fit t.npy -k 50").stdout
    assert "--json has every cluster" in text
    assert len(text.splitlines()) < 100
