"""The rows that a codebook is trained on."""

from typing import NamedTuple

import numpy as np

from pykmeans.algorithms.draws import convert_to_probabilities
from pykmeans.algorithms.sampling import draw_priority_sample
from pykmeans.arrays.types import DenseRows, Indices, Weights


class Sample(NamedTuple):
    """Rows with positive weights."""

    rows: DenseRows
    weights: Weights

    def draw_subsample(self, size: int, generator: np.random.Generator) -> Sample:
        """At most `size` of the rows, weighted to represent all of them."""
        indices, weights = draw_sample_indices(len(self.rows), self.weights, size, generator)
        return self if indices is None else Sample(self.rows[indices], weights)


def draw_sample_indices(
    row_count: int, weights: Weights, size: int, generator: np.random.Generator
) -> tuple[Indices | None, Weights]:
    """At most `size` ascending indices of rows of positive weight, and the weights they represent.

    The indices are None if they would be all rows.
    """
    if weights is None:
        if row_count <= size:
            return None, None
        return np.sort(generator.choice(row_count, size, replace=False, shuffle=False)), None
    indices = np.flatnonzero(weights)
    if len(indices) <= size:
        return None if len(indices) == row_count else indices, weights[indices]
    masses = convert_to_probabilities(weights[indices])
    positions, represented_masses = draw_priority_sample(masses, size, generator)
    return indices[positions], represented_masses
