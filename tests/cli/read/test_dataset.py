"""Mixed columns, weights, missing cells and a model's formats in a `Dataset`."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from pykmeans.cli.read.dataset import DatasetOptions, read_model_dataset, select_dataset
from pykmeans.cli.read.other_columns import find_label_column, read_other_columns
from pykmeans.cli.read.sources import read_table
from pykmeans.cli.read.table import ReadOptions
from pykmeans.tables.schema import ColumnFormat

CUSTOMERS = """Name,id,plan,vip,spend,count,note
Ann,11,Basic,yes,1.5,1,3
Bob,12,Plus,no,,2,4
Cy,17,basic,Yes,2,0,x
Di,19,,,,1,9
Ed,25,Plus,no,7,4,1
"""


def make_options(columns=(), ignore=(), missing=None, decimal_mark=None, weight=None):
    return DatasetOptions(columns, ignore, missing, decimal_mark, weight)


@pytest.fixture
def read_content(tmp_path):
    """A function that returns the `Table` of CSV text, a polars frame or an array."""

    def read(content):
        if isinstance(content, str):
            (path := tmp_path / "t.csv").write_text(content, "utf-8")
        elif isinstance(content, np.ndarray):
            np.save(path := tmp_path / "t.npy", content)
        else:
            content.write_parquet(path := tmp_path / "t.parquet")
        return read_table(path, ReadOptions())

    return read


def test_named_columns_become_categories_and_booleans(read_content):
    options = make_options(["plan,spend,vip"], missing="keep", weight="count")
    dataset = select_dataset(read_content(CUSTOMERS), options)
    assert dataset.columns == [
        ColumnFormat("plan", "category", ["Basic", "Plus"]),
        ColumnFormat("spend", decimal_mark="."),
        ColumnFormat("vip", "boolean"),
    ]
    assert_array_equal(dataset.values, [[0, 1.5, 1], [1, np.nan, 0], [0, 2, 1], [1, 7, 0]])
    assert dataset.weights.tolist() == [1, 2, 0, 4]
    assert dataset.fill_values.tolist() == [0, 2, 0]
    assert dataset.get_table_rows([3, 0]).tolist() == [4, 0]
    assert "1 row without any value in the clustered columns (line 5)" in dataset.table.notes[0]


def test_other_columns_describe_the_kept_rows(read_content):
    options = make_options(ignore=["note"], missing="drop", weight="6")
    dataset = select_dataset(read_content(CUSTOMERS), options)
    assert (dataset.column_names, dataset.includable_names) == (["spend"], ["plan", "vip"])
    assert dataset.exclusion_reasons["count"] == "the weight"
    other = read_other_columns(dataset)
    assert other.column_names == ["plan", "vip", "note"]
    assert_array_equal(other.values, [[0, 1, 3], [0, 1, np.nan], [1, 0, 1]])
    assert find_label_column(dataset) == 0


@pytest.mark.parametrize(
    "content", ["x,y\n0.5,3\n1.5,1\n2.5,3\n", np.array([[0.5, 3], [1.5, 1], [2.5, 3]])]
)
def test_numbers_can_be_requested_as_categories(read_content, content):
    dataset = select_dataset(read_content(content), make_options(), category_names=["2"])
    assert [column.kind for column in dataset.columns] == ["number", "category"]
    assert dataset.values.tolist() == [[0.5, 1], [1.5, 0], [2.5, 1]]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([f"2024-01-{day:02}" for day in range(1, 31)], "holds dates"),
        ([[row] for row in range(30)], "holds lists"),
        ([f"[{row}, 1]" for row in range(30)], "holds lists"),
        ([f"user{row}" for row in range(30)], "different text in most rows"),
        (["1", "2", "3+"], 'row 3, column "x": "3\\+" is not a number.*--categories'),
        ([None, None], "is empty"),
    ],
)
def test_unusable_column_is_rejected_with_its_cause(read_content, cells, message):
    table = read_content(pl.DataFrame({"x": cells, "y": range(len(cells))}))
    with pytest.raises(ValueError, match=message):
        select_dataset(table, make_options(["x,y"], missing="keep"))


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (("1", "-2"), 'line 3, column "w": "-2" is negative'),
        (("1", "NA"), 'line 3, column "w": the weight is missing'),
        (("0", "0"), 'column "w" has no weight above 0'),
    ],
)
def test_invalid_weights_are_rejected(read_content, weights, message):
    table = read_content("x,w\n1,{}\n5,{}\n".format(*weights))
    with pytest.raises(ValueError, match=message):
        select_dataset(table, make_options(missing="median", weight="w"))


def test_row_without_a_weight_can_be_dropped(read_content):
    table = read_content("x,w\n1,2\n5,\n7,3\n")
    dataset = select_dataset(table, make_options(missing="drop", weight="w"))
    assert (dataset.values.tolist(), dataset.weights.tolist()) == ([[1], [7]], [2, 3])


@pytest.mark.parametrize(
    ("rows", "model_mark", "requested_mark", "expected"),
    [
        ("12.500\t1\n850\t2\n", ",", None, 12500),
        ("12.500\t1\n850\t2\n", ",", ".", 12.5),
        ("12.500\t1\n0.5\t2\n", ",", None, 12.5),
        ("12.500\t1,5\n850\t2\n", None, None, 12500),
        ("12.500\t1\n", None, None, 12.5),
        ("12.500\t1.5\n", ",", None, None),
        ("12.500\t1,5\n", ".", None, None),
    ],
)
def test_precedence_of_decimal_marks(read_content, rows, model_mark, requested_mark, expected):
    table, columns = read_content("x\ty\n" + rows), [ColumnFormat("x", decimal_mark=model_mark)]
    arguments = table, columns, [0], make_options(decimal_mark=requested_mark), None
    if expected:
        assert read_model_dataset(*arguments).values[0, 0] == expected
    else:
        with pytest.raises(ValueError, match=r"the model disagree.*--decimal"):
            read_model_dataset(*arguments)


def test_integers_take_the_decimal_mark_of_an_ignored_column(read_content):
    dataset = select_dataset(read_content("x;y\n1;0,5\n2;1\n"), make_options(ignore=["y"]))
    assert dataset.columns[0].decimal_mark == ","


def test_unknown_categories_are_appended(read_content):
    table = read_content("plan,vip,x\nGold,1,1\nBASIC,FALSCH,2\nSilver,,3\n")
    columns = [ColumnFormat("plan", "category", ["Basic"]), ColumnFormat("vip", "boolean")]
    arguments = table, columns, [0, 1], make_options(missing="median"), np.array([0.0, 1.0])
    dataset = read_model_dataset(*arguments)
    assert dataset.values.tolist() == [[1, 1], [0, 0], [2, 1]]
    assert dataset.columns[0].categories == ["Basic", "Gold", "Silver"]
    with pytest.raises(ValueError, match='line 2, column "plan": "Gold" is not true or false'):
        read_model_dataset(table, columns[1:], [0], make_options(), None)


def test_single_new_row_may_have_a_missing_cell(read_content):
    table, columns = read_content("x,y,z\n1,,3\n"), [ColumnFormat("x"), ColumnFormat("y")]
    arguments = table, columns, [0, 1], make_options(missing="median"), np.array([5.0, 7.0])
    assert read_model_dataset(*arguments).values.tolist() == [[1, 7]]
    with pytest.raises(ValueError, match='column "y" is empty'):
        read_model_dataset(*arguments, is_training=True)


def test_whole_floats_are_spelled_as_integer_categories(read_content):
    table = read_content(pl.DataFrame({"x": [5.0, None, 2.5]}))
    dataset = select_dataset(table, make_options(missing="drop"), is_categorical=True)
    assert dataset.columns[0].categories == ["2.5", "5"]
