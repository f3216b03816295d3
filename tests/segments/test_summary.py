"""The summary of a clustered frame, against figures that pandas or a person computes."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

from pykmeans import KFlats, KMeans, Segmenter

FRAME = pd.DataFrame(
    {
        "CustomerID": [907, 112, 350, 481, 226, 703],
        "spend": [10.0, 20, 30, 20, 200, 220],
        "plan": ["Basic", "Basic", "basic", "Plus", "Plus", "Plus"],
        "age": [20, 30, np.nan, 40, 60, 70],
        "member": [False, False, False, True, True, True],
        "joined": pd.date_range("2024-01-01", periods=6),
    }
)
MODEL = Segmenter(KMeans(2, random_state=0)).fit(FRAME[["spend"]])


def test_text_describes_the_clustered_and_the_other_columns():
    assert str(MODEL.summarize(FRAME)).splitlines() == [
        "cluster  rows  share  what sets it apart",
        "      0     4  66.7%  low spend (0.24×)",
        "      1     2  33.3%  high spend (2.5×)",
        "",
        "center     0      1  all rows",
        "spend   20.0  210.0      83.3",
        "",
        "not clustered     0     1  all rows",
        "plan = Basic    75%    0%       50%",
        "plan = Plus     25%  100%       50%",
        "age            30.0  65.0      44.0",
        "member = yes    25%  100%       50%",
        "",
        "variance explained: 99.2%",
    ]


def test_weights_count_as_repeated_rows():
    weights = [3, 1, 0, 2, 1, 4]
    weighted = MODEL.summarize(FRAME, sample_weight=weights)
    repeated = MODEL.summarize(FRAME.loc[FRAME.index.repeat(weights)])
    assert (weighted.weights.tolist(), weighted.traits) == ([6, 5], repeated.traits)
    assert_allclose(weighted.explained, repeated.explained)
    assert str(weighted).split("\n\n")[1:] == str(repeated).split("\n\n")[1:]


def test_explained_variance_uses_the_observed_cells_far_from_the_origin():
    X = np.array([[0, 0], [2, np.nan], [10, 4], [12, 8]]) + 1e9
    model = Segmenter(KMeans(2, missing="keep", init=X[[0, 2]]), scale="none").fit(X)
    assert_allclose(model.summarize(X).explained, 1 - (2 + 2 + 8) / (104 + 32))


def test_html_keeps_names_and_categories_as_text():
    frame = FRAME.assign(plan=["<script>alert(1)</script>"] * 4 + ["a & b"] * 2)
    frame = frame.rename(columns={"spend": "<img src=x>"})[["<img src=x>", "plan"]]
    html = Segmenter(KMeans(2, random_state=0)).fit(frame).summarize(frame)._repr_html_()
    assert "<script" not in html
    assert "<img" not in html
    assert "plan = &lt;script&gt;alert(1)&lt;/script&gt;" in html
    assert "&lt;img src=x&gt;" in html


def test_flats_explain_the_variance_along_them_and_name_their_axes():
    # Each row is at distance 1 from its own axis, and 10 or 20 from the other axis.
    rows = [[along, across] for along in (-20, -10, 10, 20) for across in (-1, 1)]
    frame = pd.DataFrame(rows + [row[::-1] for row in rows], columns=["x", "y"])
    summary = Segmenter(KFlats(2, random_state=0)).fit(frame).summarize(frame)
    assert_allclose(summary.explained, 250 / 251)
    assert {summary.describe_cluster(0), summary.describe_cluster(1)} == {
        "along (x 1.00)",
        "along (y 1.00)",
    }
