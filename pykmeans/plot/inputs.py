"""Converts the arguments of a plot to a table, labels and weights."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pykmeans.arrays.convert import convert_to_array
from pykmeans.arrays.dask_collections import gather_if_dask
from pykmeans.arrays.frames import get_column_names
from pykmeans.arrays.types import Weights, densify_rows
from pykmeans.arrays.weights import convert_to_weights
from pykmeans.estimators import clusterers
from pykmeans.estimators.modes import KModes
from pykmeans.estimators.segmenter import Segmenter
from pykmeans.segments.sampling import StratifiedSampler
from pykmeans.tables.schema import CodedTable, ColumnFormat
from pykmeans.validation.inputs import INCOMPLETE_INPUT, AcceptedInput, validate_input

type Array = NDArray[Any]

# By name, so that a plot does not import these estimators. "mismatch" is the distance of KModes.
METRIC_BY_CLASS_NAME = {
    "KFlats": "row-to-flat",
    "KMedians": "manhattan",
    "KModes": "mismatch",
    "MinkowskiWeightedKMeans": "weighted Minkowski",
}
COMPLETE_INPUT = AcceptedInput("any", checks_finite=True, reads_names=False)


class PlotInput(NamedTuple):
    """A clustered table."""

    table: CodedTable
    """Its values may be sparse, if all its columns are numbers."""
    labels: Array
    """A row with the label -1 is not plotted."""
    weights: Weights
    metric: str
    segmenter: Segmenter | None
    """The model, if it has centers among the table's columns."""

    @property
    def is_geographic(self) -> bool:
        """Whether the table's columns are latitude and longitude."""
        return self.segmenter is not None and self.segmenter._is_geographic

    def create_sampler(self) -> StratifiedSampler:
        """A sampler of the rows. Its segments are all the model's clusters, even empty ones."""
        cluster_count = len(self.segmenter.order_) if self.segmenter else self.labels.max() + 1
        return StratifiedSampler(self.labels, self.weights, cluster_count)

    def has_only_numbers(self) -> bool:
        """Whether the table has neither categories nor booleans."""
        return all(column.kind == "number" for column in self.table.columns)


def validate_plot_input(
    X: Any,
    model: Any,
    names: Sequence[str] | None,
    sample_weight: ArrayLike | None,
    given_labels: ArrayLike | None = None,
) -> PlotInput:
    """Validate `X`, and label it by `model`, which is a fitted model or an array of labels.

    `given_labels` replace those labels.
    """
    X, segmenter = gather_if_dask(X, "X"), None
    if isinstance(model, Segmenter):
        segmenter, table = model, model._read_table(X)
        labels = model._label_table(table, sample_weight)
        # With names, a Segmenter selects its columns, so `X` may have others, or another order.
        if names is None and not (hasattr(model, "feature_names_in_") or model._is_geographic):
            names = get_column_names(X)
    elif hasattr(model, "predict"):
        labels = model.predict(X)
        if clusterers.find_centers(model) is not None:
            segmenter = Segmenter.around(model)
        if segmenter and isinstance(model, KModes):
            table = segmenter._read_table(X)
        else:
            table = read_numeric_table(X, allows_nan=clusterers.accepts_nan(model))
        if segmenter and clusterers.has_size_limits(model):
            labels = segmenter._label_table(table, sample_weight)
        labels = validate_plot_labels(labels, table.values.shape[0])
    else:
        table = X if isinstance(X, CodedTable) else read_numeric_table(X)
        min_label = -1 if table is X else 0
        labels = validate_plot_labels(model, table.values.shape[0], min_label)

    if given_labels is not None:
        labels = validate_plot_labels(given_labels, len(labels))
        if segmenter and labels.max() >= (k := len(segmenter.order_)):
            raise ValueError(f"labels must be from 0 to {k - 1}, but one is {labels.max()}.")
    weights = convert_to_weights(sample_weight, labels)
    if (labels if weights is None else labels[weights > 0]).max() < 0:
        raise ValueError("X has no row of positive weight that is in a cluster.")
    metric = get_metric(segmenter.model_) if segmenter else "euclidean"
    metric = "haversine" if segmenter and segmenter._is_geographic else metric
    return PlotInput(rename_columns(table, names), labels, weights, metric, segmenter)


def read_numeric_table(X: Any, *, allows_nan: bool = False) -> CodedTable:
    """`X` as a table of numbers. Sparse rows stay sparse, unless they have at most two columns."""
    incomplete_input = INCOMPLETE_INPUT._replace(reads_names=False, is_training=False)
    rows = validate_input(X, None, incomplete_input if allows_nan else COMPLETE_INPUT).rows
    names = get_column_names(X) or [f"column {index + 1}" for index in range(rows.shape[1])]
    columns = [ColumnFormat(str(name)) for name in names]
    return CodedTable(densify_rows(rows) if len(columns) <= 2 else rows, columns)


def validate_plot_labels(value: Any, row_count: int, min_label: int = 0) -> Array:
    """`value` as an array of `row_count` cluster indices, each at least `min_label`."""
    labels = convert_to_array(value, "labels")
    requirement = f"model must be a fitted model, or {row_count} integer labels that count from 0"
    if labels.shape != (row_count,) or labels.dtype.kind not in "iu":
        raise ValueError(f"{requirement}, not {labels.dtype} values of shape {labels.shape}.")
    if labels.min() < min_label:
        raise ValueError(f"{requirement}, but row {labels.argmin()} has label {labels.min()}.")
    return labels.astype(np.intp)


def get_metric(model: Any) -> str:
    """The name of the distance by which `model` clusters."""
    class_names = clusterers.list_class_names(model)
    if "KMedoids" in class_names:
        return str(model._metric)
    if clusterers.has_unit_centers(model):
        return "cosine"
    metrics = (metric for name, metric in METRIC_BY_CLASS_NAME.items() if name in class_names)
    return next(metrics, "euclidean")


def rename_columns(table: CodedTable, names: Sequence[str] | None) -> CodedTable:
    """`table` with the column names `names`, or unchanged if that is None."""
    if names is None:
        return table
    new_names, column_count = list(map(str, names)), len(table.columns)
    if len(new_names) != column_count:
        raise ValueError(f"names has length {len(new_names)}, but X has {column_count} columns.")
    pairs = zip(table.columns, new_names, strict=True)
    return table._replace(columns=[column._replace(name=name) for column, name in pairs])
