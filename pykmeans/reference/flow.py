"""The assignment of least cost within limits on each cluster's load, as a minimum-cost flow.

Bradley, Bennett and Demiriz, "Constrained k-means clustering" (2000), pose the problem. The method
is that of successive shortest paths.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from pykmeans.reference.arithmetic import Exact

# For each row: from a cluster to the part of the row's amount that is in it.
type Shares = list[dict[int, int]]


class Limits(NamedTuple):
    """Each row has an integer amount, and a cluster's load is the sum of those of its rows."""

    amounts: Sequence[int]
    min_loads: Sequence[int]
    max_loads: Sequence[int]

    def compute_loads(self, labels: Sequence[int]) -> list[int]:
        """Return the load of each cluster under `labels`."""
        loads = [0] * len(self.min_loads)
        for label, amount in zip(labels, self.amounts, strict=True):
            loads[label] += amount
        return loads

    def admit_labels(self, labels: Sequence[int]) -> bool:
        """Return whether `labels` keep every limit."""
        triples = zip(self.min_loads, self.compute_loads(labels), self.max_loads, strict=True)
        return all(low <= load <= high for low, load, high in triples)


class Edge(NamedTuple):
    """A way to pass up to `capacity` from one node to another: by moving `row`, or else a limit."""

    cost: Exact
    capacity: int
    row: int | None = None


def find_shortest_paths(edges: dict[tuple[int, int], Edge], source: int) -> dict[int, list[int]]:
    """Return the cheapest path from `source` to each node that it reaches (Bellman and Ford).

    No cycle of `edges` may have a negative cost. The path with fewer edges wins a tie, or else
    paths could pass a tiny share back and forth.
    """
    distances: dict[int, tuple[Exact, int]] = {source: (0, 0)}
    paths, has_changed = {source: [source]}, True
    while has_changed:
        has_changed = False
        for (a, b), edge in edges.items():
            if a in paths:
                distance = distances[a][0] + edge.cost, len(paths[a])
                if b not in paths or distance < distances[b]:
                    distances[b], paths[b], has_changed = distance, [*paths[a], b], True
    return paths


def solve_relaxation(distances: Sequence[Sequence[Exact]], limits: Limits) -> Shares:
    """Return the shares of least cost that keep `limits`, if a row may be split between clusters.

    `distances[i][j]` is the cost of one unit of row i in cluster j. A row of amount 1 is not split.

    Each cluster passes an outflow within its limits to a sink. Rows start at their nearest centers,
    where no cycle of moves lowers the cost, and moves along shortest paths keep that true. So the
    shares are optimal once each cluster's load equals its outflow.
    """
    sink = k = len(limits.min_loads)
    labels = [min(range(k), key=row.__getitem__) for row in distances]
    shares = [
        {j: amount} if amount else {} for j, amount in zip(labels, limits.amounts, strict=True)
    ]
    loads = limits.compute_loads(labels)
    outflows = [min(max(loads[j], limits.min_loads[j]), limits.max_loads[j]) for j in range(k)]
    excesses = [loads[j] - outflows[j] for j in range(k)] + [sum(outflows) - sum(loads)]

    while max(excesses) > 0:
        edges: dict[tuple[int, int], Edge] = {}
        for j in range(k):
            edges[j, sink] = Edge(0, limits.max_loads[j] - outflows[j])
            edges[sink, j] = Edge(0, outflows[j] - limits.min_loads[j])
        for i, row in enumerate(distances):
            for a, share in shares[i].items():
                for b in range(k):
                    move = Edge(row[b] - row[a], share, i)
                    edges[a, b] = min(edges.get((a, b), move), move)
        edges = {pair: edge for pair, edge in edges.items() if edge.capacity > 0}

        source = excesses.index(max(excesses))
        paths = find_shortest_paths(edges, source)
        target = min(paths, key=excesses.__getitem__)
        if excesses[target] >= 0:
            raise ValueError("no labeling keeps the size limits")
        steps = list(pairwise(paths[target]))
        amount = min(excesses[source], -excesses[target], *(edges[s].capacity for s in steps))

        excesses[source] -= amount
        excesses[target] += amount
        for a, b in steps:
            if (moved_row := edges[a, b].row) is not None:
                row_shares = shares[moved_row]
                row_shares[b] = row_shares.get(b, 0) + amount
                row_shares[a] -= amount
                if not row_shares[a]:
                    del row_shares[a]
            elif b == sink:
                outflows[a] += amount
            else:
                outflows[b] -= amount
    return shares
