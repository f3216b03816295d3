"""Footers, titles, units and copies of the header are excluded, and incomplete data is not."""

import pytest

HEADER = "shop,sales,staff\n"
ROWS = "A,120,11\nB,340,25\nC,215,17\n"


@pytest.mark.parametrize(
    "footer",
    [
        "Source: survey",
        "Source: survey,,",
        "Source: Office for Statistics, 2020, table 4, page 7",
        "© Statistisches Amt, 2020",
        "Printed on May 5, 2026",
        "__________\nConfidential",
        "(3 rows)",
        "3 rows selected.",
        ",,Page 1 of 1",
        "* provisional\n1) estimated",
        "\nConfidential",
        "\nRows,3\nExported by,Ann",
        "Notes:\n" + "The figures are rounded.\n" * 8,
    ],
)
def test_footer_is_excluded(read_text, footer):
    table = read_text(HEADER + ROWS + footer)
    assert table.column_names == ["shop", "sales", "staff"]
    assert table.excluded_rows == dict.fromkeys(
        range(3, 3 + len(footer.strip().split("\n"))), "footer"
    )


@pytest.mark.parametrize(
    "row",
    [
        "Zimbabwe,,",
        "South Africa,,",
        "Zimbabwe,NA,NA",
        "Republic of Korea,5,",
        "Star Wars: A New Hope,1977,12",
        "*Acme,1,2",
        "#12,1,2",
        "D,unknown,unknown",
        "D,---,---",
        "\nD,1,2",
    ],
)
@pytest.mark.parametrize("template", ["{header}{rows}{row}", "{header}{row}\n{rows}"])
def test_unusual_data_row_is_not_excluded(read_text, template, row):
    table = read_text(template.format(header=HEADER, rows=ROWS * 2, row=row))
    assert (table.row_count, table.excluded_rows) == (7, {})


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (HEADER + ",EUR,FTE\n" + ROWS, {2: "units"}),
        (HEADER + "Unit,EUR,EUR\n" + ROWS, {2: "units"}),
        (HEADER + ",(€),\n" + ROWS, {2: "units"}),
        ("x,y\nkg,cm\n0,1\n2,3\n", {2: "units"}),
        (HEADER + "Which shop?,How much?,How many?\nQ1,Q2,Q3\n" + ROWS, {2: "units", 3: "units"}),
        ((HEADER + ROWS) * 3, {5: "header", 9: "header"}),
        (("\ufeff" + HEADER + ROWS) * 2, {5: "header"}),
        ((HEADER + ",EUR,FTE\n" + ROWS) * 2, {2: "units", 6: "header", 7: "units"}),
        ("May\n" + HEADER + ROWS + "June\n" + HEADER + ROWS, {6: "text", 7: "header"}),
        (HEADER + ROWS * 200 + HEADER + ROWS * 200, {602: "header"}),
        (HEADER + "North,,\n" + ROWS + "South,,\n" + ROWS, {2: "text", 6: "text"}),
        (HEADER + ROWS + "# restarted, at 10, by Ann, again\n" + ROWS, {5: "text"}),
        (HEADER + ROWS + "Zimbabwe,,\nSource: survey", {6: "footer"}),
        (HEADER + ROWS + "Total,675,53\nSource: survey", {5: "totals", 6: "footer"}),
        (" x | y\n---+---\n 1 | 2\n 5 | 3\n 4 | 9\n(3 rows)\n", {2: "text", 6: "footer"}),
        ("| x | y |\n|---|--:|\n| 1 | 2 |\n| 5 | 3 |\n| 4 | 9 |\n", {2: "text"}),
        ("x,y\n1,2\n5,3\n4,9\nend\n", {5: "footer"}),
        ("x\n1\n5\n4\n(3 rows)\n", {5: "footer"}),
        ("x\n1\n5\n4\noops\n", {}),
        ("color,size\nred,S\nblue,M\nred,L\nSource: survey\n", {5: "footer"}),
        ("tea,milk\ntea,milk\n,milk\ntea,\ntea,milk\n", {}),
        ("rank,x\n# 1,5\n# 2,7\n# 3,4\n", {}),
    ],
)
def test_rows_that_are_not_data_are_found(find_excluded_lines, table, expected):
    assert find_excluded_lines(table) == expected


def test_excluded_rows_are_noted_and_copied_to_the_output(run_command):
    table = HEADER + ROWS + HEADER + ROWS + "Total,1350,106\nSource: survey,,\n"
    assert run_command("fit t.csv -k 2 --json", table=table).json["notes"][:3] == [
        "Left out line 5, which holds a copy of the header.",
        "Left out line 9, which holds totals.",
        "Left out line 10, which holds a footer.",
    ]
    lines = run_command("fit t.csv -k 2 --columns staff --out -").stdout.splitlines()
    assert lines[-2:] == ["Total,1350,106,,", "Source: survey,,,,"]
