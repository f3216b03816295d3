"""The audit of BalancedKMeans: the labels keep the limits, and no cycle of moves lowers the cost.

The nodes of the graph of moves are the k clusters and a sink. An edge between clusters moves one
row. An edge to the sink lets a cluster grow by one row, and an edge from it lets a cluster shrink.
Any other labeling within the limits differs by cycles in this graph.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from pykmeans.analysis.audit.base import EPSILON, Audit, Clustering, LabelFindings, Mask
from pykmeans.analysis.audit.means import MeansAudit
from pykmeans.analysis.audit.spherical import SphericalAudit
from pykmeans.analysis.audit.stopping import StoppingRule
from pykmeans.arrays.types import FloatArray, Indices

# From a pair of nodes to the cost of their edge, and the row that it moves, if any.
type Edges = dict[tuple[int, int], tuple[float, int | None]]


class BalancedAudit(MeansAudit):
    """Audits by the sum of squares within `size_min_` and `size_max_`."""

    def __init__(self, clustering: Clustering, model: Any) -> None:
        super().__init__(clustering, model)
        if self.rule.kind == "within variance":
            self.rule = StoppingRule("partition", reason="the run stopped within its tolerance")
        self.label_kind = "cheapest within the size limits: no cycle of moves lowers the cost"
        if clustering.weights is not None:
            self.label_kind = "label of a cluster within its size limits, not proved the cheapest"
        self.sizes = np.array([math.fsum(self.weights[rows]) for rows in clustering.group_rows()])

    def check_labels(self, indices: Indices, max_multiplications: float) -> LabelFindings:
        """Check the limits, and that no moves of the rows `indices` lower the cost within them."""
        is_kept = (self.model.size_min_ <= self.sizes) & (self.sizes <= self.model.size_max_)
        if self.clustering.weights is not None:
            findings = super().check_labels(
                indices[self.weights[indices] == 0], max_multiplications
            )
        else:
            edges, undecided_rows = self.find_tight_edges(indices, max_multiplications)
            rows = (edges[pair][1] for pair in find_negative_cycle(edges))
            findings = LabelFindings([row for row in rows if row is not None], undecided_rows)
        return findings._replace(broken_limits=np.flatnonzero(~is_kept).tolist())

    def exceeds_stated_gap(self) -> bool:
        """False: `lower_bound_` holds for these centers only."""
        return False

    def get_shift_rule(self) -> StoppingRule:
        """A rule under which any row may have had any label, as the limits override the nearest."""
        return StoppingRule("partition")

    def find_unused_centers(self) -> Mask:
        """Whether each cluster is empty, which a limit may have kept it."""
        return np.asarray(self.cluster_weights == 0)

    def bound_moves(self, indices: Indices) -> Iterator[tuple[Indices, FloatArray, FloatArray]]:
        """Yield blocks of the rows `indices`, with two bounds on the cost of each move."""
        for block in self.iterate_blocks(indices):
            lower, upper = (np.square(bound.clip(0)) for bound in self.bound_distances(block))
            current = np.arange(len(block))[:, None], self.labels[block, None]
            yield block, lower - upper[current], upper - lower[current]

    def bound_edges(self, indices: Indices) -> tuple[FloatArray, FloatArray]:
        """Lower and upper bounds on each edge for the rows `indices`. A missing one is infinite."""
        k = len(self.centers)
        bounds = np.full((2, k + 1, k + 1), math.inf)
        for block, *block_bounds in self.bound_moves(indices[self.labels[indices].argsort()]):
            clusters, starts = np.unique(self.labels[block], return_index=True)
            minima = np.minimum.reduceat(block_bounds, starts, axis=1)
            bounds[:, clusters, :k] = np.minimum(bounds[:, clusters, :k], minima)
        bounds[:, np.flatnonzero(self.sizes < self.model.size_max_), k] = 0
        bounds[:, k, np.flatnonzero(self.sizes > self.model.size_min_)] = 0
        bounds[:, np.arange(k), np.arange(k)] = math.inf
        return bounds[0], bounds[1]

    def find_tight_edges(
        self, indices: Indices, max_multiplications: float
    ) -> tuple[Edges, list[int]]:
        """The edges that may be in a cycle of negative cost, and the rows that were not decided.

        Adding the difference of any prices to each edge changes no cycle. If no edge is then below
        −v, a negative cycle has none above (k + 1) v. Costs are exact, or else upper bounds.
        """
        k, (lower, upper) = len(self.centers), self.bound_edges(indices)
        prices = estimate_prices(upper)
        lower += prices[:, None] - prices
        rounding = 4 * EPSILON * np.abs(prices).max()
        cutoff = (k + 2) * (rounding - lower.min(initial=0))
        pairs = np.argwhere(lower <= cutoff).tolist()
        edges: Edges = {(a, b): (0, None) for a, b in pairs if k in (a, b)}
        visited, undecided_rows = set[tuple[int, bytes]](), []
        for block, row_lower, row_upper in self.bound_moves(indices):
            is_tight = row_lower + (prices[self.labels[block], None] - prices[:k]) <= cutoff
            is_tight[np.arange(len(block)), self.labels[block]] = False
            for offset in np.flatnonzero(is_tight.any(axis=1)).tolist():
                row, label = int(block[offset]), int(self.labels[block[offset]])
                if (key := (label, self.rows[row].tobytes())) in visited:
                    continue
                if max_multiplications <= 0:
                    undecided_rows.append(row)
                    continue
                visited.add(key)
                clusters = np.flatnonzero(is_tight[offset]).tolist()
                costs = row_upper[offset, clusters].tolist()
                if self.is_exact:
                    max_multiplications -= (1 + self.rows.shape[1]) * (1 + len(clusters))
                    current, *distances = self.compute_exact_distances(row, [label, *clusters])
                    costs = [distance - current for distance in distances]
                for cluster, cost in zip(clusters, costs, strict=True):
                    edges[label, cluster] = min(
                        edges.get((label, cluster), (cost, row)), (cost, row)
                    )
        return edges, undecided_rows


class BalancedSphericalAudit(BalancedAudit, SphericalAudit):
    """Audits by the cosine distance within `size_min_` and `size_max_`."""

    def __init__(self, clustering: Clustering, model: Any) -> None:
        super().__init__(clustering, model)
        # `SphericalAudit` makes a weight for every row.
        self.clustering = self.clustering._replace(weights=clustering.weights)


def create_balanced_audit(clustering: Clustering, model: Any) -> Audit:
    """The audit for the `metric` of the BalancedKMeans `model`."""
    return (BalancedSphericalAudit if model.metric == "cosine" else BalancedAudit)(
        clustering, model
    )


def estimate_prices(costs: FloatArray) -> FloatArray:
    """The cost of the cheapest path to each node from any other, unless a cycle is negative."""
    prices, changed_nodes = np.zeros(len(costs)), np.arange(len(costs))
    for _ in range(len(costs)):
        candidates = (prices[changed_nodes, None] + costs[changed_nodes]).min(0, initial=0)
        changed_nodes = np.flatnonzero(candidates < prices)
        prices[changed_nodes] = candidates[changed_nodes]
    return prices


def find_negative_cycle(edges: Edges) -> list[tuple[int, int]]:
    """The pairs of nodes along a cycle of `edges` with a negative cost, or an empty list.

    This is the algorithm of Bellman and Ford, from all nodes at once.
    """
    distances: dict[int, float] = {node: 0 for pair in edges for node in pair}
    predecessors, last_node = {}, None
    for _ in distances:
        last_node = None
        for (a, b), (cost, _row) in edges.items():
            if distances[a] + cost < distances[b]:
                distances[b], predecessors[b], last_node = distances[a] + cost, a, b
        if last_node is None:
            break
    if last_node is None:
        return []
    path = [last_node]
    while (node := predecessors[path[-1]]) not in path:
        path.append(node)
    return [(predecessors[other], other) for other in path[path.index(node) :]]
