"""The initial centers of each seeding method, on inputs small enough to derive them."""

import numpy as np
import pytest

from pykmeans import KMeans, reference
from pykmeans.algorithms.draws import MULTI_RUN_SEEDINGS, SINGLE_RUN_SEEDINGS

ROWS = reference.convert_to_exact_rows([[0, 5], [1, 5], [4, 5], [10, 5], [99, 0]])
# The last row has zero weight, so every seeding must ignore it.
WEIGHTS = [1, 1, 1, 1, 0]


def test_maximin_selects_the_row_farthest_from_the_previous_seeds():
    # With key 0 the first draw is 0.88, which is row 3.
    seeds = reference.seed_maximin(ROWS, WEIGHTS, 4, 0)
    assert [seed[0] for seed in seeds] == [10, 0, 4, 1]


def test_random_partition_returns_the_cluster_means():
    # With key 0 the draws are 0.88, 0.43, 0.03 and 0.97.
    centers = reference.seed_random_partition(ROWS, WEIGHTS, 2, 0, reference.FLOAT64)
    assert centers == [[2.5, 5], [5, 5]]


def test_uniform_seeds_lie_in_the_bounding_box_of_the_positive_weight_rows():
    points = reference.seed_uniform(ROWS, WEIGHTS, 2, 0, reference.FLOAT64)
    assert [[round(float(x), 2) for x in point] for point in points] == [[8.83, 5], [0.26, 5]]


def test_bradley_fayyad_returns_the_distinct_rows_when_there_is_one_per_cluster():
    rows = reference.convert_to_exact_rows([[0], [0], [7], [7], [20], [20]])
    centers = reference.seed_bradley_fayyad(rows, [1] * 6, 3, 0, reference.FLOAT64)
    assert sorted(centers) == [[0], [7], [20]]


def test_init_first_selects_the_first_positive_weight_rows():
    model = KMeans(2, init="first", max_iter=1).fit(
        [[50], [9], [0], [1]], sample_weight=[0, 1, 1, 1]
    )
    assert model.cluster_centers_.tolist() == [[9], [0.5]]


@pytest.mark.parametrize("init", [*SINGLE_RUN_SEEDINGS, *MULTI_RUN_SEEDINGS])
def test_every_seeding_separates_two_distant_clusters(init):
    X = np.random.default_rng(0).normal(size=(200, 3)) + 50 * (np.arange(200) % 2)[:, None]
    labels = KMeans(2, init=init, random_state=0).fit_predict(X)
    assert (labels != labels[0]).tolist() == [False, True] * 100
