"""Without a separation test, clusters merge as in Ward's method."""

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, ward

from pykmeans.algorithms.groups.merging import NEIGHBOR_COUNT, merge_neighbors


@pytest.mark.parametrize("cluster_count", [2, 4])
@pytest.mark.parametrize("seed", range(3))
def test_merged_clusters_match_scipys_ward_linkage(seed, cluster_count):
    # With so few rows, every pair of clusters is a pair of neighbors.
    rows = np.random.default_rng(seed).normal(size=(NEIGHBOR_COUNT + 1, 2))
    clusters = merge_neighbors(rows, list(np.arange(len(rows))[:, None]), min_count=cluster_count)
    labels = fcluster(ward(rows), cluster_count, "maxclust")
    expected = [np.flatnonzero(labels == label).tolist() for label in np.unique(labels)]
    assert sorted(sorted(cluster.tolist()) for cluster in clusters) == sorted(expected)


@pytest.mark.parametrize(("tests_parts", "expected_sizes"), [(False, [4]), (True, [1, 1, 2])])
def test_one_merge_spreads_only_if_the_nearest_parts_are_not_tested(tests_parts, expected_sizes):
    def are_separate(left, right, other_centers):
        return len(left) == len(right) == 1 and abs(left - right).item() > 1

    values, clusters = np.array([[0.0], [1], [3], [6]]), list(np.arange(4)[:, None])
    merged = merge_neighbors(values, clusters, are_separate, tests_parts=tests_parts)
    assert sorted(map(len, merged)) == expected_sizes
