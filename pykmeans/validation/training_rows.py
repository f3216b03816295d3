"""Rows of which a fit needs only a sample, wherever they are stored."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pykmeans.arrays import scratch
from pykmeans.arrays.blocks import MAX_BLOCK_VALUES, BlockRows, is_read_by_blocks
from pykmeans.arrays.types import Centers, DenseRows, FloatArray, Indices, Weights
from pykmeans.arrays.vectors import convert_tensor
from pykmeans.arrays.weights import convert_to_weights
from pykmeans.backends.factory import select_backend_for_input
from pykmeans.backends.protocol import LocalBackend
from pykmeans.validation.feature_names import convert_to_feature_names
from pykmeans.validation.inputs import DENSE_INPUT, validate_input


class TrainingRows:
    """The user's `X` and `sample_weight`. Shards, Dask input and large arrays stay unconverted."""

    def __init__(self, X: Any, sample_weight: ArrayLike | None, backend: LocalBackend) -> None:
        self.backend, self.is_known_finite = backend, False
        self.rows: Any
        self.weights: Weights
        if is_read_by_blocks(X := convert_tensor(X, "X")):
            self.rows = BlockRows(X, partial(backend.convert_rows, accept_sparse=False))
            self.weights = convert_to_weights(sample_weight, self.rows)
            self.feature_names = convert_to_feature_names(self.rows.column_names)
            return
        self.row_backend = select_backend_for_input(X, backend)
        data = validate_input(X, sample_weight, DENSE_INPUT, self.row_backend)
        self.rows, self.feature_names = data.rows, data.feature_names
        self.weights = None if data.weights is None else np.asarray(data.weights)

    def gather_rows(self, indices: Indices | None) -> DenseRows:
        """The rows at the ascending `indices`, or all. Any NaN or infinity in X is a ValueError."""
        if isinstance(self.rows, BlockRows):
            rows = self.rows.gather_rows(indices, allows_nan=self.is_known_finite)
        elif not isinstance(self.rows, np.ndarray):
            rows = self.rows[np.arange(len(self.rows)) if indices is None else indices]
        else:
            if not self.is_known_finite:
                # Labeling by one center is a parallel pass that fails at NaN or infinity.
                self.backend.predict(self.rows, np.zeros((1, self.rows.shape[1])))
            rows = self.rows if indices is None else self.rows.take(indices, 0)
        self.is_known_finite = True
        return rows

    def compute_distances(self, center: Centers) -> FloatArray:
        """Each row's distance from the one row of `center`, or 0 if its weight is 0."""
        if isinstance(self.rows, BlockRows):
            column = self.rows.map_blocks(lambda rows: self.backend.transform(rows, center))
        else:
            column = self.row_backend.transform(self.rows, center)
        distances = np.asarray(column, np.float64)[:, 0]
        return distances if self.weights is None else np.where(self.weights > 0, distances, 0)

    def iterate_weighted_blocks(self) -> Iterator[DenseRows]:
        """Yield all rows of positive weight, in nonempty blocks."""
        blocks: Iterator[tuple[Any, ...]]
        if isinstance(self.rows, BlockRows):
            blocks = self.rows.iterate_blocks()
        else:
            ranges = scratch.iterate_blocks(self.rows.shape, MAX_BLOCK_VALUES)
            blocks = ((rows, self.rows[np.arange(rows.start, rows.stop)]) for rows in ranges)
        for rows, values, *_ in blocks:
            if len(values := values if self.weights is None else values[self.weights[rows] > 0]):
                yield values
