"""Orders rows by their labels."""

import numpy as np

from pykmeans.arrays.types import Indices, Labels


def sort_by_label(labels: Labels | Indices) -> Indices:
    """The row indices in ascending order of their labels, and within a label of themselves."""
    # NumPy sorts keys of up to 16 bits in linear time.
    return np.argsort(labels.astype(np.min_scalar_type(labels.max())), kind="stable")
