"""The header is found in the forms that programs write, and by the names that a model expects."""

import pandas as pd
import pytest

ROWS = "A,12,11,5,7\nB,34,25,6,9\nC,21,17,8,3\n"
YEAR_NAMES = ["shop", "2020 men", "2020 women", "2021 men", "2021 women"]
GROUP_NAMES = ["shop", "sales 2020", "sales 2021", "staff 2020", "staff 2021"]


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("shop,2020,2020,2021,2021\nshop,men,women,men,women\n", YEAR_NAMES),
        (",2020,,2021,\nshop,men,women,men,women\n", YEAR_NAMES),
        ("Census,,,,\nshop,2020,,2021,\n,men,women,men,women\n", YEAR_NAMES),
        ("shop,sales,,staff,\n,2020,2021,2020,2021\n", GROUP_NAMES),
        (",sales,sales,staff,staff\nshop,2020,2021,2020,2021\n", GROUP_NAMES),
        ("shop,1,1,2,2\nshop,a,b,a,b\n", ["shop", "1 a", "1 b", "2 a", "2 b"]),
        ("shop,a,b,size,\n,,,min,max\n", ["shop", "a", "b", "size min", "size max"]),
        (
            ",N,,,\n,x,,y,\nshop,a,b,a,b\n",
            ["shop", "x a", "x b", "y a", "y b"],
        ),
        (",size,,weight,\nshop,a,b,c,d\n", ["shop", *"abcd"]),
        ("Census,,,,\n,a,b,c,d\n", ["column 1", *"abcd"]),
        (
            "Source,World Bank\n\nshop,2018,2019,2020,2021\n",
            ["shop", "2018", "2019", "2020", "2021"],
        ),
        ("# one, two, three, four, five\n# seed,1,2,3,4\nshop,a,b,c,d\n", ["shop", *"abcd"]),
        ("Rows,3,4\nshop,a,b,c,d\n", ["shop", *"abcd"]),
        ("#,a,b,c,d\n", ["#", *"abcd"]),
        ("# shop,a,b,c,d\n", ["# shop", *"abcd"]),
        ("# a comment\n", [f"column {number}" for number in range(1, 6)]),
    ],
)
def test_header_gives_column_names(read_text, header, names):
    table = read_text(header + ROWS)
    assert (table.column_names, table.row_count, table.excluded_rows) == (names, 3, {})
    # A model of this table finds the same header above a single row.
    new_table = read_text(header + ROWS[:12], model_column_names=names[1:])
    assert (new_table.column_names[1:], new_table.row_count) == (names[1:], 1)


@pytest.mark.parametrize("index", ["shop", ["area", "shop"]])
@pytest.mark.parametrize("level_names", [[None, None], ["measure", "statistic"]])
@pytest.mark.parametrize("statistics", [["min", "max"], ["min"]])
def test_pandas_column_levels_are_joined(read_text, index, level_names, statistics):
    frame = pd.DataFrame({"area": [*"NNS"], "shop": [*"ABC"], "x": [1, 5, 3], "y": [7, 2, 4]})
    frame = frame.groupby(index)[["x", "y"]].agg(statistics).rename_axis(columns=level_names)
    table = read_text(frame.to_csv())
    assert table.column_names == [*frame.index.names, *map(" ".join, frame.columns)]
    assert (table.row_count, table.excluded_rows) == (3, {})


@pytest.mark.parametrize(
    ("text", "header"),
    [
        ('"x" "y"\n"1" 5 2\n"2" 7 4\n"3" 1 9\n', ["", "x", "y"]),
        ('"x","y"\n"a",5,2\n"b",7,4\n"c",1,9\n', ["", "x", "y"]),
        ("x\ty\na\t5\t2\nb\t7\t4\nc\t1\t9\n", ["", "x", "y"]),
        ("x\ty\n5\t2\t\n7\t4\t\n1\t9\t\n", ["x", "y"]),
        ("Sales\nshop;x\na;5\nb;7\nc;1\n", ["shop", "x"]),
        ("# run 7 of 9\n# x y\n5 2\n7 4\n1 9\n", ["# x", "y"]),
        ("sep=;\nx,1;y,2\n5,1;2,5\n7,2;4,5\n1,3;9,5\n", ["x,1", "y,2"]),
        ("sep=:\r\nx:y\r\n5:2\r\n7:4\r\n1:9\r\n", ["x", "y"]),
        ("born,died\n1900,1950\n1920,1999\n1931,2004\n", ["born", "died"]),
    ],
)
def test_header_is_aligned_with_the_rows(read_text, text, header):
    table = read_text(text)
    assert (table.header, table.row_count) == (header, 3)


def test_decimal_commas_are_not_taken_for_row_names(read_text):
    with pytest.raises(ValueError, match="line 2 has 3 cells"):
        read_text("name,price\na,1,5\nb,2,5\n")


def test_output_has_the_joined_header(run_command):
    table = ",2020,,2021,\nshop,men,women,men,women\n" + ROWS
    output = run_command("fit t.csv -k 2 --out -", table=table).stdout
    assert output.splitlines()[0].split(",") == [*YEAR_NAMES, "cluster", "distance"]


def test_model_names_and_header_line_locate_the_header(read_text):
    text = "400,410,420\n1,5,3\n"
    assert (
        read_text("Run 2\n" + text, model_column_names=["410"], model_header_line=1).row_count == 1
    )
    assert read_text(text, model_column_names=["a"], model_header_line=1).row_count == 1
    assert read_text(text, model_column_names=["column 1"]).row_count == 2
    assert read_text(text, model_column_names=["410"], header_line=0).row_count == 2
    table = read_text("a,b\nUnit_Price,x\n1,2\n", model_column_names=["unit price"])
    assert table.header == ["Unit_Price", "x"]
