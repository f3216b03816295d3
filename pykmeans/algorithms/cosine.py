"""The cosine distance, 1 − cos. Between unit vectors it is half the squared distance.

A row of zeros is at distance 1 from every center.
"""

from typing import NamedTuple

import numpy as np

from pykmeans.arrays.types import Centers, DenseRows, Labels, LocalRows, Weights
from pykmeans.backends.protocol import LocalBackend
from pykmeans.validation.inputs import ValidatedInput


class UnitRows(NamedTuple):
    """Rows scaled to unit length. The rows `zero_rows` are all zeros, and have weight 0."""

    rows: LocalRows
    weights: Weights
    zero_rows: list[int]
    zero_row_cost: float
    """The total of the original weights of `zero_rows`."""


def normalize_input(backend: LocalBackend, data: ValidatedInput[LocalRows]) -> UnitRows:
    """The rows of `data` scaled to unit length."""
    rows, zero_rows = backend.normalize_rows(data.rows)
    if not zero_rows:
        return UnitRows(rows, data.weights, [], 0.0)
    weights = np.ones(len(rows)) if data.weights is None else data.weights.copy()
    with np.errstate(over="ignore"):
        zero_row_cost = float(weights[zero_rows].sum())
    weights[zero_rows] = 0
    return UnitRows(rows, weights, zero_rows, zero_row_cost)


def compute_cosine_cost(backend: LocalBackend, data: UnitRows, centers: Centers) -> float:
    """The weighted sum of the cosine distances from the rows of `data` to their nearest centers."""
    if data.weights is not None and not data.weights.any():
        return data.zero_row_cost
    return backend.compute_inertia(data.rows, data.weights, centers) / 2 + data.zero_row_cost


def label_by_cosine(backend: LocalBackend, rows: LocalRows, centers: Centers) -> Labels:
    """The index of the center at the smallest angle from each row."""
    return label_unit_rows(backend, *backend.normalize_rows(rows), centers)


def label_unit_rows(
    backend: LocalBackend, unit_rows: LocalRows, zero_rows: list[int], centers: Centers
) -> Labels:
    """`label_by_cosine` for rows that have unit length, except for the indices `zero_rows`."""
    labels = backend.predict(unit_rows, centers)
    labels[zero_rows] = 0
    return labels


def convert_to_cosine_distances(distances: DenseRows, zero_rows: list[int]) -> DenseRows:
    """Turn Euclidean `distances` between unit vectors into cosine distances, in place."""
    distances *= distances
    distances /= 2
    distances[zero_rows] = 1
    return distances


def compute_cosine_distances(backend: LocalBackend, rows: LocalRows, centers: Centers) -> DenseRows:
    """The cosine distance from each row to each center."""
    unit_rows, zero_rows = backend.normalize_rows(rows)
    return convert_to_cosine_distances(backend.transform(unit_rows, centers), zero_rows)


def find_nearest_by_cosine(
    backend: LocalBackend, rows: LocalRows, centers: Centers, m: int
) -> tuple[DenseRows, Labels]:
    """The cosine distances to each row's m nearest `centers`, and their indices."""
    unit_rows, zero_rows = backend.normalize_rows(rows)
    distances, indices = backend.get_codebook_backend().find_nearest_centers(unit_rows, centers, m)
    indices[zero_rows] = np.arange(m)
    return convert_to_cosine_distances(distances, zero_rows), indices
