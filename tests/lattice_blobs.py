"""A data set for the tests that select the number of clusters."""

import numpy as np
from sklearn.datasets import make_blobs


def generate_lattice_blobs(side_count, rows_per_cluster=60, seed=0):
    """Unit Gaussians on a `side_count` × `side_count` grid.

    For a small k the data resembles one uniform square, and k-means often ends in a local optimum.
    """
    centers = 8 * np.indices((side_count, side_count)).reshape(2, -1).T
    return make_blobs(rows_per_cluster * side_count**2, centers=centers, random_state=seed)[0]
