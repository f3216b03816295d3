"""Rousseeuw, "Silhouettes" (1987), doi:10.1016/0377-0427(87)90125-7."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from pykmeans.reference.arithmetic import Vector


def compute_silhouette(distances: Sequence[Vector], labels: Sequence[int]) -> list[float]:
    """Return each row's silhouette width (b − a) / max(a, b), from the pairwise `distances`.

    a is the row's mean distance to the other rows of its cluster, and b is its lowest mean distance
    to another cluster. The only row of a cluster has a width of zero.
    """
    widths = []
    for i, row_distances in enumerate(distances):
        distances_by_label: dict[int, list[float]] = defaultdict(list)
        for other_index, label in enumerate(labels):
            if other_index != i:
                distances_by_label[label].append(row_distances[other_index])
        within_distances = distances_by_label.pop(labels[i], None)
        b = min(map(fmean, distances_by_label.values()))
        a = fmean(within_distances) if within_distances else b
        widths.append(0.0 if a == b else (b - a) / max(a, b))
    return widths
