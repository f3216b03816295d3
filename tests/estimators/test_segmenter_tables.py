"""`Segmenter` on mixed, weighted and incomplete tables, and with other clusterers inside."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn.cluster
import sklearn.mixture
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler

import pykmeans
from pykmeans import KMeans, KModes, Segmenter

CUSTOMERS = pd.DataFrame(
    {
        "plan": ["Basic"] * 5 + ["Plus"] + ["Premium"] * 4,
        "revenue": [10.0, 12, 11, 13, 9, 11, 400, 410, 390, 420],
        "member": [False, False, True, False, False, False, True, True, True, True],
    }
)
CUSTOMER_LABELS = [0] * 6 + [1] * 4
GROUP_LABELS = np.repeat([0, 1, 2], [40, 30, 20])
GROUPS = np.array([[0, 0], [30, 0], [0, 3000]])[GROUP_LABELS]
GROUPS = GROUPS + np.random.default_rng(0).normal(size=(90, 2)) * [1, 100]


def create_segmenter(k=2, **options):
    return Segmenter(KMeans(k, n_init=5, random_state=0), **options)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize("plan_type", ["str", "category"])
def test_centers_of_a_mixed_frame_hold_modes_means_and_fractions(convert, plan_type):
    frame = convert(CUSTOMERS.astype({"plan": plan_type}))
    model = create_segmenter().fit(frame)
    assert model.labels_.tolist() == model.predict(frame).tolist() == CUSTOMER_LABELS
    assert model.cluster_centers_[:, 0].tolist() == ["Basic", "Premium"]
    assert_allclose(model.cluster_centers_[:, 1:].astype(float), [[11, 1 / 6], [405, 1]])
    assert pykmeans.verify(frame, model).ok


@pytest.mark.parametrize("scale", ["standard", "log"])
def test_each_column_has_a_total_variance_of_one(scale):
    variances = create_segmenter(scale=scale).fit(CUSTOMERS).scaled(CUSTOMERS).var(axis=0)
    assert_allclose([variances[:3].sum(), *variances[3:]], 1)


def test_without_scaling_a_mismatch_is_at_distance_one():
    frame = pd.DataFrame({"plan": ["a", "b", "a"], "member": [False, False, True]})
    rows = create_segmenter(scale="none").fit(frame).scaled(frame)
    assert_allclose(cdist(rows[:1], rows), [[0, 1, 1]])


def test_a_saved_model_reads_other_spellings_and_new_categories():
    pykmeans.save(create_segmenter().fit(CUSTOMERS), file := io.BytesIO())
    query = pd.DataFrame(
        {"Member": ["YES", "no"], "Revenue": ["$1,200", "8"], "Plan": [" premium", "Trial"]}
    )
    assert pykmeans.load(file).predict(query).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("plan", None, "NaN at row 3, column 'plan'"),
        ("member", "maybe", "'maybe' at row 3, column 'member' .* needs a boolean"),
        ("revenue", "ten", "'ten' at row 3, column 'revenue' .* needs a number"),
    ],
)
def test_an_invalid_cell_is_reported_by_position(column, cell, message):
    query = CUSTOMERS.astype(object)
    query.loc[3, column] = cell
    with pytest.raises(ValueError, match=message):
        create_segmenter().fit(CUSTOMERS).predict(query)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([f"user{index}@example.com" for index in range(30)], "30 distinct texts in 30 rows"),
        (pd.date_range("2024-01-01", periods=30), "Convert timestamps"),
        ([*map(str, range(29)), "many"], "'many' at row 29"),
    ],
)
def test_a_column_that_is_neither_numbers_nor_categories_is_refused(cells, message):
    with pytest.raises(ValueError, match=message):
        create_segmenter().fit(pd.DataFrame({"x": np.arange(30.0), "other": cells}))


def test_only_the_most_frequent_categories_get_an_indicator_and_are_stored():
    cities = [f"city {index}" for index in range(150) for _ in range(3 + (index < 100))]
    model = create_segmenter().fit(frame := pd.DataFrame({"city": cities}))
    pykmeans.save(model, file := io.BytesIO())
    assert model.scaled(frame).shape[1] == 100
    assert (b"city 99" in file.getvalue(), b"city 100" in file.getvalue()) == (True, False)


def test_kmodes_gets_scaled_numbers_and_its_model_holds_only_the_modes():
    model = Segmenter(KModes(2, random_state=0)).fit(CUSTOMERS)
    pykmeans.save(model, file := io.BytesIO())
    assert pykmeans.load(file).predict(CUSTOMERS).tolist() == CUSTOMER_LABELS
    assert model.cluster_centers_[:, [0, 2]].tolist() == [["Basic", False], ["Premium", True]]
    assert_allclose(model.scaled(CUSTOMERS)[:, 1].std(), 1)
    assert b"Plus" not in file.getvalue()
    assert pykmeans.verify(CUSTOMERS, model).ok


def test_around_a_kmodes_model_gives_its_labels():
    model = KModes(2, random_state=0).fit(CUSTOMERS)
    assert_array_equal(Segmenter.around(model).predict(CUSTOMERS), model.predict(CUSTOMERS))


@pytest.mark.parametrize("scale", ["standard", "log"])
def test_a_weight_counts_as_that_many_rows(scale):
    weights = np.array([1, 2, 1, 0, 1, 1, 5, 5, 3, 1])
    weighted = create_segmenter(scale=scale).fit(CUSTOMERS, sample_weight=weights)
    repeated_frame = CUSTOMERS.loc[CUSTOMERS.index.repeat(weights)]
    repeated = create_segmenter(scale=scale).fit(repeated_frame)
    assert weighted.labels_.tolist() == [1] * 6 + [0] * 4
    assert_allclose(weighted.transform(CUSTOMERS), repeated.transform(CUSTOMERS), atol=1e-12)
    assert_allclose(weighted.score(CUSTOMERS, None, weights), repeated.score(repeated_frame))


def test_incomplete_rows_are_scaled_and_clustered_by_their_observed_cells():
    frame = CUSTOMERS.assign(revenue=CUSTOMERS.revenue.mask(CUSTOMERS.index == 9))
    frame.loc[0, "plan"] = None
    model = Segmenter(KMeans(2, missing="keep", n_init=5, random_state=0)).fit(frame)
    assert model.labels_.tolist() == model.predict(frame).tolist() == CUSTOMER_LABELS
    assert_allclose(model.cluster_centers_[:, 1].astype(float), [11, 400])
    assert_allclose(model.scaling_.deviations, [frame.revenue.std(ddof=0)])


def test_transform_and_score_are_those_of_the_standardized_rows():
    model, scaler = create_segmenter(3).fit(GROUPS), StandardScaler().fit(GROUPS)
    distances = cdist(scaler.transform(GROUPS), scaler.transform(model.cluster_centers_))
    assert_allclose(model.transform(GROUPS), distances)
    assert_allclose(model.score(GROUPS), -np.square(distances.min(axis=1)).sum())


@pytest.mark.parametrize(
    "clusterer",
    [
        sklearn.cluster.KMeans(3, random_state=0),
        sklearn.cluster.AgglomerativeClustering(3),
        sklearn.cluster.Birch(n_clusters=3),
        sklearn.cluster.DBSCAN(0.7),
        sklearn.cluster.MeanShift(bandwidth=1),
        sklearn.mixture.GaussianMixture(3, random_state=0),
        pykmeans.GaussianMixture(3, random_state=0),
        pykmeans.KMedoids(3, random_state=0),
    ],
    ids=lambda clusterer: type(clusterer).__name__,
)
def test_any_clusterer_finds_the_groups_in_order_of_size(clusterer):
    model = Segmenter(clusterer).fit(GROUPS)
    for labels in (model.labels_, model.predict(GROUPS), model.transform(GROUPS).argmin(axis=1)):
        assert_array_equal(labels, GROUP_LABELS)
    assert np.isfinite(model.score(GROUPS))
    assert model.summarize(GROUPS).sizes.tolist() == [40, 30, 20]


def test_noise_has_no_cluster():
    model = Segmenter(sklearn.cluster.DBSCAN(0.7)).fit(np.vstack([GROUPS, [60, 6000]]))
    assert (model.labels_[-1], model.sizes_.tolist()) == (-1, [40, 30, 20])


def test_grid_search_tunes_the_default_model_on_a_mixed_frame():
    search = GridSearchCV(Segmenter(), {"model__n_clusters": [1, 2]}, cv=2, error_score="raise")
    assert search.fit(pd.concat([CUSTOMERS] * 2)).best_params_ == {"model__n_clusters": 2}


def test_initial_centers_are_in_the_original_units():
    init = [["Premium", 400, True], ["Basic", 10, False]]
    model = Segmenter(KMeans(2, init=init, max_iter=1)).fit(CUSTOMERS)
    assert (model.labels_.tolist(), model.order_.tolist()) == (CUSTOMER_LABELS, [1, 0])


@pytest.mark.parametrize(
    "name", ["KMeans", "KModes", "GaussianMixture", "BisectingKMeans", "KMedoids", "FuzzyCMeans"]
)
def test_warm_start_keeps_the_numbers_when_the_sizes_change(name):
    frame = pd.DataFrame(GROUPS, columns=["x", "y"]).assign(kind=np.array([*"abc"])[GROUP_LABELS])
    model = Segmenter(getattr(pykmeans, name)(3, random_state=0), warm_start=True).fit(frame)
    next_rows = np.r_[89:69:-1, 50:60, 0:5]
    assert_array_equal(model.fit(frame.iloc[next_rows]).labels_, GROUP_LABELS[next_rows])
    assert model.sizes_.tolist() == [5, 10, 20]


def test_warm_start_on_the_same_rows_is_a_fixed_point():
    generator = np.random.default_rng(0)
    frame = pd.DataFrame({"x": generator.lognormal(size=200), "c": generator.choice([*"abc"], 200)})
    model = Segmenter(KMeans(7, tol=0, random_state=0), scale="log", warm_start=True).fit(frame)
    labels = model.labels_
    assert_array_equal(model.fit(frame).labels_, labels)
    assert model.model_.n_iter_ <= 2


@pytest.mark.parametrize("covariance_type", ["full", "tied", "diag", "spherical"])
def test_warm_start_of_a_mixture_keeps_its_covariances(covariance_type):
    # Concentric groups, which their means do not separate.
    deviations = np.repeat([[9.0, 900], [1, 100]], [60, 120], axis=0)
    rows = np.random.default_rng(0).normal(0, deviations)
    if covariance_type == "spherical":
        # A sphere stays one only if all columns are rescaled alike.
        rows = rows[:, :1]
    mixture = pykmeans.GaussianMixture(2, covariance_type=covariance_type, random_state=0)
    model = Segmenter(mixture, warm_start=True).fit(rows)
    expected = model.predict(rows[30:])
    # Without a step, the result is the start. The new rows have other standard deviations.
    model.set_params(model__max_iter=0).fit(rows[30:])
    assert_array_equal(model.labels_, expected)


@pytest.mark.parametrize(
    ("changes", "category"),
    [({"model__covariance_type": "diag"}, "a"), ({"scale": "log"}, "a"), ({}, "b")],
)
def test_mixture_keeps_the_numbers_if_its_covariances_do_not_carry_over(changes, category):
    frame = pd.DataFrame(GROUPS + 1000, columns=["x", "y"]).assign(kind="a")
    model = Segmenter(pykmeans.GaussianMixture(3, random_state=0), warm_start=True).fit(frame)
    model.set_params(**changes).fit(frame[25:].assign(kind=category))
    assert_array_equal(model.labels_, GROUP_LABELS[25:])
    assert model.model_.means_init is None


def test_warm_start_refuses_another_number_of_clusters():
    model = Segmenter(pykmeans.BisectingKMeans(3), warm_start=True).fit(GROUPS)
    with pytest.raises(ValueError, match="keeps 3 clusters, but model found 4"):
        model.set_params(model__n_clusters=4).fit(GROUPS)
