"""Divides the effort for a codebook among the stages of its training."""

import math
from typing import NamedTuple

# With fewer clusters, one level is as fast as two.
MIN_TWO_LEVEL_CLUSTERS = 64
# In so few columns, trees make a full step as fast as one among neighbors.
MAX_TREE_COLUMNS = 4
MAX_STEPS = 300
# Steps cannot move a center to a distant group, so this many also pay for a run in one level.
MIN_STEPS_FOR_SECOND_RUN = 40
# At an effort of 1, the work is that of the two levels on this many rows for each cluster.
ROWS_PER_CLUSTER = 256
MIN_ROWS_PER_CLUSTER, MIN_SAMPLE_ROWS = 2, 1024
# The sample shrinks to this many values, or down to `MIN_REFINED_ROWS_PER_CLUSTER`.
MAX_SAMPLE_VALUES = 1 << 29
# Steps among neighbors need this many rows to fill their tiles. They hold about 50 bytes for each
# value of the centers, and quantize the rows, which limits the columns.
MIN_REFINED_ROWS_PER_CLUSTER, MAX_REFINED_VALUES, MAX_REFINED_COLUMNS = 12, 1 << 23, 1 << 17


class Plan(NamedTuple):
    """The amount of work in each stage."""

    sample_size: int
    group_count: int
    """The number of clusters at the first level, or 1 if there is only one level."""
    trial_count: int
    """For each seed of k-means++ within a group."""
    cluster_steps: int
    """The steps within each group."""
    neighbor_steps: int
    full_steps: int
    """The final steps, in which each row chooses among all centers."""


def create_plan(row_count: int, column_count: int, k: int, effort: float) -> Plan:
    """The plan for k clusters of a table of this shape. Its time is about in step with `effort`.

    Up to an effort of 1/2 the sample grows. Beyond that, the sample and the steps grow alike.
    """
    work = min(effort, 1e12) * max(ROWS_PER_CLUSTER * k, 8 * MIN_SAMPLE_ROWS)
    growth = math.sqrt(max(1, 2 * min(effort, 1e12)))
    max_size = max(MAX_SAMPLE_VALUES * growth / column_count, MIN_REFINED_ROWS_PER_CLUSTER * k)
    size = math.ceil(max(min(work / growth, max_size), MIN_ROWS_PER_CLUSTER * k, MIN_SAMPLE_ROWS))
    # Copying most of the rows takes as long as training on the rest.
    size = row_count if 3 * size > 2 * row_count else size
    passes = max(1, work / size)

    def limit_steps(count: float) -> int:
        return max(0, min(math.ceil(count), MAX_STEPS))

    trial_count = 3 if passes < 1.25 else 4
    if k < MIN_TWO_LEVEL_CLUSTERS:
        return Plan(size, 1, trial_count, limit_steps(12 * passes), 0, 0)
    group_count, cluster_steps = math.isqrt(k), min(math.ceil(3 * passes), 6)
    if column_count <= MAX_TREE_COLUMNS:
        return Plan(size, group_count, trial_count, cluster_steps, 0, limit_steps(8 * passes))
    is_refined = (
        size >= MIN_REFINED_ROWS_PER_CLUSTER * k
        and k * column_count <= MAX_REFINED_VALUES
        and column_count <= MAX_REFINED_COLUMNS
    )
    neighbor_steps = min(limit_steps(7 * (passes - 1)), 6) if is_refined and passes > 4 / 3 else 0
    # The time of the two levels, in full steps.
    steps_per_pass = (8 * group_count + 100) / k
    full_steps = limit_steps(math.floor((passes - 4) * steps_per_pass))
    return Plan(size, group_count, trial_count, cluster_steps, neighbor_steps, full_steps)
