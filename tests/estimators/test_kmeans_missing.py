"""`KMeans(missing="keep")` through its public interface."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from assertions import serialize_fit_result
from scipy.sparse import csr_array
from sklearn.cluster import KMeans as ScikitLearnKMeans
from sklearn.cluster import kmeans_plusplus
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import nan_euclidean_distances
from sklearn.utils import get_tags

from pykmeans import KMeans, KMeansFeatures, MiniBatchKMeans, k_means, load, save
from pykmeans.algorithms.draws import SEEDINGS

NAN = np.nan
ROWS = np.array([[0, 0], [0, NAN], [NAN, 2], [9, 9], [NAN, 11], [10, NAN]])
INIT, CENTERS, LABELS = [[0, 0], [9, 9]], [[0, 1], [9.5, 10]], [0, 0, 0, 1, 1, 1]
EACH_BACKEND = pytest.mark.parametrize("backend", ["rust", "reference"])


def create_model(k=2, **options):
    return KMeans(k, **{"missing": "keep", "random_state": 0} | options)


def generate_groups(n, d, k, missing_fraction, seed=0):
    """Return (X, the true labels, the true centers). Rows without an observed cell are dropped."""
    rng = np.random.default_rng(seed)
    centers, labels = rng.uniform(-10, 10, (k, d)), rng.integers(k, size=n)
    X = centers[labels] + rng.normal(size=(n, d))
    X[rng.random(X.shape) < missing_fraction] = NAN
    is_observed = ~np.isnan(X).all(axis=1)
    return X[is_observed], labels[is_observed], centers


@EACH_BACKEND
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_fit_and_inference_equal_a_hand_calculation(backend, dtype):
    model = create_model(init=INIT, backend=backend)
    assert model.fit_predict(ROWS.astype(dtype)).tolist() == LABELS
    assert (model.cluster_centers_.tolist(), model.cluster_centers_.dtype) == (CENTERS, dtype)
    assert (model.inertia_, model.n_iter_, model.converged_) == (4.5, 2, True)
    assert model.predict([[NAN, 6], [NAN, 5.5]]).tolist() == [1, 0]
    assert model.transform([[NAN, 4], [0, NAN]]).tolist() == [[3, 6], [0, 9.5]]
    assert model.score([[NAN, 4], [9, NAN]], sample_weight=[2, 4]) == -19


def test_the_result_is_that_of_the_published_algorithm():
    """Chi, Chi and Baraniuk alternate between imputing from the centers and k-means."""
    X, labels, centers = generate_groups(300, 8, 4, 0.3)
    model = create_model(4, init=centers, tol=0).fit(X)
    for _ in range(40):
        imputed_rows = np.where(np.isnan(X), centers[labels], X)
        step = ScikitLearnKMeans(4, init=centers).fit(imputed_rows)
        centers, labels = step.cluster_centers_, step.labels_
    np.testing.assert_allclose(model.cluster_centers_, centers, atol=1e-9)
    assert model.labels_.tolist() == labels.tolist()
    assert model.inertia_ == pytest.approx(step.inertia_)


def test_transform_is_scikit_learns_distance_without_its_rescaling():
    X, _, centers = generate_groups(300, 8, 4, 0.3)
    scales = np.sqrt((~np.isnan(X)).mean(axis=1, keepdims=True))
    distances = KMeans.from_centers(centers, missing="keep").transform(X)
    np.testing.assert_allclose(distances, nan_euclidean_distances(X, centers) * scales)


def test_an_integer_weight_equals_repeating_the_row():
    X, _, centers = generate_groups(200, 4, 3, 0.3)
    counts = np.arange(len(X)) % 4
    weighted = create_model(3, init=centers).fit(X, sample_weight=counts)
    repeated = create_model(3, init=centers).fit(X.repeat(counts, axis=0))
    assert weighted.cluster_centers_.tolist() == repeated.cluster_centers_.tolist()
    assert weighted.inertia_ == repeated.inertia_


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_complete_rows_give_the_bits_of_the_default(init):
    X = generate_groups(300, 4, 5, 0)[0]
    expected = KMeans(7, init=init, random_state=0).fit(X)
    assert serialize_fit_result(create_model(7, init=init).fit(X)) == serialize_fit_result(expected)


@pytest.mark.parametrize("missing_fraction", [0.1, 0.3, 0.5])
@pytest.mark.parametrize("row_count", [1_000, 6_000])
def test_the_default_start_recovers_clear_groups(row_count, missing_fraction):
    for seed in range(5):
        X, labels, _ = generate_groups(row_count, 12, 10, missing_fraction, seed)
        assert adjusted_rand_score(labels, create_model(10).fit_predict(X)) > 0.96


def test_a_group_that_lacks_most_columns_is_found():
    X, labels, _ = generate_groups(600, 10, 4, 0)
    X[:, 0] += 40 * labels
    X[labels == 2, 2:] = NAN
    model = create_model(4).fit(X)
    assert adjusted_rand_score(labels, model.labels_) == 1
    center = model.cluster_centers_[model.labels_[labels == 2][0]]
    np.testing.assert_allclose(center[2:], np.nanmean(X[:, 2:], axis=0))


def test_a_column_with_one_observed_cell_need_not_be_in_the_seeding_sample():
    X, labels, _ = generate_groups(30_000, 5, 3, 0)
    X[1:, 4] = NAN
    model = create_model(3).fit(X)
    assert model.cluster_centers_[:, 4].tolist() == [X[0, 4]] * 3
    assert adjusted_rand_score(labels, model.labels_) > 0.99


@pytest.mark.parametrize(
    "init", [*SEEDINGS, lambda X, k, random_state: kmeans_plusplus(X, k, random_state=0)[0]]
)
def test_every_init_gives_the_same_bits_on_both_backends(init):
    X = generate_groups(20, 3, 2, 0.3)[0]
    models = [create_model(init=init, n_init=2, backend=name) for name in ("rust", "reference")]
    actual, expected = (model.fit(X, sample_weight=np.arange(len(X)) % 3) for model in models)
    assert serialize_fit_result(actual) == serialize_fit_result(expected)


@pytest.mark.parametrize(
    "X",
    [
        np.asfortranarray(ROWS),
        np.where(np.isnan(ROWS), None, ROWS).tolist(),
        np.ma.masked_equal(np.nan_to_num(ROWS, nan=-1).astype(int), -1),
        list(np.ma.masked_invalid(np.nan_to_num(ROWS, nan=np.inf))),
        pd.DataFrame(ROWS).astype("Int64"),
        pd.DataFrame(ROWS).astype(pd.SparseDtype(float, 0)),
        pl.DataFrame(ROWS).fill_nan(None).cast(pl.Int32),
    ],
    ids=["fortran", "none", "masked", "masked-rows", "pandas-na", "pandas-sparse", "polars-null"],
)
def test_every_mark_of_a_missing_cell_is_read_as_nan(X):
    model = create_model(init=INIT).fit(X)
    assert (model.cluster_centers_.tolist(), model.predict(X).tolist()) == (CENTERS, LABELS)


def test_the_function_and_stored_models_keep_the_option(tmp_path):
    assert k_means(ROWS, 2, init=INIT, missing="keep")[2] == 4.5
    save(model := create_model(init=INIT).fit(ROWS), tmp_path / "model")
    for restored in load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert restored.predict(ROWS).tolist() == LABELS


def test_verbose_prints_only_the_steps_on_all_rows(capsys):
    create_model(verbose=1).fit(ROWS)
    output = capsys.readouterr().out
    assert output.count("Initialization complete.") == 1
    assert "Iteration 1, inertia 4.5." in output


def test_rows_that_agree_in_their_observed_cells_count_as_duplicates():
    with pytest.warns(ConvergenceWarning, match="only 1 distinct rows"):
        create_model().fit([[1, 2], [1, NAN], [NAN, 2]])


def test_the_tags_follow_the_option():
    tags = [get_tags(KMeans(missing=value)).input_tags for value in ("error", "keep")]
    assert [(tag.allow_nan, tag.sparse) for tag in tags] == [(False, True), (True, False)]


@pytest.mark.parametrize("X", [ROWS, pd.DataFrame(ROWS), np.ma.masked_invalid(ROWS)])
def test_the_default_rejects_missing_cells_and_names_the_option_where_it_exists(X):
    for method in KMeans(2).fit, KMeans.from_centers(INIT).predict:
        with pytest.raises(ValueError, match=r"row 1, column 1.*missing='keep'"):
            method(X)
    for model in KMeansFeatures(2), MiniBatchKMeans(2):
        with pytest.raises(ValueError, match=r"row 1, column 1(?!.*keep)"):
            model.fit(X)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[1, 2], [NAN, NAN]], "no observed cell in row 1"),
        ([[1, NAN], [2, -np.inf]], "infinity at row 1, column 1"),
        ([[1, 0], [np.inf, 2]], "infinity at row 1, column 0"),
        (csr_array(ROWS), "missing='keep' does not take sparse X"),
        (da.from_array(ROWS), "missing='keep' does not run on Dask input"),
    ],
)
def test_invalid_rows_are_rejected_by_fit_and_predict(X, message):
    for method in create_model().fit, create_model().fit(ROWS).predict:
        with pytest.raises(ValueError, match=message):
            method(X)


def test_a_fit_needs_an_observed_cell_in_each_column():
    with pytest.raises(ValueError, match="no observed cell in column 'age'"):
        create_model().fit(pd.DataFrame({"income": [1, 2], "age": [NAN, NAN]}))
    with pytest.raises(ValueError, match=r"column 1 .* positive sample_weight"):
        create_model().fit([[1, 2], [3, NAN]], sample_weight=[0, 1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"missing": "drop"}, "'missing' parameter must be one of 'error', 'keep'"),
        ({"algorithm": "macqueen"}, "missing='keep' requires algorithm='lloyd', not 'macqueen'"),
        ({"init": ROWS[:2]}, "init, as float64, contains NaN at row 1"),
    ],
)
def test_invalid_parameters_are_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        create_model(**options).fit(ROWS)
