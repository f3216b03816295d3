"""KModes on categorical and mixed tables whose results are known in closed form."""

import datetime
import io
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from pykmeans import KModes, load, save

PETS = {
    "species": ["cat", "cat", "dog", "dog", "dog", "cat"],
    "mass": [3, 5, 30, 34, 32, 4],
    "vaccinated": [False, True, True, True, False, False],
}


def convert_to_row_lists(columns):
    return pd.DataFrame(columns).values.tolist()


def find_categorical_mask(X, **options):
    return [categories is not None for categories in KModes(1, **options).fit(X).categories_]


@pytest.mark.parametrize("backend", ["rust", "reference"])
@pytest.mark.parametrize(
    "create_table", [pd.DataFrame, pl.DataFrame, pa.table, convert_to_row_lists]
)
def test_centers_of_a_mixed_table_are_modes_and_means(backend, create_table):
    model = KModes(2, gamma=10, init="first", backend=backend).fit(create_table(PETS))
    assert model.cluster_centers_.tolist() == [["cat", 4, False], ["dog", 32, True]]
    assert model.categories_ == [["cat", "dog"], None, [False, True]]
    assert model.inertia_ == 2 + 8 + 2 * 10
    query = create_table({"species": ["eel"], "mass": [6], "vaccinated": [True]})
    assert model.transform(query).tolist() == [[4 + 20, 26**2 + 10]]


def test_categorical_columns_are_selected_by_dtype_values_name_or_index():
    frame = pd.DataFrame({"zip": [10, 20, 10], "age": [31, 45, 60]})
    assert find_categorical_mask(frame) == [True, True]
    assert find_categorical_mask(frame * 1.0) == [True, True]
    assert find_categorical_mask(frame / 7, categorical="all") == [True, True]
    assert find_categorical_mask([[row % 20, row % 21] for row in range(90)]) == [True, False]
    assert find_categorical_mask(frame / 7) == [False, False]
    assert find_categorical_mask(frame.astype({"zip": "category"})) == [True, False]
    assert find_categorical_mask(frame, categorical=["zip"]) == [True, False]
    assert find_categorical_mask(frame, categorical=[-2]) == [True, False]


def test_unknown_category_differs_from_every_mode_and_is_rejected_in_init():
    model = KModes(2, init="first").fit([[1, 5], [2, 6], [1, 5]])
    assert model.transform([[0, 6], [9, 9]]).tolist() == [[2, 1], [2, 2]]
    with pytest.raises(ValueError, match="init has a category at row 1, column 0"):
        KModes(2, init=[[1, 5], [3, 6]]).fit([[1, 5], [2, 6]])


@pytest.mark.parametrize("missing_value", [None, np.nan, pd.NA])
def test_missing_value_error_names_its_row_and_column(missing_value):
    with pytest.raises(ValueError, match=r"NaN or infinity at row 1, column 0 \('species'\)"):
        KModes(1).fit(pd.DataFrame({"species": ["cat", missing_value], "mass": [1, 2]}))


@pytest.mark.parametrize("repeat_count", [1, 100])
def test_column_selection_does_not_depend_on_the_row_count(repeat_count):
    rows = [[18 + row, 100 * (row % 3)] for row in range(30)] * repeat_count
    assert find_categorical_mask(rows) == [False, True]


@pytest.mark.parametrize("dtype", [str, bytes, np.dtypes.StringDType()])
def test_amounts_in_an_array_of_text_are_numbers(dtype):
    X = np.array([["1.5", "a", "2"], ["2.5", "a", "2"], ["9", "b", "4"], ["1e1", "b", "4"]], dtype)
    model = KModes(2, init=X[::2]).fit(X)
    assert model.cluster_centers_[:, 0].tolist() == [2, 9.5]
    assert (model.inertia_, find_categorical_mask(X)) == (1, [False, True, True])


@pytest.mark.parametrize(
    ("cells", "expected_in_array", "expected_in_frame"),
    [
        ([f"{row}.5" for row in range(21)], False, False),
        ([f"{row}" for row in range(21)], False, True),
        (["1.1", "1.2"], False, True),
        ([f"{row}" for row in range(20)], True, True),
        ([f"{row:05}" for row in range(9999, 10030)], True, True),
        (["0.5", "1.5", "more"], True, True),
    ],
)
def test_text_is_categorical_unless_it_spells_amounts(cells, expected_in_array, expected_in_frame):
    assert find_categorical_mask(np.array(cells)[:, None]) == [expected_in_array]
    assert find_categorical_mask(pd.DataFrame({"x": cells})) == [expected_in_frame]


def test_marker_among_amounts_is_reported():
    frame = pd.DataFrame({"plan": "a", "age": [*range(18, 60), "?"]})
    with pytest.raises(ValueError, match=r"'\?' at row 42, column 1 \('age'\).*`categorical`"):
        KModes(1).fit(frame)
    with pytest.raises(ValueError, match=r"missing value.*row 1, column 0"):
        KModes(1).fit(np.array([[1.5, "a"], [np.nan, "a"]]))


