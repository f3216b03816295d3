"""The command that divides one column into classes."""

from argparse import Namespace

import numpy as np

import pykmeans
from pykmeans import progress
from pykmeans.cli.commands import inputs
from pykmeans.cli.read.dataset import select_dataset
from pykmeans.cli.write import reports
from pykmeans.cli.write.outputs import write_outputs
from pykmeans.cli.write.printing import print_report
from pykmeans.cli.write.tables import require_output_fits, write_labeled_rows
from pykmeans.formatting import format_count


def run_breaks(options: Namespace) -> int:
    """Run `pykmeans breaks`: split one column into classes. Return the exit status."""
    if options.method == "natural" and options.k is None:
        raise ValueError("Give the number of classes with -k, or use --method head-tail.")
    if options.method == "head-tail" and options.k is not None:
        raise ValueError("--method head-tail finds the number of classes itself. Remove -k.")
    inputs.validate_table_outputs(options)
    with inputs.show_reading_progress(options):
        table = inputs.read_input_table(options)
        require_output_fits(options.out, table, 1)
        dataset = select_dataset(table, inputs.get_dataset_options(options), is_single_column=True)
    values = dataset.values[:, 0]
    if options.k is not None and (distinct_count := len(np.unique(values))) < options.k:
        raise ValueError(
            f"-k {options.k} is too many for the {format_count(distinct_count, 'distinct value')} "
            f'in "{dataset.column_names[0]}".'
        )
    with progress.bar("Finding breaks"):
        if options.method == "head-tail":
            edges = pykmeans.find_head_tail_breaks(values, n_threads=options.threads)
        else:
            edges = pykmeans.natural_breaks(values, options.k, n_threads=options.threads)
        labels = np.searchsorted(edges[1:-1], values)
        results = {"class": labels.__getitem__}
        write_outputs(
            (options.out, lambda file: write_labeled_rows(file, options.out, dataset, results))
        )
    print_report(
        reports.build_breaks_report(dataset, edges, labels), options.out, as_json=options.json
    )
    return 0
