"""The commands that apply a saved model to a table."""

from argparse import Namespace
from functools import partial
from pathlib import Path

from pykmeans import progress
from pykmeans.cli.algorithms import has_size_options
from pykmeans.cli.commands import inputs, labeling, zones
from pykmeans.cli.errors import CommandError
from pykmeans.cli.write import notes, reports
from pykmeans.cli.write.outputs import write_outputs
from pykmeans.cli.write.printing import print_report
from pykmeans.cli.write.tables import iter_label_blocks, require_output_fits
from pykmeans.formatting import format_count


def run_predict(options: Namespace) -> int:
    """Run `pykmeans predict`: label the table's rows by a saved model. Return the exit status."""
    if not options.out and not options.json:
        options.out = Path("-")
    inputs.validate_table_outputs(options, options.model)
    model = inputs.load_model(options.model, options)
    settings = getattr(model, "table_", {})
    if options.missing == "median" and not settings:
        raise CommandError(f"{options.model}: only a model from `pykmeans fit` stores its medians.")
    if has_limits := has_size_options(options):
        zones.validate_size_options(options)
        zones.require_limit_count(options, len(model.order_))
        options.weight = inputs.get_weight_name(model)
    dataset = inputs.read_rows_for_model(options, model)
    if model._get_requested_limits() and not has_limits:
        dataset.table.notes.append(
            "Each row gets its nearest center, so the model's size limits may not hold. To limit "
            "these rows, use --size-min, --size-max or --equal-sizes."
        )
    require_output_fits(options.out, dataset.table, 2)
    with progress.bar("Labeling"):
        dataset.table.notes += notes.describe_drift(dataset, model._columns, settings.get("ranges"))
        if has_limits:
            labels = zones.assign_within_limits(options, model, dataset)
        else:
            labels = labeling.predict_labels(model, dataset)
        write_rows = partial(labeling.write_clustered_rows, options.out, dataset, model, labels)
        write_outputs((options.out, write_rows))
    report = reports.build_predict_report(dataset, labels, len(model.order_))
    report = report._replace(label_blocks=iter_label_blocks(dataset, labels.__getitem__))
    print_report(report, options.out, as_json=options.json)
    return 0


def run_verify(options: Namespace) -> int:
    """Run `pykmeans verify`: audit a saved model on its table. Return 1 if it fails, else 0."""
    model = inputs.load_model(options.model, options)
    labeling.require_auditable(model.model_, options.model)
    options.weight = inputs.get_weight_name(model)
    dataset = inputs.read_rows_for_model(options, model, is_training=True)
    if (label_count := len(getattr(model.model_, "labels_", ()))) != len(dataset.values):
        raise ValueError(
            f"there are {format_count(len(dataset.values), 'row')}, but the model has labels for "
            f"{label_count:,}. Give the table that it was fitted to, with the same --missing."
        )
    audit = labeling.audit_model(model, dataset, options.rows)
    print_report(reports.build_verify_report(audit), as_json=options.json)
    return int(not audit.ok)
