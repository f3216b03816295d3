"""The clusters to which the search in `rounding.py` may move each row."""

from collections.abc import Sequence
from math import sqrt
from typing import NamedTuple

# The number of rows that may enter each cluster as one of two simultaneous moves.
PAIRED_COUNT = 24
# A price increase below this is rounding error, for distances of at most 1.
PRICE_TOLERANCE = 1e-14


class Placement(NamedTuple):
    """The assignment of `row` to `cluster`, which costs weight × distance."""

    row: int
    cluster: int
    cost: float
    is_paired: bool  # Whether the search also tries it together with a second placement.


def compute_prices(distances: Sequence[Sequence[float]], labels: Sequence[int]) -> list[float]:
    """Return the least nonnegative prices at which each row's label minimizes distance + price.

    Unlike the relaxation's duals they are unique. They are zeros if no such prices exist.
    """
    k = len(distances[0])
    prices = [0.0] * k
    for _ in range(k):
        previous = prices.copy()
        for source in sorted(set(labels)):
            rows = [row for row, label in zip(distances, labels, strict=True) if label == source]
            for target in range(k):
                price = prices[source] + max(row[source] - row[target] for row in rows)
                if price > prices[target] + PRICE_TOLERANCE:
                    prices[target] = price
        if prices == previous:
            return prices
    return [0.0] * k


def build_neighborhood(
    distances: Sequence[Sequence[float]],
    weights: Sequence[float],
    prices: Sequence[float],
    labels: Sequence[int],
    target_count: int,
) -> tuple[list[list[Placement]], float]:
    """List for each row its label and the `target_count` other clusters of least distance + price.

    Also returns the mean absolute reduced distance from a row to its best other cluster.
    """
    k = len(prices)
    options, margin_sum = [], 0.0
    ranked: list[list[tuple[float, int, int]]] = [[] for _ in range(k)]
    for i, (row, weight, label) in enumerate(zip(distances, weights, labels, strict=True)):
        margins = [row[j] + prices[j] - (row[label] + prices[label]) for j in range(k)]
        # In cyclic order, so that ties do not send all rows to the same few clusters.
        others = [*range(label + 1, k), *range(label)]
        targets = sorted(others, key=margins.__getitem__)[:target_count]
        margin_sum += abs(margins[targets[0]]) if targets else 0.0
        options.append([Placement(i, j, weight * row[j], j == label) for j in [label, *targets]])
        for position, j in enumerate(targets, 1):
            # The root gives a mix of light rows, which fill gaps, and of rows near a boundary.
            ranked[j].append((margins[j] * sqrt(weight), i, position))
    for entries in ranked:
        for _, i, position in sorted(entries)[:PAIRED_COUNT]:
            options[i][position] = options[i][position]._replace(is_paired=True)
    return options, margin_sum / len(labels)
