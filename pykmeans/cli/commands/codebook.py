"""The commands for embeddings, which read shards a block at a time."""

from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import pykmeans
from pykmeans import progress
from pykmeans.cli.errors import CommandError
from pykmeans.cli.write.outputs import validate_outputs, write_outputs
from pykmeans.cli.write.printing import Report, print_report
from pykmeans.formatting import format_count

ARRAY_SUFFIXES = (".npy",)


def run_codebook(options: Namespace) -> int:
    """Run `pykmeans codebook`: train centers, and label for --out. Return the exit status."""
    paths = options.model, options.centers, options.out
    if not any(paths):
        raise CommandError("nothing would be kept. Pass --model, --centers or --out.")
    outputs = {"centers": (options.centers, ARRAY_SUFFIXES), "out": (options.out, ARRAY_SUFFIXES)}
    validate_outputs([options.file], model=(options.model, None), **outputs)
    table = pykmeans.open_shards(options.file, options.column)
    with progress.bar("Training"):
        model = pykmeans.train_codebook(
            table,
            options.k,
            effort=options.effort,
            metric=options.metric,
            random_state=options.seed,
            n_threads=options.threads,
        )
    with progress.bar("Labeling"):
        labels = model.predict(table) if options.out else np.empty(0, np.int32)
    write_outputs(
        (options.model, partial(pykmeans.save, model.set_params(n_threads=None))),
        (options.centers, partial(np.save, arr=model.cluster_centers_)),
        (options.out, partial(np.save, arr=labels)),
    )
    fields: dict[str, Any] = {
        "rows": len(table),
        "columns": table.shape[1],
        "k": options.k,
        "notes": [],
    }
    text = f"Trained {format_count(options.k, 'center')} on {describe_shards(table)}."
    if options.out:
        sizes = np.bincount(labels, minlength=options.k)
        fields["sizes"] = sizes
        text += f" A cluster has from {sizes.min():,} to {sizes.max():,} rows."
    print_report(Report(fields, text), *paths, as_json=options.json)
    return 0


def run_nearest(options: Namespace) -> int:
    """Run `pykmeans nearest`: find each row's nearest centers. Return the exit status."""
    outputs = {
        "out": (options.out, ARRAY_SUFFIXES),
        "distances": (options.distances, ARRAY_SUFFIXES),
    }
    validate_outputs([options.file, options.model], **outputs)
    model = load_codebook(options.model).set_params(n_threads=options.threads)
    table = pykmeans.open_shards(options.file, options.column)
    with progress.bar("Searching"):
        distances, indices = model.find_nearest_centers(table, options.m)
    write_outputs(
        (options.out, partial(np.save, arr=indices)),
        (options.distances, partial(np.save, arr=distances)),
    )
    fields = {"rows": len(table), "columns": table.shape[1], "m": options.m, "notes": []}
    text = f"Found the {format_count(options.m, 'nearest center')} of {describe_shards(table)}."
    print_report(Report(fields, text), options.out, options.distances, as_json=options.json)
    return 0


def load_codebook(path: Path) -> Any:
    """Return the model in `path`. Raises CommandError unless it has `find_nearest_centers`."""
    try:
        model = pykmeans.load(path)
    except ValueError as error:
        raise CommandError(error) from None
    if not hasattr(model, "find_nearest_centers"):
        raise CommandError(
            f"{path}: this is a {type(model).__name__}, not a codebook. Use pykmeans predict."
        )
    return model


def describe_shards(table: Any) -> str:
    """Return the size of the result of `open_shards` in words."""
    rows, values = format_count(len(table), "row"), format_count(table.shape[1], "value")
    return f"{rows} of {values} from {format_count(len(table.shards), 'file')}"
