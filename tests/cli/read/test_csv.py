"""Each form of a text file gives the same numbers, or an error that names the line."""

import io

import pytest

from pykmeans.cli.read import csv, csv_parser
from pykmeans.cli.read.records import SAMPLE_SIZE
from pykmeans.cli.read.table import ReadOptions

TABLE = "x,y\n0,1.5\n0,2.5\n8,1.5\n"
CENTERS = [[0, 2], [8, 1.5]]
FIT_COMMAND = "fit t.csv -k 2 --scale none --json"


@pytest.mark.parametrize(
    "table",
    [
        TABLE,
        TABLE.strip(),
        TABLE.replace("\n", "\r\n"),
        TABLE.replace("\n", "\r"),
        "\ufeff" + TABLE,
        TABLE.removeprefix("x,y\n"),
        TABLE.replace(",", "\t"),
        TABLE.replace(",", "|"),
        TABLE.replace(",", "   "),
        TABLE.replace(",", " ").replace(".", ","),
        TABLE.replace(",", " , "),
        TABLE.replace(",", ";").replace(".", ","),
        TABLE.replace("\n", ",\n\n,,\n  \n"),
        "sep=,\n" + TABLE,
        "Survey of May 2026\n\n" + TABLE,
        'The "big" survey, 2026\n' + TABLE,
        "Exported by,Ann\nRows,3\n\n" + TABLE,
        "Sizes,\n" + TABLE,
        "Weight, kg;Height, m\n0;1,5\n0;2,5\n8;1,5\n",
        '"ширина","높이"\n"0","1,5"\n"0","2,5"\n"8","1,5"\n',
        'x,y,note\n0,1.5,"a\nb"\n0,2.5,"c,""d"""\n8,1.5,\n',
        'x,y,note\n0,1.5,12" pizza\n0,2.5,a;b\n8,1.5,9" pizza\n',
        'x, y, note\n0, 1.5, "a, b"\n0, 2.5, c\n8, 1.5, d\n',
        "name,x,y\na,0,1.5\nb,0,2.5\nc,8,1.5\nTotal,8,5.5\n",
        "name,2019,2020\na,0,1.5\nb,0,2.5\nc,8,1.5\n",
        ",x,y\n4,0,1.5\n1,0,2.5\n9,8,1.5\n",
        "a,0,1.5\nb,0,2.5\nc,8,1.5\n",
        "x,x\n0,1.5\n0,2.5\n8,1.5\n",
    ],
)
def test_every_file_form_gives_the_same_centers(run_command, table):
    assert run_command(FIT_COMMAND, table=table).json["centers"] == CENTERS


