"""Bisecting k-means: split one cluster in two until there are `n_clusters`.

Steinbach, Karypis and Kumar, "A comparison of document clustering techniques" (2000).

The clusters form a binary tree. Node 0 is the root, and split s divides node `parents[s]` into
nodes 2s + 1 and 2s + 2.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from pykmeans.reference.arithmetic import Exact, Point, Precision, round_to_float
from pykmeans.reference.draws import draw_bits, draw_uniform
from pykmeans.reference.lloyd import (
    Clustering,
    compute_inertia,
    compute_mean,
    find_nearest_center,
    select_best_run,
    select_items,
)
from pykmeans.reference.seeding import draw_index_by_weight


class Node(NamedTuple):
    """A cluster of the tree. The random numbers that split it are drawn from `key`."""

    members: list[int]
    center: Point
    inertia: float
    key: int


def run_bisecting_kmeans(
    rows: Sequence[Point],
    weights: Sequence[Exact],
    n_clusters: int,
    split_by_size: bool,
    key: int,
    restart_count: int,
    run_two_means: Callable[[list[int], int], Clustering],
    precision: Precision,
) -> tuple[list[Node], list[int]]:
    """Split one cluster in two at a time; return the tree's nodes and each split's parent.

    The next leaf to split has the most rows if `split_by_size`, and otherwise the highest rounded
    inertia; the lowest node index wins a tie. A split is the best of `restart_count` calls of
    `run_two_means(members, key)`. It is discarded if either child would have zero weight.
    """

    def build_node(members: list[int], center: Point, key: int) -> Node:
        cluster = select_items(rows, members), select_items(weights, members)
        inertia = compute_inertia(*cluster, [center], [0] * len(members))
        return Node(members, center, round_to_float(inertia), key)

    def get_priority(index: int) -> float:
        return len(nodes[index].members) if split_by_size else nodes[index].inertia

    nodes = [build_node(list(range(len(rows))), compute_mean(rows, weights, precision), key)]
    parents: list[int] = []
    pending_leaves = [0]
    while pending_leaves and len(parents) + 1 < n_clusters:
        parent_index = max(pending_leaves, key=get_priority)
        pending_leaves.remove(parent_index)
        parent = nodes[parent_index]
        if sum(weights[i] > 0 for i in parent.members) < 2:
            continue
        restart_keys = (draw_bits(parent.key, 1, restart) for restart in range(restart_count))
        split = select_best_run(run_two_means(parent.members, key) for key in restart_keys)
        labeled_rows = list(zip(parent.members, split.labels, strict=True))
        children = [[i for i, label in labeled_rows if label == j] for j in (0, 1)]
        if all(any(weights[i] for i in members) for members in children):
            parents.append(parent_index)
            for j, members in enumerate(children):
                pending_leaves.append(len(nodes))
                nodes.append(build_node(members, split.centers[j], draw_bits(parent.key, 0, j)))
    return nodes, parents


def draw_two_indices(weights: Sequence[Exact], key: int) -> list[int]:
    """Draw two row indices in proportion to `weights`, without replacement."""
    first = draw_index_by_weight(weights, draw_uniform(key, 0, 0))
    remaining_weights = [0 if i == first else weight for i, weight in enumerate(weights)]
    return [first, draw_index_by_weight(remaining_weights, draw_uniform(key, 0, 1))]


def predict_by_tree(row: Point, centers: Sequence[Point], parents: Sequence[int]) -> int:
    """Return the node index of the leaf that `row` reaches by always taking the nearer child.

    `centers` has one entry per node. The left child wins a tie.
    """
    node = 0
    while node in parents:
        left_child = 2 * parents.index(node) + 1
        node = left_child + find_nearest_center(row, centers[left_child : left_child + 2])
    return node
