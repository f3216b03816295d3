"""Merges neighboring clusters in the order of Ward's method."""

import heapq
from collections.abc import Callable, Iterator

import numpy as np
from scipy.spatial.distance import cdist

from pykmeans.arrays.types import FloatArray, Indices

NEIGHBOR_COUNT = 6
# Takes the rows of two clusters, and the centers of all the others.
type SeparationTest = Callable[[FloatArray, FloatArray, FloatArray], bool]


def merge_neighbors(
    values: FloatArray,
    clusters: list[Indices],
    are_separate: SeparationTest | None = None,
    min_count: int = 1,
    *,
    tests_parts: bool = False,
) -> list[Indices]:
    """Merge pairs of `clusters`, which index `values`, by ascending increase in inertia.

    A cluster is paired only with its `NEIGHBOR_COUNT` nearest. Merging ends at `min_count`
    clusters, or when `are_separate` holds for each pair.

    With `tests_parts`, merged clusters are also separate if their two nearest parts are. Otherwise
    one wrong merge can make a cluster so wide that it absorbs all others.
    """
    # A merged cluster gets a new index, so a queued pair is current while both indices are active.
    active = dict(enumerate(clusters))
    centers, sizes = np.empty((2 * len(clusters), values.shape[1])), np.zeros(2 * len(clusters))
    for index, cluster in active.items():
        centers[index], sizes[index] = values[cluster].mean(axis=0), len(cluster)
    parts = {index: [index] for index in active}
    queue: list[tuple[float, int, int]] = []
    queued_pairs = set[tuple[int, int]]()

    def enqueue_neighbors(index: int) -> None:
        """Queue the pairs of the cluster `index` with its nearest active clusters."""
        others = np.array([other for other in active if other != index], np.intp)
        distances = ((centers[others] - centers[index]) ** 2).sum(axis=1)
        costs = distances * sizes[index] * sizes[others] / (sizes[index] + sizes[others])
        for rank in np.argsort(distances, kind="stable")[:NEIGHBOR_COUNT]:
            first, second = sorted([index, int(others[rank])])
            if (first, second) not in queued_pairs:
                queued_pairs.add((first, second))
                heapq.heappush(queue, (costs[rank], first, second))

    def list_tested_pairs(first: int, second: int) -> Iterator[tuple[Indices, Indices]]:
        """Yield the rows of two active clusters and, with `tests_parts`, of their nearest parts."""
        yield active[first], active[second]
        if tests_parts and len(parts[first]) + len(parts[second]) > 2:
            distances = cdist(centers[parts[first]], centers[parts[second]])
            i, j = np.unravel_index(distances.argmin(), distances.shape)
            yield clusters[parts[first][i]], clusters[parts[second][j]]

    for index in active:
        enqueue_neighbors(index)
    while queue and len(active) > min_count:
        _, first, second = heapq.heappop(queue)
        if first not in active or second not in active:
            continue
        if are_separate:
            other_centers = centers[[other for other in active if other not in (first, second)]]
            if any(
                are_separate(values.take(left, axis=0), values.take(right, axis=0), other_centers)
                for left, right in list_tested_pairs(first, second)
            ):
                continue
        index, pair = 2 * len(clusters) - len(active), [first, second]
        active[index] = np.concatenate([active.pop(first), active.pop(second)])
        parts[index] = parts.pop(first) + parts.pop(second)
        sizes[index] = sizes[pair].sum()
        centers[index] = sizes[pair] @ centers[pair] / sizes[index]
        enqueue_neighbors(index)
    return list(active.values())
