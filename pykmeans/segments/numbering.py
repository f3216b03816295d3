"""Numbers the clusters. An *order* holds, for each new number, the clusterer's own index."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pykmeans.arrays import scratch
from pykmeans.arrays.types import Indices, Labels, Weights
from pykmeans.tables.statistics import sum_cluster_weights


class Move(NamedTuple):
    """Rows that an earlier model and its refit put into different clusters."""

    old_cluster: int
    new_cluster: int
    row_count: int


def renumber_labels(labels: Labels, order: Indices) -> Labels:
    """An int32 array of each label's index in `order`. The label −1, for no cluster, is kept."""
    new_labels, renumbered = np.append(np.argsort(order), -1), np.empty(labels.shape, np.int32)
    # Blocks avoid a 64-bit copy of `labels`.
    for block in scratch.iterate_blocks(labels.shape):
        renumbered[block] = new_labels.take(labels[block])
    return renumbered


def sort_clusters_by_size(
    labels: Labels, weights: Weights, k: int, pinned_count: int = 0
) -> Indices:
    """The order of decreasing total weight, after `pinned_count` clusters that keep their index."""
    # Equal sizes are ordered by their first row, so the numbering does not depend on the seed.
    first_rows = np.full(k + 1, len(labels))
    for block in scratch.iterate_blocks(labels.shape):
        np.minimum.at(first_rows, labels[block], np.arange(block.start, block.stop))
    totals = sum_cluster_weights(labels, weights, k)
    return np.lexsort([first_rows[:k], -totals, np.minimum(np.arange(k), pinned_count)])


def match_clusters(
    old_labels: Labels, new_labels: Labels, weights: Weights, k: int, pinned_count: int = 0
) -> Indices:
    """The order of the `k` new clusters under which the most weight keeps its old label.

    The first `pinned_count` clusters keep their index.
    """
    # It is slow to import, and only a clusterer that takes no initial centers needs it.
    from scipy.optimize import linear_sum_assignment

    has_labels = (old_labels >= 0) & (new_labels >= 0)
    pairs: NDArray[Any] = np.where(has_labels, old_labels.astype(np.intp) * k + new_labels, -1)
    shared_weights = sum_cluster_weights(pairs, weights, k * k).reshape(k, k)
    matches = linear_sum_assignment(shared_weights[pinned_count:, pinned_count:], maximize=True)[1]
    return np.concatenate([np.arange(pinned_count), pinned_count + matches])


def count_moves(old_labels: Labels, new_labels: Labels) -> list[Move]:
    """The number of rows for each pair of different labels that occurs, most frequent first."""
    counts = Counter[tuple[int, int]]()
    for rows in scratch.iterate_blocks(old_labels.shape):
        old, new = old_labels[rows], new_labels[rows]
        is_moved = old != new
        counts.update(zip(old[is_moved].tolist(), new[is_moved].tolist(), strict=True))
    return [Move(*pair, count) for pair, count in counts.most_common()]
