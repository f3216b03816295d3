"""The page of --report: its content, and how a real browser shows it."""

import base64
import html
import json
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from pykmeans.cli.algorithms import ALGORITHMS

SCRIPT = "<script>document.title='ran'</script>"
IMAGE = '"><img src=x onerror=alert(1)>'
# The last member of each group is its center.
OFFSETS = [-2, 2, -1.5, 1.5, -1, 1, -0.5, 0.5, 0]
GROUPS = pd.DataFrame(
    {
        "Name": [f"{group} {index}" for group in ("low", "high") for index in range(9)],
        "spend": [center + offset for center in (10, 100) for offset in OFFSETS],
        "plan": ["Basic"] * 9 + ["Plus"] * 9,
    }
)
# It runs outside the report, whose own policy forbids scripts.
INSPECTOR = """<iframe src="r.html" width="720" height="900"></iframe><pre id="result"></pre>
<script>onload = () => {
  const page = frames[0].document, root = page.documentElement;
  const overflows = element => element.scrollWidth > element.clientWidth + 1;
  result.textContent = JSON.stringify({
    title: page.title,
    text: page.body.innerText,
    scripts: page.scripts.length,
    imageWidths: [...page.images].map(image => image.naturalWidth),
    requests: frames[0].performance.getEntriesByType("resource").length,
    overflowing: [root, ...page.querySelectorAll(".scroll, .segment")].filter(overflows).length,
  });
}</script>"""


def read_text(path="r.html"):
    """Return the text of a page, with single spaces."""
    body = Path(path).read_text(encoding="utf-8").partition("<body>")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


def create_wide_table():
    """Return five groups in 30 columns with Cyrillic, Korean and markup in names and cells."""
    generator, labels = np.random.default_rng(0), np.arange(200) % 5
    names = [f"Средняя сумма покупок за квартал {i}" for i in range(14)]
    names += [f"고객 월평균 구매 금액 {i}" for i in range(14)] + [SCRIPT, "x" * 90]
    values = 1e4 * (8 * generator.random((5, 30))[labels] + generator.random((200, 30)))
    frame = pd.DataFrame(values.round(), columns=names)
    return frame.assign(
        Name=[f"{IMAGE}{i}" for i in range(200)], kind=np.where(labels, SCRIPT, "=1+1")
    )


def test_page_states_what_was_read_and_why_to_trust_each_segment(run_command):
    run_command("fit t.csv --report r.html", table=GROUPS.to_csv(index=False))
    text = read_text()
    assert "18 rows in 2 segments" in text
    assert "The rows form 2 groups" in text
    assert "Left out Name, plan (text)" in text
    first_segment = text[text.index("Segment 0:") : text.index("Segment 1:")]
    assert "Size 9 rows, 50.0% of all Stability 1.00 very stable" in first_segment
    assert "Rule spend ≤ 50 It finds 100%" in first_segment
    assert "Accuracy on all rows: 100%" in first_segment
    assert "plan = Basic (100%)" in first_segment
    assert "line Name spend 10 low 8 10.0 " in first_segment


def test_segments_of_uniform_rows_are_not_called_natural_or_stable(run_command):
    angles = np.linspace(0, 2 * np.pi, 300, endpoint=False)
    np.save("t.npy", np.column_stack([np.cos(angles), np.sin(angles)]))
    run_command("fit t.npy -k 5 --report r.html")
    assert "None of them is stable" in read_text()
    np.save("t.npy", np.random.default_rng(0).random((300, 3)))
    run_command("fit t.npy --report r.html")
    assert "not natural groups" in read_text()


def test_same_command_writes_the_same_page(run_command):
    run_command("fit t.csv -k 2 --report r.html", table=GROUPS.to_csv(index=False))
    run_command("fit t.csv -k 2 --report again.html")
    assert Path("r.html").read_bytes() == Path("again.html").read_bytes()


@pytest.mark.parametrize(
    "options",
    [
        *(
            f"-k 2 --algorithm {name}"
            for name in ALGORITHMS
            if not name.startswith(("hartigan", "flats"))
        ),
        "-k 2 --algorithm flats --categories plan",
        "-k 1",
        "-k 18",
        "-k 2 --columns plan",
        "-k 2 --categories plan --weight spend --verify",
    ],
)
def test_every_kind_of_fit_has_a_page(run_command, options):
    result = run_command(f"fit t.csv {options} --report r.html", table=GROUPS.to_csv(index=False))
    assert (result.exit_status, result.stderr) == (0, "")
    assert "Segment 0:" in read_text()
    assert "nan" not in read_text().split()


def test_page_of_a_large_table_names_its_sample_and_covers_a_tiny_segment(run_command):
    rows = np.random.default_rng(0).normal(size=(30_000, 2))
    rows[:10] += 1000
    rows[20, 0] = np.nan
    np.save("t.npy", rows)
    run_command("fit t.npy -k 2 --missing keep --report r.html")
    assert "Both are stable" in read_text()
    assert "use a sample of" in read_text()


def test_page_of_a_refit_counts_the_moves(run_command):
    run_command("fit t.csv -k 2 --model old", table="x\n0\n0.5\n1\n9\n10\n")
    run_command("fit t.csv --from old --report r.html", table="x\n0.5\n6\n7\n30\n31\n")
    assert "2 rows (40.0%) moved" in read_text()
    assert "from to rows 1 0 2" in read_text()


def test_markup_in_a_column_name_stays_text_in_the_plots(run_command):
    table = pd.DataFrame({SCRIPT: [1.5, 2, 9], "y": [1.5, 2, 9]}).to_csv(index=False)
    run_command("fit t.csv -k 2 --report r.html", table=table)
    encoded_image = re.search(r"base64,([^\"]+)", Path("r.html").read_text(encoding="utf-8"))[1]
    image = ElementTree.fromstring(base64.b64decode(encoded_image))
    assert not image.findall(".//{*}script")
    assert any(text.startswith("<script>") for text in image.itertext())


@pytest.mark.skipif(not shutil.which("chromium"), reason="it needs the program chromium")
def test_browser_shows_a_wide_table_as_text_within_the_width_of_a_printed_page(run_command):
    table = create_wide_table().to_csv(index=False)
    assert run_command("fit t.csv -k 5 --report r.html", table=table).exit_status == 0
    Path("inspector.html").write_text(INSPECTOR)
    # The sandbox does not start as root, which tests in a container are.
    browser = ["chromium", "--headless", "--no-sandbox", "--allow-file-access-from-files"]
    browser += [f"--user-data-dir={Path('profile').resolve()}", "--disable-background-networking"]
    arguments = [*browser, "--dump-dom", Path("inspector.html").resolve().as_uri()]
    dom = subprocess.run(arguments, capture_output=True, check=True, timeout=120).stdout.decode()
    page = json.loads(html.unescape(re.search(r'<pre id="result">(.*?)</pre>', dom, re.S)[1]))

    assert (page["title"], page["scripts"], page["requests"]) == ("Segments of t.csv", 0, 0)
    assert [width > 0 for width in page["imageWidths"]] == [True, True]
    assert page["overflowing"] == 0
    for text in (SCRIPT, IMAGE, "kind = =1+1", "за квартал 13", "구매 금액 13"):
        assert text in page["text"]
