"""Fits files four times the size of the process's memory limit (RLIMIT_DATA), and compares each
run with one that has no limit. Linux only.

The kernel may still cache the input and the scratch files, so the times exclude disk speed.
"Private" is the peak of the memory that the limit counts, and "resident" is the peak of the part
that was touched. Both are sampled every 10 ms.
"""

import argparse
import filecmp
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from environment import describe_cpu
from markdown_table import print_header, print_row

MIB = 1 << 20
POLL_INTERVAL_SECONDS = 0.01
INPUT_FORMATS = ("memmap", "npy", "parquet")
MEMMAP_SCRIPT = """
import sys, numpy, pykmeans
X = numpy.load(sys.argv[1], mmap_mode="r")
model = pykmeans.KMeans(int(sys.argv[2]), max_iter=int(sys.argv[3]), random_state=0).fit(X)
numpy.save(sys.argv[4], model.labels_)
print(model.inertia_, model.cluster_centers_.tolist())
"""


class Usage(NamedTuple):
    seconds: float
    private_mib: int
    resident_mib: int


def write_blobs(path: Path, byte_count: int, d: int, k: int) -> None:
    """Write a .npy file of `byte_count` bytes: float32 rows of `d` columns in `k` clusters."""
    rng, n = np.random.default_rng(0), byte_count // (4 * d)
    X, centers = np.lib.format.open_memmap(path, "w+", "f4", (n, d)), rng.random((k, d), "f4")
    for block in np.array_split(X, 1 + byte_count // (16 * MIB)):
        block[:] = centers[rng.integers(k, size=len(block))] + rng.random(block.shape, "f4")


def measure_usage(arguments: list[object], limit_bytes: int | None, output_stem: Path) -> Usage:
    """Run Python with `arguments` and the path `output_stem`.npy, and save stdout as .txt."""
    command = [sys.executable, *map(str, arguments), output_stem.with_suffix(".npy")]
    set_limit = partial(resource.setrlimit, resource.RLIMIT_DATA, (limit_bytes, limit_bytes))
    start_time, peak_mib = time.perf_counter(), {"VmData": 0, "RssAnon": 0}
    with output_stem.with_suffix(".txt").open("w") as stdout:
        process = subprocess.Popen(
            command, stdout=stdout, preexec_fn=set_limit if limit_bytes else None
        )
    while process.poll() is None:
        with suppress(OSError):
            for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
                name, _, value = line.partition(":")
                if name in peak_mib:
                    peak_mib[name] = max(peak_mib[name], int(value.split()[0]) // 1024)
        time.sleep(POLL_INTERVAL_SECONDS)
    if process.returncode:
        sys.exit(f"The {output_stem.name} run exited with status {process.returncode}.")
    return Usage(time.perf_counter() - start_time, peak_mib["VmData"], peak_mib["RssAnon"])


def compare_runs(input_format: str, npy_path: Path, options: argparse.Namespace) -> list[str]:
    """Fit the rows of `npy_path` without and with the limit, and return the table's cells."""
    path, k, max_iter = npy_path, options.k, options.max_iter
    if input_format == "parquet":
        path = npy_path.with_suffix(".parquet")
        frame = pl.DataFrame(np.load(npy_path, mmap_mode="r"))
        frame.write_parquet(path, compression="uncompressed")
        del frame
    if input_format == "memmap":
        arguments = ["-c", MEMMAP_SCRIPT, path, k, max_iter]
    else:
        arguments = ["-m", "pykmeans", "fit", path, "-k", k, "--set", f"max_iter={max_iter}"]
        arguments += ["--json", "--out"]
    stems = npy_path.with_name("unlimited"), npy_path.with_name("limited")
    unlimited = measure_usage(arguments, None, stems[0])
    limited = measure_usage(arguments, options.limit * MIB, stems[1])
    has_same_output = all(
        filecmp.cmp(*(stem.with_suffix(suffix) for stem in stems), shallow=False)
        for suffix in (".npy", ".txt")
    )
    sizes = path.stat().st_size // MIB, options.limit, limited.private_mib, limited.resident_mib
    return [
        *(f"{size:,} MiB" for size in (*sizes, unlimited.private_mib)),
        f"{limited.seconds:.1f} s",
        f"{unlimited.seconds:.1f} s",
        "yes" if has_same_output else "NO",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", choices=INPUT_FORMATS, default=INPUT_FORMATS)
    # With 8 columns the labels, which must be in memory, take half of the limit, and with 4 all.
    parser.add_argument("--columns", type=int, nargs="+", default=[16, 128, 768])
    parser.add_argument("--limit", type=int, default=512, help="in MiB")
    parser.add_argument("--max-iter", type=int, default=20)
    parser.add_argument("-k", type=int, default=32)
    options = parser.parse_args()
    print(f"{describe_cpu()}; float32, k = {options.k}, at most {options.max_iter} iterations")
    columns = ["columns", "file", "limit", "private", "resident", "private, no limit"]
    print_header(["input"], [*columns, "time", "time, no limit", "same output"])
    for d in options.columns:
        with tempfile.TemporaryDirectory() as directory:
            npy_path = Path(directory, "rows.npy")
            write_blobs(npy_path, 4 * options.limit * MIB, d, options.k)
            for input_format in options.formats:
                print_row(input_format, d, *compare_runs(input_format, npy_path, options))


if __name__ == "__main__":
    main()
