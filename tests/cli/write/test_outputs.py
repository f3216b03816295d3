"""A command that fails leaves all files unchanged."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from subprocess_scripts import LINUX_ONLY, run_script

# Income determines the clusters without scaling, and age with it.
PEOPLE_TABLE = "name,age,income\na,70,1000\nb,20,1200\nc,20,2000\nd,70,2000\ne,20,1000\nf,20,1800\n"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--out t.csv", "would overwrite"),
        ("--out link.csv", "would overwrite"),
        ("--model ./t.csv", "would overwrite"),
        ("--out o.csv --model o.csv", "would overwrite"),
        ("--out o.doc", "--out writes .csv"),
        ("--out none/o.csv", "no directory"),
        ("--model .", "Is a directory"),
        ("--out - --json", "cannot both"),
        ("--seed -1", "expected an integer"),
        ("--init best", "'init' parameter"),
        ("--set color=3", "no parameter 'color'"),
        ("--set tol=high", "'tol' parameter"),
        ("--algorithm fuzzy --verify", "but FuzzyCMeans gives"),
    ],
)
def test_invalid_options_change_no_file(run_command, options, message):
    Path("t.csv").write_text(PEOPLE_TABLE)
    os.link("t.csv", "link.csv")
    assert message in run_command(f"fit t.csv -k 2 {options}").error
    assert (sorted(os.listdir()), Path("t.csv").read_text()) == (
        ["link.csv", "t.csv"],
        PEOPLE_TABLE,
    )


def test_no_output_is_written_if_one_fails(run_command):
    Path("m").write_text("old")
    table = f"x,note\n1,a\n2,{'b' * 40_000}\n"
    assert "too long" in run_command("fit t.csv -k 2 --model m --out o.xlsx", table=table).error
    assert (sorted(os.listdir()), Path("m").read_text()) == (["m", "t.csv"], "old")


def test_no_output_is_replaced_if_one_cannot_be_synced(run_command, monkeypatch):
    def fail_for_model(descriptor):
        if os.fstat(descriptor).st_size > 1000:
            raise OSError(errno.EIO, os.strerror(errno.EIO))

    monkeypatch.setattr(os, "fsync", fail_for_model)
    result = run_command("fit t.csv -k 2 --model m --out o.csv", table=PEOPLE_TABLE)
    assert (result.error, os.listdir()) == ("pykmeans: m: Input/output error\n", ["t.csv"])


def test_unwritable_output_is_rejected_before_the_input_is_read(run_command, monkeypatch):
    Path("link.csv").symlink_to("none/o.csv")
    assert "link.csv: there is no directory" in run_command("fit no.csv -k 2 --out link.csv").error
    monkeypatch.setattr(os, "access", lambda *_: False)
    assert "o.csv: Permission denied" in run_command("fit no.csv -k 2 --out o.csv").error


@LINUX_ONLY
def test_write_error_names_the_output_and_leaves_no_temporary_file(tmp_path):
    (tmp_path / "t.csv").write_text("x\n" + "".join(f"{row**0.5}\n" for row in range(3000)))
    script = f"""
        import gc, os, resource, sys
        from pykmeans.cli.main import main
        os.chdir({str(tmp_path)!r})
        sys.stderr = sys.stdout
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
        for name in ("o.csv", "o.xlsx", "o.parquet", "o.npy"):
            assert main(["fit", "t.csv", "-k", "2", "--out", name]) == 2
        gc.collect()
    """
    lines = run_script(script, TMPDIR=str(tmp_path)).splitlines()
    assert lines == [f"pykmeans: o.{s}: File too large" for s in ("csv", "xlsx", "parquet", "npy")]
    assert os.listdir(tmp_path) == ["t.csv"]


@LINUX_ONLY
@pytest.mark.parametrize(
    ("signal_number", "exit_status"), [(signal.SIGINT, 130), (signal.SIGTERM, -signal.SIGTERM)]
)
def test_signal_while_a_workbook_is_zipped_leaves_no_file(tmp_path, signal_number, exit_status):
    (tmp_path / "t.csv").write_text(PEOPLE_TABLE)
    script = (
        "import signal, sys, zipfile; from pykmeans.cli.main import main;"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"
        f"zipfile.ZipFile.write = lambda *_: signal.raise_signal({signal_number});"
        "sys.exit(main('fit t.csv -k 2 --model m --out o.xlsx'.split()))"
    )
    environment = os.environ | {"TMPDIR": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path)}
    process = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True
    )
    assert (process.returncode, process.stderr) == (exit_status, b"")
    assert os.listdir(tmp_path) == ["t.csv"]
