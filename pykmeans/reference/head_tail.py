"""Jiang, "Head/tail breaks" (2013), doi:10.1080/00330124.2012.700499."""

from collections.abc import Sequence
from fractions import Fraction

from pykmeans.reference.arithmetic import Exact, Precision
from pykmeans.reference.lloyd import compute_mean, find_positive_weight_rows, select_items


def compute_head_tail_edges(
    values: Sequence[Exact],
    weights: Sequence[Exact],
    max_head_fraction: float,
    precision: Precision,
) -> list[Exact]:
    """Return the minimum of `values`, each mean that divides a tail from a head, and the maximum.

    The head is the values above the rounded mean. It is divided in turn, unless its fraction of the
    weight, rounded to float64, exceeds `max_head_fraction`.
    """
    members = find_positive_weight_rows(weights)
    edges, maximum = [min(select_items(values, members))], max(select_items(values, members))
    while True:
        member_weights = select_items(weights, members)
        [mean] = compute_mean([[values[i]] for i in members], member_weights, precision)
        if mean == maximum:
            return [*edges, maximum]
        edges.append(mean)
        members = [i for i in members if values[i] > mean]
        head_fraction = Fraction(sum(select_items(weights, members)), sum(member_weights))
        if float(head_fraction) > max_head_fraction:
            return [*edges, maximum]
