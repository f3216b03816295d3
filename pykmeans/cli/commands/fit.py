"""The commands that cluster a table."""

import copy
from argparse import Namespace
from dataclasses import replace
from functools import partial
from typing import Any, BinaryIO

import numpy as np

import pykmeans
from pykmeans import progress
from pykmeans.arrays import scratch
from pykmeans.cli.algorithms import (
    ALGORITHMS,
    choose_unit_count,
    configure_estimator,
    create_estimator,
    find_algorithm_name,
    get_estimator_name,
)
from pykmeans.cli.commands import inputs, labeling, zones
from pykmeans.cli.errors import CommandError
from pykmeans.cli.read.dataset import Dataset, select_coordinates, select_dataset
from pykmeans.cli.read.other_columns import read_other_columns
from pykmeans.cli.study import Study
from pykmeans.cli.write import notes, reports
from pykmeans.cli.write.outputs import PLOT_SUFFIXES, validate_outputs, write_outputs
from pykmeans.cli.write.printing import print_report
from pykmeans.cli.write.tables import require_output_fits
from pykmeans.segments.numbering import count_moves
from pykmeans.tables.coordinates import EARTH_RADIUS_KM, SphereEncoding, require_coordinate_columns
from pykmeans.tables.encoding import Encoding


def run_fit(options: Namespace) -> int:
    """Run `pykmeans fit`: cluster the table, write the outputs, and return the exit status."""
    inputs.validate_table_outputs(
        options,
        options.start_model,
        options.fixed,
        model=(options.model, None),
        plot=(options.plot, PLOT_SUFFIXES),
        report=(options.report, [".html", ".htm"]),
    )
    study = refit_old_model(options) if options.start_model else fit_new_model(options)
    dataset, model = study.dataset, study.model
    if not options.coordinates:
        dataset.table.notes += notes.describe_outliers(dataset, model.scale)
    if options.model:
        model.table_ = inputs.describe_reading(options, dataset)
        if study.fixed_names:
            model.table_["fixed_names"] = list(study.fixed_names)
    if options.verify:
        study.audit = labeling.audit_model(model, dataset, "auto")

    # matplotlib is slow to import.
    def write_plot(file: BinaryIO) -> None:
        from pykmeans.cli.write.figures import write_fit_figure

        write_fit_figure(file, options.plot, dataset, model)

    def write_page(file: BinaryIO) -> None:
        from pykmeans.cli.write.page import render_page

        file.write(render_page(study, options).encode(errors="replace"))

    write_rows = partial(labeling.write_clustered_rows, options.out, dataset, model, model.labels_)
    with progress.bar("Writing"):
        report = reports.build_fit_report(study)
        write_outputs(
            (options.model, partial(pykmeans.save, model)),
            (options.plot, write_plot),
            (options.report, write_page),
            (options.out, write_rows),
        )
    paths = options.out, options.model, options.plot, options.report
    print_report(report, *paths, as_json=options.json)
    return int(study.audit is not None and not study.audit.ok)


def run_choose_k(options: Namespace) -> int:
    """Run `pykmeans choose-k`: print each k's scores and the best k. Return the exit status."""
    validate_outputs([options.file], plot=(options.plot, PLOT_SUFFIXES))
    if options.coordinates:
        zones.validate_coordinate_options(options)
    dataset = read_new_dataset(options)
    scale = choose_scale(options, dataset)
    if not options.coordinates:
        dataset.table.notes += notes.describe_outliers(dataset, scale)
    choice = compare_cluster_counts(options, dataset, scale)

    def write_plot(file: BinaryIO) -> None:
        # matplotlib is slow to import.
        from pykmeans.cli.write.figures import write_choose_k_figure

        write_choose_k_figure(file, options.plot, choice)

    write_outputs((options.plot, write_plot))
    report = reports.build_choose_k_report(
        dataset, "sphere" if options.coordinates else scale, choice
    )
    print_report(report, options.plot, as_json=options.json)
    return 0


