"""Clusters a mini-batch model's weighted centers again, together with a batch that they fit badly.

The centers summarize the earlier rows, as in Guha and others, "Clustering data streams" (2003).
"""

import numpy as np
from scipy import sparse

from pykmeans.algorithms.draws import draw_starts
from pykmeans.arrays.sparse_rows import SparseRows
from pykmeans.arrays.types import Centers, FloatArray, Labels, LocalRows
from pykmeans.backends.jobs import FitJob
from pykmeans.backends.protocol import LocalBackend

# The new centers are used only if their inertia is below this fraction of the current centers'.
MAX_INERTIA_RATIO = 0.9
START_COUNT, MAX_STEPS = 3, 10


def stack_points(centers: Centers, rows: LocalRows) -> LocalRows:
    """`centers` followed by `rows`, in the precision of `centers` and the format of `rows`."""
    if isinstance(rows, SparseRows):
        return SparseRows(sparse.vstack([sparse.csr_array(centers), rows], dtype=centers.dtype))
    return np.vstack([centers, rows], dtype=centers.dtype)


def find_better_centers(
    backend: LocalBackend, points: LocalRows, weights: FloatArray, centers: Centers
) -> Centers | None:
    """Centers that fit the weighted `points` much better than `centers` do, or else None.

    The first points are the earlier centers, whose indices the result preserves where it can.
    """
    k = len(centers)
    # A fixed seed, so that a rejected attempt does not advance the model's generator.
    starts = draw_starts(points, weights, k, "k-means++", START_COUNT, random_state=0)
    result = backend.fit(points, weights, FitJob(k, starts, MAX_STEPS))
    if result.inertia < MAX_INERTIA_RATIO * backend.compute_inertia(points, weights, centers):
        return result.centers[match_clusters(result.labels[:k], weights[:k])]
    return None


def match_clusters(new_labels: Labels, weights: FloatArray) -> Labels:
    """For each earlier cluster, the new cluster that takes its index.

    Earlier cluster j has the weight `weights[j]` and joins the new cluster `new_labels[j]`, which
    takes the index of its member of highest weight. The other new clusters take the free indices.
    """
    order = np.argsort(-weights, kind="stable")
    matched_clusters, first_positions = np.unique(new_labels[order], return_index=True)
    matches = np.full(len(weights), -1, np.int32)
    matches[order[first_positions]] = matched_clusters
    matches[matches < 0] = np.setdiff1d(np.arange(len(weights)), matched_clusters)
    return matches
