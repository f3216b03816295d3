"""`choose_k`, and the gap statistic that it uses."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from lattice_blobs import generate_lattice_blobs
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.datasets import load_iris, load_wine, make_blobs
from sklearn.preprocessing import scale

from pykmeans import KMeans, SphericalKMeans, choose_k

IRIS = load_iris().data


def test_table_has_the_scores_of_the_selected_model():
    frame = pd.DataFrame(IRIS, columns=list("abcd"))
    choice = choose_k(frame, [4, 3, 2, 3], random_state=0)
    assert choice.table["k"].tolist() == [2, 3, 4]
    # The optima are from Aloise, Hansen and Liberti (2012).
    assert_allclose(choice.table["inertia"], [152.348, 78.8514, 57.2285], rtol=1e-5)
    scores = {name: column[choice.k - 2] for name, column in choice.table.items()}
    centers, labels = choice.model.cluster_centers_, choice.model.labels_
    assert_array_equal(choice.model.predict(frame), labels)
    for name in ("silhouette", "calinski_harabasz", "davies_bouldin"):
        assert scores[name] == pytest.approx(getattr(metrics, f"{name}_score")(IRIS, labels))
    standard_deviation = np.sqrt(scores["inertia"] / 4 / (150 - choice.k))
    log_likelihood = scipy.stats.norm.logpdf(IRIS, centers[labels], standard_deviation).sum()
    log_likelihood += np.log(np.bincount(labels)[labels] / 150).sum()
    assert scores["aic"] == pytest.approx(-2 * log_likelihood + 2 * 5 * choice.k)
    assert scores["bic"] == pytest.approx(-2 * log_likelihood + np.log(150) * 5 * choice.k)
    lines = str(choice).splitlines()
    assert lines[0].split() == list(choice.table)
    assert lines[choice.k - 1].endswith("<")


@pytest.mark.parametrize("seed", range(3))
def test_lattice_cluster_count_is_selected_and_inertia_never_increases(seed):
    choice = choose_k(generate_lattice_blobs(5, 40, seed), range(20, 31), random_state=seed)
    assert (choice.k, choice.has_clusters) == (25, True)
    assert (np.diff(choice.table["inertia"]) <= 0).all()


def test_two_outliers_among_many_rows_get_their_own_cluster():
    X = make_blobs(100_000, centers=[[0, 0], [20, 0]], random_state=0)[0]
    X[:2] += 1e5
    choice = choose_k(X, range(2, 5), random_state=0)
    assert choice.table["inertia"][1] < 2.1 * len(X)


def test_inertia_on_skewed_data_is_within_2_percent_of_restarts():
    X = np.exp(np.random.default_rng(0).standard_t(5, (60_000, 4)) / 1.5)
    restart_inertias = [KMeans(k, n_init=5, random_state=0).fit(X).inertia_ for k in range(2, 8)]
    inertias = choose_k(X, range(2, 8), random_state=0).table["inertia"]
    assert (inertias < 1.02 * np.array(restart_inertias)).all()


def test_integer_weights_equal_repeated_rows():
    weights = np.arange(150) % 4
    X = np.where(weights[:, None], IRIS, 1e6)
    result = choose_k(X, range(1, 5), sample_weight=weights, random_state=0)
    expected = choose_k(X.repeat(weights, axis=0), range(1, 5), random_state=0)
    for name, scores in expected.table.items():
        assert_allclose(result.table[name], scores, atol=0.1 if name == "gap" else 0, err_msg=name)
    assert (result.k, result.has_clusters) == (expected.k, True)
    assert_array_equal(result.model.labels_, result.model.predict(X))


def test_weights_that_sum_to_one_give_the_unweighted_scores():
    result = choose_k(IRIS, [2, 3], sample_weight=np.full(150, 1 / 150), random_state=0).table
    expected = choose_k(IRIS, [2, 3], random_state=0).table
    assert_allclose(150 * result["inertia"], expected["inertia"])
    for name in ("silhouette", "calinski_harabasz", "davies_bouldin", "bic"):
        assert_allclose(result[name], expected[name])


@pytest.mark.parametrize("scale", [1e-99, 1, 1e99])
def test_one_dominant_weight_gives_one_cluster(scale):
    weights = np.r_[1e50, np.full(149, 1e-300)]
    assert choose_k(IRIS * scale, [1, 2, 3], sample_weight=weights, random_state=0).k == 1


@pytest.mark.parametrize("shape", [(40, 2), (1500, 1), (1500, 2), (400, 5), (300, 40)])
@pytest.mark.parametrize("distribution", ["random", "standard_normal"])
def test_noise_is_reported_to_have_no_clusters(distribution, shape):
    choice = choose_k(getattr(np.random.default_rng(0), distribution)(shape), random_state=0)
    assert (choice.has_clusters, choice.k) == (False, 1)
    assert "no clusters" in str(choice)


@pytest.mark.parametrize("distinct_count", [1, 2, 3])
def test_k_equals_a_small_distinct_row_count(distinct_count):
    X = np.repeat([[0.1, 0], [5, 1], [2, 7]][:distinct_count], 20, axis=0)
    assert choose_k(X, random_state=0).k == distinct_count


@pytest.mark.parametrize("ks", [[], 5, [0, 1], [2.5], "23", range(1, 10**12), [151]])
def test_invalid_ks_are_rejected(ks):
    with pytest.raises(ValueError, match=r"'ks'|n_samples=150"):
        choose_k(IRIS, ks)


def test_recommendation_depends_on_neither_the_range_nor_the_seed():
    X = scale(load_wine().data)
    choices = [choose_k(X, range(1, 5 + 4 * seed), random_state=seed) for seed in range(3)]
    assert [(choice.k, choice.segment_k) for choice in choices] == [(3, 3)] * 3
    assert str(choices[0]).endswith("\nRecommended: k = 3.")


@pytest.mark.parametrize(
    ("ks", "k", "direction"), [([1, 2, 3], 3, "larger"), ([6, 7], 6, "smaller")]
)
def test_group_count_outside_the_range_is_reported(ks, k, direction):
    choice = choose_k(generate_lattice_blobs(2), ks, random_state=0)
    assert (choice.k, choice.model.n_clusters, choice.group_count) == (k, k, 4)
    assert f"4 separate groups, so try a {direction} k" in str(choice)


def test_rows_without_groups_are_offered_the_elbow():
    # The inertia of k equal intervals is 1/k², which is farthest below its chord at k = 3.
    X = np.random.default_rng(0).random((500, 1))
    choice = choose_k(X, random_state=0)
    assert (choice.k, choice.group_count, choice.segment_k) == (1, 1, 3)
    assert str(choice).endswith("use k = 3.")
    assert choose_k(X, range(2, 7), random_state=0).k == 3
    with_outlier = choose_k(np.r_[X, [[1e4]]], random_state=0)
    assert (with_outlier.k, with_outlier.segment_k) == (2, 4)


def test_model_keeps_a_small_group_that_the_lowest_inertia_would_lose():
    X = make_blobs([5000, 20], centers=[[0, 0], [10, 0]], random_state=0)[0]
    choice = choose_k(X, range(1, 4), random_state=0)
    assert sorted(np.bincount(choice.model.labels_)) == [20, 5000]
    assert choice.model.inertia_ > KMeans(2, init=[[-1, 0], [1, 0]]).fit(X).inertia_
    assert (np.diff(choice.table["inertia"]) <= 0).all()


def test_harmless_underflow_is_no_error_under_strict_numpy_settings():
    X = make_blobs(60, centers=[[0, 0], [500, 0]], random_state=0)[0]
    with np.errstate(all="raise"):
        assert choose_k(X, [1, 2, 3], random_state=0).k == 2


@pytest.mark.parametrize("column_count", [3, 40, 150])
def test_the_cosine_metric_finds_groups_of_directions_and_scores_them(column_count):
    rng = np.random.default_rng(0)
    groups = np.arange(600) % 3
    directions = np.eye(column_count)[groups] + rng.normal(0, 0.04, (600, column_count))
    X = np.vstack([directions * 10.0 ** rng.uniform(-200, 200, (600, 1)), np.zeros(column_count)])
    choice = choose_k(X, range(1, 6), metric="cosine", random_state=0)
    assert (choice.k, type(choice.model)) == (3, SphericalKMeans)
    assert metrics.adjusted_rand_score(groups, choice.model.labels_[:-1]) == 1
    unit_rows = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    expected = {
        "inertia": SphericalKMeans(3, random_state=0).fit(unit_rows).inertia_,
        "silhouette": metrics.silhouette_score(unit_rows, groups, metric="cosine"),
        "calinski_harabasz": metrics.calinski_harabasz_score(unit_rows, groups),
        "davies_bouldin": metrics.davies_bouldin_score(unit_rows, groups),
    }
    assert {name: choice.table[name][2] for name in expected} == pytest.approx(expected)
    assert (np.diff(choice.table["inertia"]) < 0).all()


def test_the_cosine_metric_takes_opposite_rows_but_not_only_zeros():
    assert choose_k([[1, 0], [-1, 0]], metric="cosine").table["inertia"].tolist() == [2, 0]
    with pytest.raises(ValueError, match="all zeros"):
        choose_k(np.zeros((5, 2)), metric="cosine")
