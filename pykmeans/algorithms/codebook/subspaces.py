"""Product quantization: a codebook for each of several equal ranges of columns.

Jégou, Douze and Schmid (2011), doi:10.1109/TPAMI.2010.57.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pykmeans import progress
from pykmeans.algorithms.codebook.levels import TOL
from pykmeans.algorithms.codebook.plan import MAX_STEPS
from pykmeans.algorithms.codebook.sample import Sample
from pykmeans.algorithms.draws import draw_plusplus_uniforms
from pykmeans.arrays import scratch
from pykmeans.arrays.checks import require_finite
from pykmeans.arrays.types import Centers, DenseRows
from pykmeans.backends.jobs import BatchJob, Start
from pykmeans.backends.protocol import LocalBackend

# Each stage is (rows per cluster, steps) at an effort of 1. Most steps need only few rows.
STAGES = (12, 4), (64, 8), (400, 6)
TRIAL_COUNT = 2
# Each call of the backend takes this many rows of a subspace, which is worth waking the threads.
BLOCK_ROWS = 1 << 15
# The rows of this many values are transposed while they are in the CPU's cache.
TRANSPOSED_VALUES = 1 << 16


def compute_sample_size(k: int, effort: float, rows_per_cluster: int = STAGES[-1][0]) -> int:
    """The number of rows to train on. The rows and the steps each grow as √`effort`."""
    return max(k, math.ceil(k * rows_per_cluster * math.sqrt(effort)))


def split_subspaces(rows: DenseRows, subspace_count: int) -> NDArray[Any]:
    """A contiguous copy of `rows` with the shape (subspaces, rows, columns of a subspace)."""
    width = rows.shape[1] // subspace_count
    out = scratch.allocate_array((subspace_count, len(rows), width), rows.dtype)
    # NumPy copies one wide element much faster than several narrow ones.
    element = np.dtype((np.void, width * rows.itemsize))
    source, target = rows.view(element), out.view(element)[..., 0]
    for block in scratch.iterate_blocks(rows.shape, TRANSPOSED_VALUES):
        target[:, block] = source[block].T
    return out


def train_subspaces(
    backend: LocalBackend,
    sample: Sample,
    subspace_count: int,
    k: int,
    effort: float,
    generator: np.random.Generator,
) -> NDArray[Any]:
    """The k centers of each subspace, from Lloyd's algorithm on ever larger parts of `sample`."""
    starts: list[list[Start]]
    starts = [[draw_plusplus_uniforms(k, TRIAL_COUNT, generator)] for _ in range(subspace_count)]
    for stage, (rows_per_cluster, step_count) in enumerate(STAGES):
        progress.report_fraction(stage / len(STAGES), f"stage {stage + 1} of {len(STAGES)}")
        size = compute_sample_size(k, effort, rows_per_cluster)
        rows, weights = sample.draw_subsample(size, generator)
        problems = split_subspaces(rows, subspace_count)
        max_iter = math.ceil(min(step_count * math.sqrt(effort), MAX_STEPS))
        centers, *_ = backend.get_codebook_backend().fit_batch(
            problems.reshape(-1, problems.shape[2]),
            None if weights is None else np.tile(weights, subspace_count),
            BatchJob.from_equal_sizes(subspace_count, len(rows), k, starts, max_iter, TOL),
        )
        codebooks = centers.reshape(subspace_count, k, -1)
        starts = [[codebook.copy()] for codebook in codebooks]
    return codebooks


def encode_subspaces(
    backend: LocalBackend, rows: DenseRows, centers: Centers, subspace_count: int
) -> NDArray[np.unsignedinteger]:
    """Each row's nearest center in each subspace. `centers` holds one codebook after another."""
    codebooks = centers.reshape(subspace_count, -1, centers.shape[1])
    codes = np.empty((len(rows), subspace_count), np.min_scalar_type(codebooks.shape[1] - 1))
    try:
        for block in scratch.iterate_blocks(rows.shape[:1], BLOCK_ROWS):
            parts = split_subspaces(rows[block], subspace_count)
            labels = map(backend.predict, parts, codebooks, strict=True)
            codes[block] = np.array(list(labels), codes.dtype).T
    except ValueError:
        require_finite(rows)
        raise
    return codes
