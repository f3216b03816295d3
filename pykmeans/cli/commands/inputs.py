"""Reads the table and the saved model that a command's options name."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

import pykmeans
from pykmeans import progress
from pykmeans.cli.commands import zones
from pykmeans.cli.commands.preload import preload_estimators
from pykmeans.cli.errors import CommandError
from pykmeans.cli.read.columns import find_columns
from pykmeans.cli.read.dataset import Dataset, DatasetOptions, read_model_dataset
from pykmeans.cli.read.sources import read_iris, read_table
from pykmeans.cli.read.table import ReadOptions, Table
from pykmeans.cli.write.outputs import TABLE_SUFFIXES, validate_outputs
from pykmeans.segments.outliers import compute_ranges

DECIMAL_MARKS = {"point": ".", "comma": ",", None: None}


def validate_table_outputs(
    options: Namespace, *other_inputs: Path, **other_outputs: tuple[Path, Sequence[str] | None]
) -> None:
    """Raise an error if --out or another output is invalid or would overwrite an input file."""
    if options.json and str(options.out) == "-":
        raise CommandError("--json and --out - cannot both go to standard output.")
    out = None if str(options.out) == "-" else options.out
    validate_outputs([options.file, *other_inputs], out=(out, TABLE_SUFFIXES), **other_outputs)


@contextmanager
def show_reading_progress(options: Namespace, *, preload: bool = False) -> Iterator[None]:
    """Show a progress bar during the `with` block, and if `preload`, import the estimators."""
    with (
        preload_estimators() if preload and options.file else nullcontext(),
        progress.bar(f"Reading {options.file or options.example}"),
    ):
        yield


def read_input_table(options: Namespace, model: pykmeans.Segmenter | None = None) -> Table:
    """Return the `Table` in the command's input file, or the iris data for --example.

    What `options` leave open is read as the table of `model` was.
    """
    if not options.file:
        return read_iris()
    settings = getattr(model, "table_", {})
    read_options = ReadOptions(
        options.header,
        options.sheet,
        options.encoding or settings.get("encoding") or "utf-8",
        list(getattr(model, "feature_names_in_", ())),
        settings.get("header"),
        settings.get("sheet"),
    )
    return read_table(options.file, read_options)


def get_dataset_options(options: Namespace) -> DatasetOptions:
    """Return the options that select a table's columns and rows, as `DatasetOptions`."""
    decimal_mark = DECIMAL_MARKS[options.decimal]
    return DatasetOptions(
        options.columns, options.ignore, options.missing, decimal_mark, options.weight
    )


def describe_reading(options: Namespace, dataset: Dataset) -> dict[str, Any]:
    """Return a model's `table_`: what it needs, beside its columns, to read new rows as `dataset`.

    The keys are part of the model file format.
    """
    ranges = compute_ranges(dataset.coded_table)
    if options.coordinates:
        # Longitudes wrap around, so two far apart as numbers may be neighbors.
        ranges[:, 1] = np.nan
    return {
        "width": dataset.table.column_count,
        "fillers": dataset.fill_values,
        "ranges": ranges,
        "missing": options.missing,
        "weight": dataset.weight_column,
        "encoding": options.encoding,
        "header": options.header,
        "sheet": dataset.table.sheet_name,
    }


def load_model(path: Path, options: Namespace) -> pykmeans.Segmenter:
    """Return the model in `path` as a `Segmenter`, wrapping any other fitted clusterer.

    Its --missing and --encoding become those of `options`, unless these state their own.
    """
    try:
        model: Any = pykmeans.load(path)
    except ValueError as error:
        raise CommandError(error) from None
    try:
        segmenter = model if hasattr(model, "model_") else pykmeans.Segmenter.around(model)
    except ValueError as error:
        raise CommandError(f"{path}: {error}") from None
    settings, estimator = getattr(segmenter, "table_", {}), segmenter.model_
    own_policy = "keep" if getattr(estimator, "missing", None) == "keep" else None
    options.missing = options.missing or settings.get("missing") or own_policy
    options.encoding = options.encoding or settings.get("encoding")
    estimator.set_params(n_threads=options.threads)
    if segmenter._is_geographic:
        zones.validate_coordinate_options(options)
    if options.missing == "keep":
        if type(estimator) is not pykmeans.KMeans:
            name = type(estimator).__name__
            raise CommandError(f"{path}: --missing keep needs a KMeans model, not {name}.")
        # Every algorithm of KMeans labels a new row by its nearest center.
        estimator.set_params(missing="keep", algorithm="lloyd")
    return segmenter


def get_weight_name(model: pykmeans.Segmenter) -> str | None:
    """Return the name of the column that weighted the rows of `model`, if one did."""
    column = getattr(model, "table_", {}).get("weight")
    return column.name if column else None


def read_rows_for_model(
    options: Namespace, model: pykmeans.Segmenter, *, is_training: bool = False
) -> Dataset:
    """Return the dataset of the columns of `model` in the input table.

    --missing median fills cells with the model's medians, or if `is_training` with the table's.
    """
    fill_values = None if is_training else getattr(model, "table_", {}).get("fillers")
    with show_reading_progress(options):
        table = read_input_table(options, model)
        column_indices = find_model_columns(table, model, options.encoding)
        dataset = read_model_dataset(
            table,
            model._columns,
            column_indices,
            get_dataset_options(options),
            fill_values,
            is_training=is_training,
        )
    if model._is_geographic:
        zones.require_valid_coordinates(dataset)
    return dataset


def find_model_columns(table: Table, model: pykmeans.Segmenter, encoding: str | None) -> list[int]:
    """Return the index in `table`, read with `encoding`, of each column of `model`."""
    expected_width = getattr(model, "table_", {}).get("width", model.n_features_in_)
    names = list(getattr(model, "feature_names_in_", table.column_names))
    if not (table.header and hasattr(model, "feature_names_in_")):
        if table.column_count != expected_width:
            raise ValueError(
                f"there are {table.column_count} columns, but the model had {expected_width}."
                + table.format_vector_advice("nearest")
            )
        table.notes.append("Columns were matched by position.")
        if len(names) == expected_width:
            names = table.column_names
        if model._coordinate_indices and not hasattr(model, "feature_names_in_"):
            names = [names[index] for index in model._coordinate_indices]
    try:
        return find_columns(table, names, "the model")
    except ValueError as error:
        if not encoding or table.line_unit != "line":
            raise
        raise ValueError(f"{error} It was read as {encoding}. See --encoding.") from None
