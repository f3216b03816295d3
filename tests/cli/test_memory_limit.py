"""Subprocesses that cluster files four times larger than their memory limit.

The files repeat a small table. Means are exact, so the centers must equal those of that table."""

import json
import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from pykmeans import KMeans

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")

MIB = 1 << 20
MEMORY_LIMIT = 384 * MIB
ROW_COUNT = 4096
# The largest cluster comes first, as the command line numbers them.
LABELS = (np.arange(ROW_COUNT) % 3 // 2).astype(np.int32)
TABLE = np.random.default_rng(0).random((ROW_COUNT, 64)) + 1000 * LABELS[:, None]
COPY_COUNT = 4 * MEMORY_LIMIT // TABLE.nbytes
CENTERS = KMeans(2, init=TABLE[[0, 2]]).fit(TABLE).cluster_centers_
# Each thread of each library reserves memory.
THREAD_LIMITS = {"OMP_NUM_THREADS": "2", "POLARS_MAX_THREADS": "2", "OPENBLAS_NUM_THREADS": "1"}

# Limits further memory to 64 MiB. A row has 12 bytes, and a fit needs several times that per row.
NARROW_ROWS_SCRIPT = """
import resource, sys, numpy as np
from pykmeans import KMeans
X = np.load(sys.argv[1], mmap_mode="r")
KMeans(2).fit(X[:200_000])
resource_id, field = getattr(resource, sys.argv[2]), sys.argv[3]
lines = open("/proc/self/status")
used_kib = next(int(line.split()[1]) for line in lines if line.startswith(field))
resource.setrlimit(resource_id, (1024 * used_kib + (64 << 20),) * 2)
try:
    print(sorted(KMeans(2, random_state=0).fit(X).cluster_centers_.tolist()))
except MemoryError:
    print("MemoryError, then", KMeans(1).fit(X[:2]).n_iter_)
"""


def run_python(*arguments, memory_limit=None, **environment):
    command = [sys.executable, *map(str, arguments)]
    if memory_limit:
        command = ["sh", "-c", f'ulimit -d {memory_limit // 1024} && exec "$@"', "sh", *command]
    environment = os.environ | THREAD_LIMITS | environment
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")
    return process.stdout


def write_copies(path, table, copy_count):
    header = np.lib.format.header_data_from_array_1_0(table)
    with path.open("wb") as file:
        shape = copy_count * len(table), table.shape[1]
        np.lib.format.write_array_header_1_0(file, header | {"shape": shape})
        file.writelines([table.tobytes()] * copy_count)


@pytest.fixture(scope="module")
def npy_path(tmp_path_factory):
    write_copies(path := tmp_path_factory.mktemp("memory_limit") / "rows.npy", TABLE, COPY_COUNT)
    yield path
    path.unlink()


def test_estimator_fits_a_mapped_array_larger_than_the_limit(npy_path):
    code = f"""
import numpy, pykmeans
X = numpy.load({str(npy_path)!r}, mmap_mode="r")
print(sorted(pykmeans.KMeans(2, random_state=0).fit(X).cluster_centers_.tolist()))"""
    assert json.loads(run_python("-c", code, memory_limit=MEMORY_LIMIT)) == CENTERS.tolist()


def test_commands_read_files_larger_than_the_limit(npy_path, tmp_path):
    table, model, labels = tmp_path / "rows.parquet", tmp_path / "model", tmp_path / "labels.npy"
    fit_arguments = "-m", "pykmeans", "fit", npy_path, "-k", 2, "--json", "--model", model
    report = json.loads(run_python(*fit_arguments, memory_limit=MEMORY_LIMIT))
    assert report["centers"] == CENTERS.tolist()
    assert report["sizes"] == (np.bincount(LABELS) * COPY_COUNT).tolist()

    rows = pl.concat(
        [pl.DataFrame(TABLE, [f"column {index + 1}" for index in range(64)])] * COPY_COUNT
    )
    rows.write_parquet(table, compression="uncompressed", statistics=False)
    try:
        assert table.stat().st_size >= 4 * MEMORY_LIMIT
        run_python(
            "-m",
            "pykmeans",
            "predict",
            table,
            "--model",
            model,
            "--out",
            labels,
            memory_limit=MEMORY_LIMIT,
        )
    finally:
        table.unlink()
    assert np.array_equal(np.load(labels), np.tile(LABELS, COPY_COUNT))


def test_narrow_rows_use_temporary_files_or_raise_memory_error(tmp_path):
    table, path = TABLE[:, :3].astype(np.float32), tmp_path / "narrow.npy"
    write_copies(path, table, 1500)
    expected = KMeans(2, init=table[[0, 2]]).fit(table).cluster_centers_.tolist()
    data_limit, address_space_limit = ("RLIMIT_DATA", "VmData"), ("RLIMIT_AS", "VmSize")
    assert (
        json.loads(run_python("-c", NARROW_ROWS_SCRIPT, path, *data_limit, TMPDIR=str(tmp_path)))
        == expected
    )
    assert list(tmp_path.iterdir()) == [path]
    assert "MemoryError, then" in run_python(
        "-c", NARROW_ROWS_SCRIPT, path, *data_limit, TMPDIR=str(tmp_path / "absent")
    )
    assert "MemoryError, then" in run_python("-c", NARROW_ROWS_SCRIPT, path, *address_space_limit)
    path.unlink()
