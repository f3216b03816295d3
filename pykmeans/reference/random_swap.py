"""Iterated local search: perturb a partition, refine it, and keep it if its cost is lower.

A jump relocates one cluster to a single row. The perturbations differ in which clusters jump:

- "swap": one random cluster of the best partition so far.
  Fränti, "Efficiency of random swap clustering" (2018).
- "vns" (variable neighborhood search): from 1 to `MAX_JUMPS` clusters of the best partition so
  far; the count advances cyclically after each failed trial.
  Hansen and Mladenović, "J-Means: a new local search heuristic" (2001).
- "incremental": the last cluster of the initial partition.
  Likas, Vlassis and Verbeek, "The global k-means clustering algorithm" (2003).
"""

from collections.abc import Callable, Iterator
from fractions import Fraction
from itertools import count, islice

from pykmeans.reference.arithmetic import FLOAT64, Precision, round_point
from pykmeans.reference.draws import draw_uniform, scale_to_index
from pykmeans.reference.lloyd import Clustering, build_clustering
from pykmeans.reference.transfer import Partition, iterate_hartigan_wong

TOURNAMENT_SIZE = 4
MAX_JUMPS = 2


def find_best_other_cluster(partition: Partition, i: int) -> int:
    """Return the cluster, other than its own, to which row `i` would add the least inertia."""
    other_clusters = (j for j in range(len(partition.means)) if j != partition.labels[i])
    return min(other_clusters, key=lambda j: partition.compute_marginal_cost(i, j))


def evacuate_cluster(partition: Partition, cluster: int) -> None:
    """Empty `cluster` by moving each row, in order, to where it adds the least inertia."""
    for i in partition.row_indices:
        if partition.labels[i] == cluster:
            partition.move_row(i, find_best_other_cluster(partition, i))


def relocate_cluster(partition: Partition, perturbation: str, uniforms: Iterator[float]) -> None:
    """Empty a cluster chosen by the method `perturbation`, and restart it from one row.

    That row has the highest marginal cost per unit weight among `TOURNAMENT_SIZE` random rows.
    """

    def draw_index(count: int) -> int:
        return scale_to_index(count, next(uniforms))

    def compute_unit_cost(i: int) -> Fraction:
        cost = partition.compute_marginal_cost(i, partition.labels[i])
        return Fraction(cost, partition.weights[i])

    n_clusters, population = len(partition.means), partition.row_indices
    candidates = [population[draw_index(len(population))] for _ in range(TOURNAMENT_SIZE)]
    row_index = max(candidates, key=compute_unit_cost)
    if perturbation == "incremental":
        cluster = n_clusters - 1
    elif perturbation == "vns" and draw_index(5) < 2:
        # With probability 2/5 the jump is local: a neighboring cluster moves to the row.
        cluster = find_best_other_cluster(partition, row_index)
    else:
        cluster = draw_index(n_clusters)
    evacuate_cluster(partition, cluster)
    partition.move_row(row_index, cluster)


def run_random_swap(
    initial_partition: Partition,
    key: int,
    perturbation: str,
    trial_count: int,
    max_passes: int,
    has_time_left: Callable[[], bool] = lambda: True,
    precision: Precision = FLOAT64,
) -> Clustering:
    """Return the best clustering after `trial_count` trials, or when `has_time_left()` is false.

    Each trial applies `perturbation`, with random numbers drawn from `key`, and then at most
    `max_passes` Hartigan-Wong passes. In the result, `n_iter` counts the trials, and `converged`
    is false if the time ran out.
    """

    def refine_partition(partition: Partition) -> None:
        for _ in islice(iterate_hartigan_wong(partition), max_passes):
            if not has_time_left():
                break

    n_clusters = len(initial_partition.means)
    best = initial_partition.copy()
    refine_partition(best)
    trial_index, jump_count = 0, 1
    while trial_index < trial_count and n_clusters > 1 and has_time_left():
        if perturbation == "incremental":
            trial = initial_partition.copy()
            evacuate_cluster(trial, n_clusters - 1)
        else:
            trial = best.copy()
        uniforms = (draw_uniform(key, trial_index, index) for index in count())
        for _ in range(jump_count):
            relocate_cluster(trial, perturbation, uniforms)
        refine_partition(trial)
        if trial.compute_sum_of_squares(trial.means) < best.compute_sum_of_squares(best.means):
            best, jump_count = trial, 1
        elif perturbation == "vns":
            jump_count = jump_count % MAX_JUMPS + 1
        trial_index += 1

    # The center of an empty cluster is the first row of positive weight.
    first_row = best.rows[best.row_indices[0]]
    centers = [
        round_point(mean if weight else first_row, precision)
        for mean, weight in zip(best.means, best.cluster_weights, strict=True)
    ]
    return build_clustering(best.rows, best.weights, centers, trial_index, has_time_left())
