"""A backtracking search for any labels that keep the load limits, regardless of cost."""

from collections.abc import Sequence

# The most (row, cluster) pairs to examine beyond those of one pass over the rows.
WORK_LIMIT = 20_000_000

# The amount that a cluster still needs, and the amount that it can still take.
type Gap = tuple[int, int]


def pack_rows(
    amounts: Sequence[int], min_loads: Sequence[int], max_loads: Sequence[int]
) -> list[int] | None:
    """Return labels that give each cluster a total of `amounts` within its limits.

    Returns None if there are none or the work limit is reached. The heaviest row is assigned first.
    """
    order = sorted(range(len(amounts)), key=lambda row: -amounts[row])
    remaining, lightest = sum(amounts), min(amounts, default=1)
    limits = zip(min_loads, max_loads, strict=True)
    gaps = [(max(low, 0), min(high, remaining)) for low, high in limits]
    path: list[int] = []  # The cluster of each assigned row, in the sequence of `order`.
    tried_gap: Gap | None = None  # The gap of the cluster that the next row was last tried in.
    for _ in range(len(amounts) + WORK_LIMIT // len(gaps) + 1):
        choices = []
        if can_fill_gaps(gaps, remaining, lightest):
            if len(path) == len(order):
                return [cluster for _, cluster in sorted(zip(order, path, strict=True))]
            amount = amounts[order[len(path)]]
            # By decreasing gap. Clusters of equal gaps are interchangeable, so one is tried.
            choices = [
                cluster
                for cluster, gap in enumerate(gaps)
                if gap[1] >= amount and (tried_gap is None or gap < tried_gap)
            ]
        if choices:
            cluster, change = max(choices, key=gaps.__getitem__), -amount
            path.append(cluster)
        elif path:
            cluster = path.pop()
            change = amounts[order[len(path)]]
        else:
            break
        gaps[cluster] = (gaps[cluster][0] + change, gaps[cluster][1] + change)
        remaining += change
        tried_gap = None if choices else gaps[cluster]
    return None


def can_fill_gaps(gaps: Sequence[Gap], remaining: int, lightest: int) -> bool:
    """Return False if no rows of total `remaining`, each at least `lightest`, can fill `gaps`."""
    needed = [max(deficit, lightest) if deficit > 0 else 0 for deficit, _ in gaps]
    if any(amount > capacity for amount, (_, capacity) in zip(needed, gaps, strict=True)):
        return False
    return sum(needed) <= remaining <= sum(capacity for _, capacity in gaps if capacity >= lightest)
