"""The commands whose input is an image."""

from argparse import Namespace

import numpy as np

import pykmeans
from pykmeans import progress
from pykmeans.cli.errors import CommandError
from pykmeans.cli.read.image import read_image
from pykmeans.cli.write.outputs import IMAGE_SUFFIXES, validate_outputs, write_outputs
from pykmeans.cli.write.printing import Report, print_report
from pykmeans.formatting import format_count

MAX_PALETTE_SIZE = 256


def run_quantize(options: Namespace) -> int:
    """Run `pykmeans quantize`: write the image in at most k colors. Return the exit status."""
    if options.k > MAX_PALETTE_SIZE:
        raise CommandError(
            f"{options.out}: a PNG palette holds {MAX_PALETTE_SIZE} colors, but -k is {options.k}."
        )
    return cluster_image(options, "color")


def run_segment(options: Namespace) -> int:
    """Run `pykmeans segment`: write the image as at most k regions. Return the exit status."""
    return cluster_image(options, "region", compactness=options.compactness)


def cluster_image(options: Namespace, cluster_noun: str, **parameters: float) -> int:
    """Apply the function of `pykmeans.image` that `options.command` names, and write the PNG.

    `parameters` are passed to that function. `cluster_noun` is the report's word for a cluster.
    """
    validate_outputs([options.file], out=(options.out, IMAGE_SUFFIXES))
    with progress.bar(f"Reading {options.file}"):
        image = read_image(options.file)
    with progress.bar("Clustering"):
        result = getattr(pykmeans.image, options.command)(
            image, options.k, random_state=options.seed, n_threads=options.threads, **parameters
        )
    output = result.to_image()
    with progress.bar("Writing"):
        write_outputs((options.out, lambda file: output.save(file, "PNG")))

    k = len(result.palette)
    fields = {"k": k, "width": output.width, "height": output.height}
    if options.json:
        fields |= {"palette": result.palette, "sizes": np.bincount(result.indices.ravel())}
    text = f"{output.width:,} × {output.height:,} pixels in {format_count(k, cluster_noun)}."
    print_report(Report(fields, text), options.out, as_json=options.json)
    return 0
