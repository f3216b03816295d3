"""The entry point, and how it reports warnings and errors."""

import subprocess
import sys
from pathlib import Path

import pytest
from subprocess_scripts import run_script

# Income determines the clusters without scaling, and age with it.
PEOPLE_TABLE = "name,age,income\na,70,1000\nb,20,1200\nc,20,2000\nd,70,2000\ne,20,1000\nf,20,1800\n"


def test_first_readme_command_succeeds():
    command = [sys.executable, "-m", "pykmeans", "fit", "--example", "iris", "-k", "3", "--verify"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(
        fragment in result.stdout
        for fragment in ("backend: rust", "inertia: 78.8514", "Audit passed")
    )
    assert result.stderr == ""


@pytest.mark.parametrize(("options", "omp_value"), [("--threads 1", "3"), ("", "1")])
def test_the_thread_limit_applies_to_every_library(options, omp_value):
    script = f"""
        import sys, threadpoolctl
        from pykmeans.cli.main import main
        sys.argv[1:] = "fit --example iris -k 3 --json {options}".split()
        main()
        thread_counts = [library["num_threads"] for library in threadpoolctl.threadpool_info()]
        print(sys.modules["polars"].thread_pool_size(), max(thread_counts))
    """
    variables = {"POLARS_MAX_THREADS": "3", "OPENBLAS_NUM_THREADS": "3"}
    assert run_script(script, OMP_NUM_THREADS=omp_value, **variables).endswith("\n1 1")


def test_warning_is_printed_as_one_line(run_command):
    result = run_command("fit t.csv -k 3", table="x\n1\n1\n2\n")
    assert (result.exit_status, result.stderr.count("\n")) == (0, 1)
    assert "only 2 distinct" in result.stderr


def test_missing_extra_is_reported_with_the_install_command(run_command, monkeypatch):
    monkeypatch.setitem(sys.modules, "xlsxwriter", None)
    assert (
        'pip install ".[cli]"'
        in run_command("fit t.csv -k 2 --out o.xlsx", table=PEOPLE_TABLE).error
    )


def test_help_imports_no_slow_library():
    command = [sys.executable, "-X", "importtime", "-m", "pykmeans", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    modules = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "pykmeans.cli.arguments" in modules
    assert modules.isdisjoint({"matplotlib", "numpy", "PIL", "polars", "rich", "sklearn"})


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="it needs /dev/full")
def test_full_disk_under_standard_output_is_one_line_that_names_it(tmp_path):
    (tmp_path / "t.csv").write_text("x\n1.5\n2.5\n9.5\n")
    command = [sys.executable, "-m", "pykmeans", "breaks", tmp_path / "t.csv", "-k", "2"]
    with open("/dev/full", "w") as full:
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.stderr == "pykmeans: standard output: No space left on device\n"
    assert result.returncode == 2