def fit_new_model(options: Namespace) -> Study:
    """Read the table, choose k if -k does not state it, and cluster the rows."""
    options.algorithm = options.algorithm or "lloyd"
    options.k = options.k or zones.count_listed_limits(options)
    is_categorical, k, choice = options.algorithm == "modes", options.k, None
    validate_algorithm(options, has_fixed=bool(options.fixed))
    dataset = read_new_dataset(options, options.out, is_categorical=is_categorical)
    scale = "none" if is_categorical else choose_scale(options, dataset)
    max_k = min(options.max_k, len(dataset.values))
    if not isinstance(k, int) and ALGORITHMS[options.algorithm].k_parameter == "max_clusters":
        k = max_k
    elif not isinstance(k, int) and options.algorithm == "som":
        k = choose_unit_count(len(dataset.values))
    elif not isinstance(k, int):
        choice = compare_cluster_counts(options, dataset, scale)
        k = choice.k if k == "auto" else min(choice.segment_k, max_k)
    require_enough_rows(dataset, k, options.algorithm)
    fixed = zones.read_fixed_centers(options, dataset, k) if options.fixed else None
    model = pykmeans.Segmenter(
        create_estimator(options, k, dataset.values.shape),
        scale=scale,
        coordinates=tuple(dataset.column_names) if options.coordinates else None,
    )
    return fit_study(model, dataset, options.algorithm, fixed, choice)


def refit_old_model(options: Namespace) -> Study:
    """Read the table as the model of --from did, and cluster the rows from its centers."""
    old_model = inputs.load_model(options.start_model, options)
    k, old_algorithm = len(old_model.order_), find_algorithm_name(old_model.model_)
    has_columns = options.columns or options.ignore or options.categories or options.coordinates
    if has_columns or options.k not in (None, k):
        raise CommandError(
            f"--from keeps the model's columns and its {k} clusters. "
            "Leave out -k, --columns, --ignore, --categories and --coordinates, or else --from."
        )
    options.algorithm = options.algorithm or old_algorithm
    options.weight = options.weight or inputs.get_weight_name(old_model)
    options.k, options.coordinates = k, old_model.coordinates
    zones.inherit_size_options(options, old_model)
    fixed = zones.get_model_fixed_centers(old_model, options.start_model)
    validate_algorithm(options, has_fixed=bool(fixed or options.fixed))
    dataset = inputs.read_rows_for_model(options, old_model, is_training=True)
    settings = getattr(old_model, "table_", {})
    options.header = settings.get("header") if options.header is None else options.header
    require_output_fits(options.out, dataset.table, 2)
    require_enough_rows(dataset, k, options.algorithm)
    if ALGORITHMS[options.algorithm].k_parameter == "max_clusters":
        # These would choose another k.
        options.algorithm = "lloyd"
    if options.fixed:
        fixed = zones.read_fixed_centers(options, dataset, k)
    has_old_class = type(old_model.model).__name__ == get_estimator_name(options)
    if options.algorithm == old_algorithm and has_old_class:
        estimator = configure_estimator(copy.copy(old_model.model), options)
    else:
        estimator = create_estimator(options, k, dataset.values.shape)
    old_labels = labeling.predict_labels(old_model, dataset)
    dataset.table.notes += notes.describe_drift(dataset, old_model._columns, settings.get("ranges"))
    model = old_model.set_params(model=estimator, scale=options.scale or old_model.scale)
    study = fit_study(model.set_params(warm_start=True), dataset, options.algorithm, fixed)
    model.set_params(warm_start=False)
    study.moves = count_moves(old_labels, model.labels_)
    return study


def validate_algorithm(options: Namespace, *, has_fixed: bool) -> None:
    """Raise CommandError if --algorithm does not go with another option.

    For coordinates, "lloyd" becomes "spherical", which is Lloyd's algorithm on the sphere.
    """
    zones.validate_zone_options(options, has_fixed=has_fixed)
    if options.coordinates and options.algorithm == "lloyd":
        options.algorithm = "spherical"
    has_k = isinstance(options.k, int)
    if options.verify:
        estimator_class = getattr(pykmeans, get_estimator_name(options))
        labeling.require_auditable(estimator_class(), "--verify")
    if options.algorithm == "modes" and (not has_k or options.scale not in (None, "none")):
        raise CommandError("--algorithm modes needs a number for -k, and has no --scale.")
    if options.algorithm == "flats" and not has_k:
        raise CommandError("--algorithm flats needs a number for -k: it cannot count the flats.")
    match options.algorithm, dict(options.set).get("shape"):
        case "som", [int(height), int(width)] if has_k and height * width != options.k:
            raise CommandError(
                f"--set shape={height},{width} has {height * width} units, "
                f"but -k or --from asks for {options.k}."
            )
    if options.missing == "keep" and options.algorithm != "lloyd":
        raise CommandError(
            f"--missing keep needs --algorithm lloyd, not {options.algorithm}. "
            "Use --missing drop or --missing median."
        )


