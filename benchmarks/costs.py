"""The objectives by which the results of different libraries are compared."""

import numpy as np

from pykmeans import KMeans


def compute_inertia(X: np.ndarray, centers: np.ndarray) -> float:
    """Return the sum of squared distances from the rows of `X` to their nearest center."""
    return -KMeans.from_centers(centers).score(X)


def compute_squared_error(actual: np.ndarray, expected: np.ndarray) -> float:
    return float(np.square(np.asarray(actual, float) - expected).sum())


def compute_class_inertia(values: np.ndarray, partition: np.ndarray | list[np.ndarray]) -> float:
    """Return the inertia of 1-D `values`. `partition` is their labels, or a list of classes."""
    if not isinstance(partition, list):
        partition = [values[partition == label] for label in np.unique(partition)]
    # Subtracting a member keeps the variance accurate when the values have a large offset.
    return sum(float(np.var(members - members[0])) * len(members) for members in partition)


def compute_breaks_inertia(values: np.ndarray, edges: np.ndarray) -> float:
    """Return the inertia of the classes that the `edges` from `natural_breaks` define."""
    return compute_class_inertia(values, np.searchsorted(edges[1:-1], values))
