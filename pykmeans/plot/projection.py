"""The plane in which a plot draws the rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from pykmeans.arrays.principal_plane import compute_principal_axes
from pykmeans.plot.inputs import Array
from pykmeans.segments.sampling import StratifiedSampler

# Larger values would only cost time.
MAX_PCA_ROWS = 5000


class Projection:
    """The two columns of `rows`, or their first two principal components under `weights`."""

    def __init__(self, rows: Array, weights: Array, column_names: Sequence[str]) -> None:
        row_count, column_count = rows.shape
        self.origin, self.basis = np.zeros(column_count), np.eye(2, column_count)
        self.axis_labels = list(column_names[:2])
        if column_count == 2:
            return
        # `rows` may be a sample already, which the default seed has drawn.
        sampler = StratifiedSampler(np.zeros(row_count, np.intp), weights, 1, seed=1)
        indices, weights = sampler.draw_sample(MAX_PCA_ROWS, 1)
        sample: Any = rows[indices].astype(np.float64)
        if len(indices) < 2 or not abs(sample[1:] - sample[:-1]).max():
            return
        fractions = weights / weights.sum()
        self.origin = fractions @ sample
        sample = sample if sparse.issparse(sample) else sample - self.origin
        self.basis, explained = compute_principal_axes(sample / abs(sample).max(), fractions)
        self.axis_labels = [
            f"component {number} ({fraction:z.0%})" for number, fraction in enumerate(explained, 1)
        ]

    def project_rows(self, rows: Array) -> Array:
        """The two coordinates in the plane of each of the dense or sparse `rows`."""
        points: Array = rows @ self.basis.T - self.origin @ self.basis.T
        return points