def require_enough_rows(dataset: Dataset, k: int, algorithm: str) -> None:
    """Raise ValueError if `dataset` has fewer than `k` rows, which only a map accepts."""
    if k > (row_count := len(dataset.values)) and algorithm != "som":
        raise ValueError(f"-k must be from 1 to the number of rows, {row_count:,}, not {k}.")


def read_new_dataset(
    options: Namespace, out: Any = None, *, is_categorical: bool = False
) -> Dataset:
    """Return the columns that `options` select, if the labeled rows fit in the file `out`."""
    with inputs.show_reading_progress(options, preload=True):
        table = inputs.read_input_table(options)
        require_output_fits(out, table, 2)
        if options.coordinates:
            dataset = select_coordinates(
                table, inputs.get_dataset_options(options), options.coordinates
            )
            zones.require_valid_coordinates(dataset)
            require_coordinate_columns(dataset.coded_table)
            return dataset
        return select_dataset(
            table,
            inputs.get_dataset_options(options),
            is_categorical=is_categorical,
            category_names=options.categories,
        )


def choose_scale(options: Namespace, dataset: Dataset) -> str:
    """Return --scale or its default, which is "none" where all columns have the same unit."""
    has_one_unit = options.example or options.coordinates or dataset.table.is_array
    return str(options.scale or ("none" if has_one_unit else "standard"))


def compare_cluster_counts(options: Namespace, dataset: Dataset, scale: str) -> Any:
    """Return the result of `pykmeans.choose_k` on the scaled rows, for k up to --max-k.

    With missing cells, it takes the complete rows. If those are a minority, it takes all rows, with
    the column's mean in each missing cell. Coordinates become points in space, in kilometers.
    """
    table, weights = dataset.coded_table, dataset.weights
    if options.coordinates:
        rows = SphereEncoding.create(table).encode_rows(table.values)
        rows *= EARTH_RADIUS_KM
    else:
        rows = Encoding.fit(table, scale, weights, keeps_codes=False).encode_rows(table.values)
    if options.missing == "keep" and (is_missing := np.isnan(rows)).any():
        if (is_complete := ~is_missing.any(axis=1)).mean() >= 0.5:
            rows, weights = rows[is_complete], None if weights is None else weights[is_complete]
        else:
            rows = np.where(is_missing, np.nanmean(rows, axis=0), rows)
    row_count = len(rows) if weights is None else np.count_nonzero(weights)
    with progress.bar("Comparing numbers of clusters"):
        return pykmeans.choose_k(
            rows,
            range(1, min(options.max_k, row_count) + 1),
            sample_weight=weights,
            random_state=options.seed,
            n_threads=options.threads,
        )


def fit_study(
    model: pykmeans.Segmenter,
    dataset: Dataset,
    algorithm: str,
    fixed: zones.FixedCenters | None,
    choice: Any = None,
) -> Study:
    """Fit `model` to `dataset` around the centers `fixed`, and return it with its summary."""
    if fixed:
        model.model.set_params(fixed_centers=fixed.rows)
    table, weights = dataset.coded_table, dataset.weights
    with progress.bar("Clustering"):
        with zones.translate_errors(dataset, fixed):
            model.fit(table, sample_weight=weights)
        labels = getattr(model.model_, "labels_", None)
        if labels is not None and not scratch.has_memory_for(labels.nbytes):
            # This frees the memory that `model.labels_` needs when it is first read.
            model.model_.labels_ = scratch.copy_as_contiguous(labels[:, None], np.int32)[:, 0]
        del labels
        other_table = read_other_columns(dataset)
        summary = model._summarize_table(table, other_table, model.labels_, weights)
    fixed_names = fixed.names if fixed else []
    summary = replace(summary, names=zones.list_center_names(dataset, summary, fixed_names))
    return Study(dataset, model, summary, algorithm, choice, fixed_names=fixed_names)