def test_integers_after_a_comma_and_a_space_keep_their_column_names(run_command):
    result = run_command(FIT_COMMAND, table="x, y\n0, 1\n0, 3\n8, 1\n").json
    assert result["columns"] == ["x", "y"]
    assert result["centers"] == [[0, 2], [8, 1]]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (None, "No such file"),
        ("", "there are no rows"),
        ("x,y\n", "no rows of data"),
        (TABLE + "1,two\n", 'line 5, column "y": "two" is not a number'),
        (TABLE + "1,1e999\n", '"1e999" is not a number'),
        (TABLE + "1,1_0\n", '"1_0" is not a number'),
        (TABLE + "\n1,\n,3\n", 'line 6, column "y": the value is missing (2 missing cells in 2'),
        (TABLE + "1", 'line 5, column "y": the value is missing'),
        (TABLE + "1,2,3\n", "line 5 has 3 cells"),
        (TABLE + '1,"2\n3,4\n', "line 5: a quote is not closed"),
        ('n,x\n"a\n\nb",1\nc,2\nd,oops\n', 'line 6, column "x"'),
        ("name,x\na,oops\nb,1\nc,2\n", 'line 2, column "x": "oops"'),
        ("x,y\nNA,NA\n0,1\n2,3\n", 'line 2, column "x": the value is missing'),
        ("x;y\n1,5;1\n2.5;2\n3,5;1\n", 'line 3, column "x": "2.5"'),
        ("x\n$1\n€2\n", "mixes the currencies"),
        ("0,1,2\n5,6,7\n8,9,9\n", "may be a header"),
        ("400,410,420\n0.1,0.2,0.1\n0.3,0.1,0.2\n", "may be a header"),
        ("town,2019\na,5\nb,7\n", "may be a header"),
        ("price\n1,5\n2,5\n", "line 1 has 1 name, but the rows below have 2"),
        ("a,b\nx,y\nz,w\n", "no column is left to cluster: a (text), b (text)"),
        ("x,y\n1,2\n", "-k must be from 1 to the number of rows, 1"),
        (b"x,y\n\xff,2\n", "line 2 is not utf-8"),
        ("x," * 20_001 + "\n" + "1," * 20_001, "Above 20,000"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_invalid_file_is_rejected_with_position_and_cause(run_command, table, message):
    error = run_command(FIT_COMMAND, table=table).error
    assert error.startswith("pykmeans: t.csv: ")
    assert message in error


def test_header_and_encoding_options_are_applied(run_command):
    table = "0,1,2\n5,6,7\n8,9,9\n"
    assert run_command(FIT_COMMAND, "--header=0", table=table).json["rows"] == 3
    assert run_command(FIT_COMMAND, "--header=1").json["columns"] == ["0", "1", "2"]
    assert "--header 9" in run_command(FIT_COMMAND, "--header=9").error
    for encoding in ("utf-16", "cp1251"):
        table = TABLE.replace("x", "вес").encode(encoding)
        assert run_command(FIT_COMMAND, "--encoding", encoding, table=table).json["columns"] == [
            "вес",
            "y",
        ]


@pytest.mark.parametrize("line_break", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("separator", [",", ";", "\t", "|", " "])
def test_nonconforming_quotes_preserve_cells_and_line_numbers(separator, line_break):
    records = [
        ["x", "y", "note"],
        ["1", "2", '12"'],
        ["3", "4", f' "a{separator}  ""b""{line_break}c"'],
        [],
        ["5", "6", 'a""b', "", '" "'],
        ["7", "8"],
    ]
    content = line_break.join(map(separator.join, records)).encode()
    table = csv.read_csv(io.BytesIO(content), ReadOptions())
    assert table.cells.rows() == [
        ("1", "2", '12"'),
        ("3", "4", f'a{separator}  "b"{line_break}c'),
        ("5", "6", 'a""b'),
        ("7", "8", None),
    ]
    assert list(table.line_numbers) == [2, 3, 6, 7]


@pytest.mark.parametrize(
    ("last_line", "message"),
    [
        ("1,oops,a", 'line 5002, column "y": "oops"'),
        ("1,2,a,b", "line 5002 has 4 cells"),
        ('1,2,"a"b', "line 5002: a quote is not closed"),
    ],
)
def test_line_numbers_continue_across_chunks(run_command, monkeypatch, last_line, message):
    monkeypatch.setattr(csv_parser, "MIN_CHUNK_SIZE", 1)
    table = "x,y,note\n" + '1,2, "é\nb"\n3,4, "c\nd"\n' * 1250 + last_line
    assert message in run_command(FIT_COMMAND, table=table).error


def test_header_is_found_below_more_blank_lines_than_the_sample_size(run_command):
    report = run_command(FIT_COMMAND, table=",\n" * 2 * SAMPLE_SIZE + TABLE).json
    assert (report["columns"], report["centers"]) == (["x", "y"], CENTERS)


def test_text_that_starts_like_zlib_data_is_read_as_text(run_command):
    table = "x^2,x,y\nx^3,0,1.5\nx^4,0,2.5\nx^5,8,1.5\n"
    assert run_command(FIT_COMMAND, table=table).json["centers"] == CENTERS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_spooled_text_gives_the_same_output(run_command, monkeypatch, encoding):
    rows = 'é,0,1.5,\n"b\nc",0,2.5,\n\n12" d,8,1.5,\r\n' * 20
    header = "name,x,y,\n"
    table = f"Title\n{header}{rows * 6}{header}{rows}Total,1120,770,\nSource: a, b, c, d, e"
    commands = [
        f"{start} --encoding {encoding}" for start in (FIT_COMMAND, "fit t.csv -k 2 --out -")
    ]
    expected = [run_command(command, table=table.encode(encoding)) for command in commands]
    assert expected[0].json["centers"] == CENTERS
    monkeypatch.setattr(csv, "MEMORY_PER_BYTE", 1 << 62)
    monkeypatch.setattr(csv, "BLOCK_SIZE", 1001)
    assert [run_command(command) for command in commands] == expected
    invalid_table = (header + rows * 3).encode() + b"\xff"
    assert "line 302 is not utf-8" in run_command(FIT_COMMAND, table=invalid_table).error
