"""The elbow of the inertia curve: a number of clusters for rows that form no separate groups."""

import numpy as np

from pykmeans.algorithms.draws import draw_starts
from pykmeans.algorithms.groups.search import SEED, Groups
from pykmeans.arrays.types import FloatArray
from pykmeans.backends.jobs import FitJob
from pykmeans.backends.protocol import LocalBackend

MAX_K, MAX_ROWS, START_COUNT = 10, 5_000, 5
# A group with more than this share of the rows is too large to be one segment.
MAX_SEGMENT_SHARE = 0.9


def select_segment_count(backend: LocalBackend, groups: Groups) -> int:
    """A k for segmenting: one cluster for each group, but the elbow's for a dominant group."""
    values, weights = groups.observations.values, groups.observations.weights
    largest_group = max(groups.members, key=lambda group: weights[group].sum())
    if weights[largest_group].sum() <= MAX_SEGMENT_SHARE * weights.sum():
        return len(groups.members)
    return len(groups.members) - 1 + find_elbow(backend, values[largest_group])


def find_elbow(backend: LocalBackend, values: FloatArray) -> int:
    """The k at which the inertia lies farthest below the line from k = 1 to k = `MAX_K`.

    That is the last k whose decrease in inertia is above the average of that range.
    """
    sample, generator = values[:: 1 + len(values) // MAX_ROWS].copy(), np.random.default_rng(SEED)
    inertias = []
    for k in range(1, min(MAX_K, len(sample)) + 1):
        starts = draw_starts(sample, None, k, "k-means++", START_COUNT, generator)
        inertias.append(backend.fit(sample, None, FitJob(k, starts, tol=1e-4)).inertia)
    return 1 + int(np.argmax(np.linspace(inertias[0], inertias[-1], len(inertias)) - inertias))