@pytest.mark.parametrize("create_table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_decimals_are_numbers(create_table):
    X = create_table({"price": [Decimal("1.25"), Decimal("2.75")], "plan": ["a", "a"]})
    assert KModes(1).fit(X).cluster_centers_.tolist() == [[2, "a"]]


TIMES = pd.to_datetime(["2015-03-01", "2015-03-03", "2025-03-01", "2025-03-05"])
TIME_TABLES = [
    pd.DataFrame({"time": TIMES.as_unit("ns")}),
    pd.DataFrame({"time": TIMES.tz_localize("UTC").tz_convert("Asia/Tokyo")}),
    pd.DataFrame({"time": TIMES.date}),
    pl.DataFrame({"time": list(TIMES.date)}),
    pa.table({"time": TIMES.as_unit("s").tz_localize("UTC")}),
]


@pytest.mark.parametrize("X", TIME_TABLES)
def test_timestamps_are_numbers_of_days(X):
    model = KModes(2, init="first").fit(X)
    expected = [datetime.datetime(2015, 3, 2), datetime.datetime(2025, 3, 3)]
    assert (model.cluster_centers_[:, 0].tolist(), model.inertia_) == (expected, 1 + 1 + 4 + 4)
    assert [model.score(query) for query in TIME_TABLES] == [-10] * len(TIME_TABLES)


@pytest.mark.parametrize("X", TIME_TABLES)
def test_timestamp_as_a_category_matches_in_any_unit_and_library(X):
    save(KModes(4, init="first", categorical="all").fit(X), file := io.BytesIO())
    for query in TIME_TABLES:
        assert load(file).predict(query).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("X", "expected"),
    [
        ([[datetime.time(8)], [datetime.time(11)]], datetime.timedelta(hours=9.5)),
        ([[datetime.datetime.max]], datetime.datetime.max),
        (list(TIMES.as_unit("ns").values[:2, None]), datetime.datetime(2015, 3, 2)),
    ],
)
def test_center_of_times_in_a_list_is_their_mean(X, expected):
    assert KModes(1).fit(X).cluster_centers_.tolist() == [[expected]]


def test_durations_are_numbers_of_days():
    model = KModes(1).fit(pd.DataFrame({"stay": pd.to_timedelta([12, 60], "h"), "plan": "a"}))
    assert model.cluster_centers_.tolist() == [[datetime.timedelta(hours=36), "a"]]
    assert model.inertia_ == 2


@pytest.mark.parametrize(
    ("cells", "query", "message"),
    [
        ([1, 2], ["1"], "text in column 0.*has numbers"),
        (["1", "2"], [1], "numbers in column 0.*has text"),
        (TIMES, [1.5], "numbers in column 0.*has timestamps"),
        ([0.5, 1.5], TIMES, "timestamps in column 0.*has numbers"),
    ],
)
def test_query_column_of_another_kind_is_rejected(cells, query, message):
    with pytest.raises(ValueError, match=message):
        KModes(1).fit(pd.DataFrame({"x": cells})).predict(pd.DataFrame({"x": query}))


@pytest.mark.parametrize(
    "create_table",
    [
        lambda codes: pd.DataFrame({"x": codes}, dtype="category"),
        lambda codes: pd.DataFrame({"x": codes}, dtype="Int64"),
        lambda codes: pa.table({"x": pa.array(codes).dictionary_encode()}),
        lambda codes: pl.DataFrame({"x": codes}).cast(pl.String).cast(pl.Categorical),
    ],
)
def test_dictionary_and_nullable_columns_keep_their_values_and_nulls(create_table):
    assert int(KModes(1).fit(create_table([7, 9, 9])).cluster_centers_[0, 0]) == 9
    with pytest.raises(ValueError, match=r"missing value.*row 2, column 0 \('x'\)"):
        KModes(1).fit(create_table([7, 9, None]))


def test_masked_cell_and_reordered_init_are_rejected():
    with pytest.raises(ValueError, match="masked"):
        KModes(1).fit(list(np.ma.masked_equal([["a", "b"], ["a", "?"]], "?")))
    frame = pd.DataFrame({"q1": ["yes", "no"], "q2": ["no", "yes"]})
    with pytest.raises(ValueError, match="'q2', not 'q1'"):
        KModes(2, init=frame[["q2", "q1"]]).fit(frame)


def test_out_of_range_value_is_reported_in_its_original_column():
    with pytest.raises(ValueError, match="row 1, column 1"):
        KModes(1).fit([["a", 1.0], ["b", 1e300]])


@pytest.mark.parametrize("create_table", [pd.DataFrame, pa.Table.from_pandas, pl.from_pandas])
def test_model_file_and_pickle_hold_only_the_categories_of_centers(create_table):
    emails = pd.Categorical([f"user{row:02}@example.com" for row in range(40)])
    X = create_table(pd.DataFrame({"email": emails, "plan": ["a", "b"] * 20}))
    model = KModes(2, init=X[:2]).fit(X)
    assert model.categories_ == [list(emails[:2]), ["a", "b"]]
    save(model, file := io.BytesIO())
    for content in (file.getvalue(), pickle.dumps(model)):
        assert [email for email in emails if email.encode() in content] == list(emails[:2])
    for restored in (load(file), pickle.loads(pickle.dumps(model))):
        assert restored.score(X) == -38
        assert restored.fit(X).inertia_ == 38


def test_saved_init_frame_keeps_its_nanosecond_timestamps():
    X = TIME_TABLES[0].assign(plan="a")
    save(KModes(2, init=X[::2]), file := io.BytesIO())
    expected = [[datetime.datetime(2015, 3, 2), "a"], [datetime.datetime(2025, 3, 3), "a"]]
    assert load(file).fit(X).cluster_centers_.tolist() == expected


def test_encoding_with_centers_separates_all_categories():
    model = KModes(2, init="first").fit([["b", 1.5], ["z", 9.0]])
    rows, centers = model._encode_with_centers([["c", 1.0], ["a", 2.0], ["b", 3.0]])
    assert (rows.tolist(), centers.tolist()) == ([[1, 2], [2, 0], [3, 1]], [[1.5, 1], [9, 3]])
