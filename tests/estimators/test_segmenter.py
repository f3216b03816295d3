"""How `Segmenter` reads the rows and the labels of a query."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn

from pykmeans import KMeans, KMedians, Segmenter

FRAME = pd.DataFrame({"revenue": [1.0, 2.0, 6.0, 50.0], "visits": [7.0, 7.0, 7.0, 9.0]})
MODEL = Segmenter(KMeans(2, random_state=0)).fit(FRAME)


@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame,
        pl.from_pandas,
        pa.Table.from_pandas,
        pa.RecordBatch.from_pandas,
        pd.DataFrame.to_records,
    ],
)
def test_columns_are_matched_and_reported_by_name(convert):
    query = FRAME.assign(plan="basic")[["plan", "visits", "revenue"]]
    assert MODEL.predict(convert(query)).tolist() == [0, 0, 0, 1]
    with pytest.raises(ValueError, match=r"lacks the model's columns \['visits'\]"):
        MODEL.predict(convert(query.drop(columns="visits")))
    query.loc[3, "revenue"] = np.nan
    with pytest.raises(ValueError, match="NaN at row 3, column 'revenue'"):
        MODEL.predict(convert(query))


def test_an_ambiguous_column_name_is_refused():
    with pytest.raises(ValueError, match=r"more than one column .*\['visits'\]"):
        MODEL.predict(FRAME[["revenue", "visits", "visits"]])


@pytest.mark.parametrize("output", ["pandas", "polars"])
def test_distances_ignore_the_global_transform_output(output):
    with sklearn.config_context(transform_output=output):
        model = Segmenter(KMedians(2, random_state=0), scale="none").fit(FRAME)
        assert model.distances(FRAME, model.labels_).tolist() == [1, 0, 4, 0]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (np.ma.masked_equal([0, 0, 0, 1], 1), "labels has masked cells"),
        ([0], r"shape \(1,\), but X has 4 rows"),
        ([0, 0, 0, -1], "from 0 to 1"),
    ],
)
def test_distances_refuse_invalid_labels(labels, message):
    with pytest.raises(ValueError, match=message):
        MODEL.distances(FRAME, labels)
