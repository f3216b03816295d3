"""`fit_kmeans_batch` gives each problem the result of a fit of its own."""

import numpy as np
import pytest
from assertions import serialize_fields

from pykmeans import OptimalKMeans, fit_kmeans_batch, k_means

RNG = np.random.default_rng(0)
X = RNG.normal(size=(30, 40, 3))
WEIGHTS = RNG.integers(0, 3, (30, 40))


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["unweighted", "weighted"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"init": "random", "n_init": 2, "max_iter": 2},
        {"init": "first", "algorithm": "macqueen"},
        {"init": "maximin", "tol": 0.5, "n_threads": 3},
        {"init": X[0, :4], "algorithm": "macqueen"},
        {"init": lambda X, k, random_state: X[random_state.permutation(k)], "n_init": 2},
        {"algorithm": "hartigan-wong"},
    ],
    ids=range(7),
)
def test_each_problem_has_the_bits_of_k_means(options, weights):
    for rows in X, X.astype(np.float16):
        results = fit_kmeans_batch(rows, 4, sample_weight=weights, random_state=5, **options)
        for i, result in enumerate(zip(*results, strict=True)):
            problem_weights = None if weights is None else weights[i]
            expected = k_means(rows[i], 4, sample_weight=problem_weights, random_state=5, **options)
            assert serialize_fields(result) == serialize_fields(expected)


def test_each_problem_may_have_its_own_initial_centers():
    centers, *_ = fit_kmeans_batch(X, 4, init=X[:, :4])
    assert centers.tolist() == fit_kmeans_batch(X, 4, init="first")[0].tolist()


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8])
def test_the_optimal_algorithm_equals_the_optimal_estimator(dtype):
    columns = (20 * X[:, :, :1]).astype(dtype)
    results = fit_kmeans_batch(columns, 5, algorithm="optimal", sample_weight=WEIGHTS)
    for i, (centers, labels, inertia) in enumerate(zip(*results, strict=True)):
        model = OptimalKMeans(5).fit(columns[i], sample_weight=WEIGHTS[i])
        assert centers.tolist() == sorted(model.cluster_centers_.tolist())
        assert centers[labels].tolist() == model.cluster_centers_[model.labels_].tolist()
        assert inertia == model.inertia_


def test_a_problem_with_few_distinct_values_repeats_its_last_center():
    centers, labels, inertia = fit_kmeans_batch([[[7], [2], [7], [2]]], 3, algorithm="optimal")
    assert (centers.ravel().tolist(), labels.tolist(), inertia.tolist()) == (
        [2, 7, 7],
        [[1, 0, 1, 0]],
        [0],
    )


def replace_value(array, index, value):
    array = array.astype(float)
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (X[0], {}, r"\(problems, rows, columns\), not \(40, 3\)"),
        (X[:, :3], {}, "n_samples=3 should be >= n_clusters=4"),
        (replace_value(X, (7, 5, 2), np.nan), {}, "NaN in problem 7, at row 5, column 2"),
        (
            replace_value(X[..., :1], (7, 5), np.inf),
            {"algorithm": "optimal"},
            "infinity in problem 7",
        ),
        (X, {"algorithm": "optimal"}, "one column, but X has 3"),
        (X, {"sample_weight": WEIGHTS.T}, r"needs \(30, 40\) or \(40,\)"),
        (X, {"sample_weight": replace_value(WEIGHTS, (2, 9), -1)}, "in problem 2, at row 9"),
        (X, {"sample_weight": replace_value(WEIGHTS, 6, 0)}, "of problem 6"),
        (X, {"init": X[:9, :4]}, "centers for 9 problems, but X has 30"),
        (X, {"missing": "keep"}, "missing='keep'"),
    ],
    ids=range(10),
)
def test_invalid_input_is_refused_with_its_position(rows, options, message):
    with pytest.raises(ValueError, match=message):
        fit_kmeans_batch(rows, 4, **options)
