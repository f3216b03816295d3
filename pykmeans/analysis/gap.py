"""The gap statistic: the log inertia of uniform reference data minus that of the data.

Tibshirani, Walther and Hastie (2001), doi:10.1111/1467-9868.00293.
"""

import math

import numpy as np

from pykmeans.algorithms.draws import compute_default_trials, draw_plusplus_uniforms
from pykmeans.algorithms.generators import RandomGenerator
from pykmeans.arrays.types import DenseRows
from pykmeans.backends.jobs import BatchJob, FitJob
from pykmeans.backends.protocol import LocalBackend

REFERENCE_SET_COUNT = 5


class GapStatistic:
    """`rows`, and reference sets drawn uniformly from their bounding box on the principal axes."""

    def __init__(self, backend: LocalBackend, rows: DenseRows, generator: RandomGenerator) -> None:
        self.backend, self.rows, self.generator = backend, rows, generator
        centered_rows = rows - rows.mean(axis=0, dtype=float)
        left_vectors, singular_values, _ = np.linalg.svd(centered_rows, full_matrices=False)
        side_lengths = np.ptp(left_vectors, axis=0) * singular_values
        # The reference sets, one after another.
        shape = REFERENCE_SET_COUNT * len(rows), len(side_lengths)
        self.reference_rows = generator.random(shape) * side_lengths

    def compute_gap(self, centers: DenseRows) -> float:
        """The reference sets' mean log inertia minus that of k-means on `rows` from `centers`.

        It is NaN if a reference set has an inertia of 0, or if all rows are equal.
        """
        k = len(centers)
        inertia = self.backend.fit(self.rows, None, FitJob(k, [centers], tol=1e-3)).inertia
        trials = compute_default_trials(k)
        starts = [
            [draw_plusplus_uniforms(k, trials, self.generator)] for _ in range(REFERENCE_SET_COUNT)
        ]
        job = BatchJob.from_equal_sizes(REFERENCE_SET_COUNT, len(self.rows), k, starts, tol=1e-3)
        *_, reference_inertias = self.backend.get_codebook_backend().fit_batch(
            self.reference_rows, None, job
        )
        if not all(reference_inertias) or (k == 1 and not inertia):
            return math.nan
        return float(np.log(reference_inertias).mean()) - math.log(inertia) if inertia else math.inf
