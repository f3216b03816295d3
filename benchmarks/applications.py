"""The command line and color quantization, against what a user would otherwise run."""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from costs import compute_squared_error
from environment import describe_cpu, restart_without_blas_overrides
from markdown_table import print_header, print_row
from peers import QUANTIZERS
from PIL import Image
from real_data import PHOTO_NAMES, load_patches, load_photo
from subcommands import PYKMEANS_COMMAND
from timing import Timing, time_call, wait_for_idle_threads

from pykmeans import image

# The job of `pykmeans fit` with scikit-learn's defaults, which make one run.
PEER_SCRIPT = """
import sys
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.preprocessing import StandardScaler
table = pd.read_csv(sys.argv[1])
X = StandardScaler().fit_transform(table.select_dtypes("number"))
model = KMeans(8, random_state=0).fit(X)
if len(sys.argv) > 2:
    table["cluster"], table["distance"] = model.labels_, model.transform(X).min(axis=1)
    table.to_csv(sys.argv[2], index=False)
else:
    print(table.groupby(model.labels_).mean(numeric_only=True))
"""


class Result(NamedTuple):
    job: str
    seconds: float
    peer: str = ""
    peer_seconds: float = 0.0
    error_ratio: float = 0.0
    """The squared error of pykmeans divided by the peer's."""


def time_fastest_call(call: Callable[[], Any], call_count: int) -> Timing:
    timings = []
    for _ in range(call_count):
        wait_for_idle_threads()
        timings.append(time_call(call))
    return min(timings, key=lambda timing: timing.seconds)


def measure_command_seconds(command: list[str | Path], call_count: int) -> float:
    run_command = partial(subprocess.run, command, check=True, capture_output=True)
    return time_fastest_call(run_command, call_count).seconds


def benchmark_startup() -> Iterator[Result]:
    yield Result("`pykmeans --help`", measure_command_seconds([*PYKMEANS_COMMAND, "--help"], 10))


def make_table(row_count: int) -> pl.DataFrame:
    """Return eight numeric columns with two decimals, from image patches, and one text column."""
    rng = np.random.default_rng(0)
    patches = load_patches(4, 300_000)[:, ::2].astype(float)
    values = patches[rng.integers(len(patches), size=row_count)] / patches.max() * 1000
    values = (values * rng.lognormal(0, 0.1, values.shape)).round(2)
    return pl.DataFrame(values).with_columns(region=rng.choice(["north", "south"], row_count))


def benchmark_study() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "table.csv")
        command: list[Any] = [*PYKMEANS_COMMAND, "fit", path, "-k", "8"]
        make_table(500).write_csv(path)
        seconds = measure_command_seconds(command, 10)
        peer_seconds = measure_command_seconds([sys.executable, "-c", PEER_SCRIPT, path], 10)
        yield Result("CSV of 500 × 9 to summary", seconds, "pandas, scikit-learn", peer_seconds)

        make_table(1_000_000).write_csv(path)
        plain_seconds = measure_command_seconds(command, 3)
        seconds = measure_command_seconds([*command, "--report", Path(directory, "r.html")], 3)
    yield Result("CSV of 1,000,000 × 9 to report", seconds, "no `--report`", plain_seconds)


def benchmark_csv() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as directory:
        input_path, output_path = Path(directory, "table.csv"), Path(directory, "out.csv")
        make_table(1_000_000).write_csv(input_path)

        def measure_seconds_and_inertia(command: list[Any], call_count: int) -> tuple[float, float]:
            seconds = measure_command_seconds([*command, output_path], call_count)
            return seconds, (pl.read_csv(output_path)["distance"] ** 2).sum()

        command = [*PYKMEANS_COMMAND, "fit", input_path, "-k", "8", "--out"]
        seconds, inertia = measure_seconds_and_inertia(command, 3)
        peer_command = [sys.executable, "-c", PEER_SCRIPT, input_path]
        peer_seconds, peer_inertia = measure_seconds_and_inertia(peer_command, 2)
    job = "CSV of 1,000,000 × 9 to labeled CSV, k = 8"
    yield Result(job, seconds, "pandas, scikit-learn", peer_seconds, inertia / peer_inertia)


def make_large_photo() -> np.ndarray:
    """Return 4000 × 3000 pixels: four enlarged photos with simulated sensor noise."""
    tiles = [Image.fromarray(load_photo(name)).resize((2000, 1500)) for name in PHOTO_NAMES[:4]]
    mosaic = np.vstack([np.hstack(tiles[:2]), np.hstack(tiles[2:])])
    noise = 2 * np.random.default_rng(0).standard_normal(mosaic.shape, np.float32)
    return np.rint(mosaic + noise).clip(0, 255).astype(np.uint8)


def benchmark_quantization(k: int) -> Iterator[Result]:
    photo, job = make_large_photo(), f"`quantize`, 12 megapixels, k = {k}"
    seconds, output = time_fastest_call(lambda: image.quantize(photo, k).to_array(), 3)
    error = compute_squared_error(output, photo)
    for peer, quantize in QUANTIZERS.items():
        peer_seconds, peer_output = time_fastest_call(partial(quantize, photo, k), 1)
        error_ratio = error / compute_squared_error(peer_output, photo)
        yield Result(job, seconds, peer, peer_seconds, error_ratio)


BENCHMARKS: dict[str, Callable[[], Iterator[Result]]] = {
    "help": benchmark_startup,
    "study": benchmark_study,
    "csv": benchmark_csv,
    **{f"quantize-{k}": partial(benchmark_quantization, k) for k in (8, 16, 64)},
}


def main() -> None:
    restart_without_blas_overrides()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmarks", nargs="*", choices=BENCHMARKS, default=list(BENCHMARKS))
    names = parser.parse_args().benchmarks
    print(describe_cpu())
    print_header(["job", "peer"], ["pykmeans", "peer's time", "speedup", "squared error"])
    for name in names:
        for job, seconds, peer, peer_seconds, error_ratio in BENCHMARKS[name]():
            speedup = peer_seconds / seconds
            error = f"{error_ratio - 1:+.1%}" if error_ratio else ""
            cells = f"{peer_seconds:.2f} s", f"{speedup:.1f}×", error
            print_row(job, peer, f"{seconds:.2f} s", *(cells if peer else ("", "", "")))


if __name__ == "__main__":
    main()
