"""Times `pykmeans codebook` on float16 shards, and samples the private memory of its process.

The rows are token embeddings plus noise. Linux only.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
from environment import describe_cpu
from workloads import WORKLOADS

ROWS_PER_SHARD = 100_000


def write_shards(directory: Path, row_count: int) -> None:
    embeddings, rng = WORKLOADS["emb384-k16"].load_rows(), np.random.default_rng(0)
    noise = rng.standard_normal((2 * ROWS_PER_SHARD, embeddings.shape[1]), np.float32)
    noise *= embeddings.std() / 2
    for index, start in enumerate(range(0, row_count, ROWS_PER_SHARD)):
        size = min(ROWS_PER_SHARD, row_count - start)
        rows = rng.choice(embeddings, size) + rng.choice(noise, size)
        np.save(directory / f"part-{index}.npy", rows.astype(np.float16))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("-k", default="65536")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        (shards := Path(directory, "shards")).mkdir()
        write_shards(shards, options.rows)
        command = [sys.executable, "-m", "pykmeans", "codebook", shards, "-k", options.k]
        start_time, peak_kibibytes = time.perf_counter(), 0
        with subprocess.Popen([*command, "--out", Path(directory, "labels.npy")]) as process:
            while process.poll() is None:
                with suppress(FileNotFoundError):
                    status = Path(f"/proc/{process.pid}/status").read_text()
                    sizes = map(int, re.findall(r"RssAnon:\s+(\d+)", status))
                    peak_kibibytes = max([peak_kibibytes, *sizes])
                time.sleep(0.02)
        seconds = time.perf_counter() - start_time
    print(f"{describe_cpu()}: {seconds:.0f} s, {peak_kibibytes // 1024:,} MiB of private memory")
    sys.exit(process.returncode)


if __name__ == "__main__":
    main()
