"""Random partition, uniform, maximin and Bradley-Fayyad seeding.

Each returns `n_clusters` initial centers, draws its random numbers from `key`, and ignores rows of
zero weight.
"""

from collections.abc import Sequence
from fractions import Fraction

from pykmeans.reference.arithmetic import (
    Exact,
    Point,
    Precision,
    compute_squared_distance,
    round_to_precision,
)
from pykmeans.reference.draws import draw_uniform, scale_to_index
from pykmeans.reference.lloyd import (
    compute_mean,
    find_positive_weight_rows,
    group_rows_by_label,
    run_lloyd,
    select_best_run,
    select_items,
)
from pykmeans.reference.seeding import draw_index_by_weight

BRADLEY_FAYYAD_SAMPLE_COUNT = 10


def draw_random_labels(row_count: int, n_clusters: int, key: int) -> list[int]:
    """Return `row_count` independent labels, each uniform below `n_clusters`."""
    return [scale_to_index(n_clusters, draw_uniform(key, 0, i)) for i in range(row_count)]


def seed_random_partition(
    rows: Sequence[Point], weights: Sequence[Exact], n_clusters: int, key: int, precision: Precision
) -> list[Point]:
    """Return the means of a random partition. An empty cluster starts at the first row."""
    labels = draw_random_labels(len(rows), n_clusters, key)
    centers = []
    for cluster in group_rows_by_label(labels, weights, n_clusters):
        members = cluster or find_positive_weight_rows(weights)[:1]
        centers.append(
            compute_mean(select_items(rows, members), select_items(weights, members), precision)
        )
    return centers


def seed_uniform(
    rows: Sequence[Point], weights: Sequence[Exact], n_clusters: int, key: int, precision: Precision
) -> list[Point]:
    """Return points drawn uniformly from the bounding box of `rows`, rounded to `precision`."""
    columns = list(zip(*select_items(rows, find_positive_weight_rows(weights)), strict=True))

    def draw_coordinate(j: int, column: int) -> Exact:
        low, high = min(columns[column]), max(columns[column])
        uniform = Fraction(draw_uniform(key, 0, j * len(columns) + column))
        return round_to_precision(low + uniform * (high - low), precision)

    return [
        [draw_coordinate(j, column) for column in range(len(columns))] for j in range(n_clusters)
    ]


def seed_maximin(
    rows: Sequence[Point],
    weights: Sequence[Exact],
    n_clusters: int,
    key: int,
    fixed: Sequence[Point] = (),
) -> list[Point]:
    """Draw one seed by weight, then repeatedly add the row farthest from its nearest seed.

    The lowest row index wins a tie. If there are `fixed` centers, they replace the drawn seed.

    Gonzalez, "Clustering to minimize the maximum intercluster distance" (1985).
    """
    candidates = select_items(rows, find_positive_weight_rows(weights))
    seeds = [*fixed] or [rows[draw_index_by_weight(weights, draw_uniform(key, 0, 0))]]

    def compute_distance_to_seeds(row: Point) -> Exact:
        return min(compute_squared_distance(row, seed) for seed in seeds)

    while len(seeds) < n_clusters:
        seeds.append(max(candidates, key=compute_distance_to_seeds))
    return seeds


def seed_bradley_fayyad(
    rows: Sequence[Point], weights: Sequence[Exact], n_clusters: int, key: int, precision: Precision
) -> list[Point]:
    """Cluster several random samples, pool their centers, and return the best centers of the pool.

    The pool is clustered once from the centers of each sample, and the lowest inertia wins.

    Bradley and Fayyad, "Refining initial points for k-means clustering" (ICML 1998).
    """
    population = find_positive_weight_rows(weights)
    sample_size = max(10 * n_clusters, len(population) // 100)
    solutions = []
    for sample_index in range(BRADLEY_FAYYAD_SAMPLE_COUNT):
        uniforms = (draw_uniform(key, sample_index, index) for index in range(sample_size))
        sample = [population[scale_to_index(len(population), uniform)] for uniform in uniforms]
        sample_rows, sample_weights = select_items(rows, sample), select_items(weights, sample)
        result = run_lloyd(sample_rows, sample_weights, sample_rows[:n_clusters], precision)
        solutions.append(result.centers)
    pool = [center for centers in solutions for center in centers]
    runs = (run_lloyd(pool, [1] * len(pool), centers, precision) for centers in solutions)
    return select_best_run(runs).centers
