"""The options for zones and depots: --coordinates, the size limits and --fixed."""

import re
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import pykmeans
from pykmeans.cli.algorithms import has_size_options
from pykmeans.cli.errors import CommandError
from pykmeans.cli.read.dataset import Dataset
from pykmeans.cli.read.fixed_centers import read_fixed_dataset
from pykmeans.cli.read.other_columns import find_name_column, read_names
from pykmeans.formatting import format_count, format_exactly, format_number
from pykmeans.segments.summary import Summary
from pykmeans.tables.coordinates import CoordinateError, require_coordinates
from pykmeans.tables.encoding import decode_rows

SPHERE_ALGORITHMS = ("lloyd", "spherical", "medoids")
SIZE_LIMIT_ALGORITHMS = ("lloyd", "spherical")
FIXED_CENTER_ALGORITHMS = ("lloyd", "spherical", "medoids")
OPTION_BY_PARAMETER = {
    "size_min": "--size-min",
    "size_max": "--size-max",
    "sample_weight": "--weight",
    "n_clusters": "-k",
    "fixed_centers": "--fixed",
}
PARAMETER = re.compile(rf"\b({'|'.join(OPTION_BY_PARAMETER)})\b(=?)")


class FixedCenters(NamedTuple):
    """The centers of --fixed, or those that the model of --from has."""

    rows: NDArray[Any]
    """In the original units."""
    names: list[str | None]
    positions: list[str]
    """Where each comes from, such as "depots.csv, line 2"."""


def validate_zone_options(options: Namespace, *, has_fixed: bool) -> None:
    """Raise CommandError if --coordinates, a size limit or --fixed conflicts with an option."""
    validate_size_options(options)
    if options.coordinates:
        validate_coordinate_options(options)
    for subject, is_used, algorithms in (
        ("--coordinates", options.coordinates, SPHERE_ALGORITHMS),
        ("A size limit", has_size_options(options), SIZE_LIMIT_ALGORITHMS),
        ("--fixed", has_fixed, FIXED_CENTER_ALGORITHMS),
    ):
        if is_used and options.algorithm not in algorithms:
            raise CommandError(
                f"{subject} needs --algorithm {', '.join(algorithms[:-1])} or {algorithms[-1]}, "
                f"not {options.algorithm}."
            )
    if (has_fixed or has_size_options(options)) and not isinstance(options.k, int):
        included = ", including the fixed ones" if has_fixed else ""
        raise CommandError(
            f"{'--fixed' if has_fixed else 'A size limit'} needs the number of clusters{included}, "
            "as in -k 20."
        )
    require_limit_count(options, options.k)


def validate_size_options(options: Namespace) -> None:
    """Raise CommandError if the size limits conflict with each other or with --missing."""
    if options.equal_sizes and (options.size_min, options.size_max) != (None, None):
        raise CommandError("--equal-sizes does not go with --size-min or --size-max.")
    if has_size_options(options) and options.missing == "keep":
        raise CommandError("A size limit needs complete rows. Use --missing drop or median.")


def validate_coordinate_options(options: Namespace) -> None:
    """Raise CommandError if another option has no meaning for latitude and longitude."""
    if options.columns or options.categories:
        raise CommandError(
            "--coordinates clusters only its two columns. Leave out --columns and --categories."
        )
    if getattr(options, "scale", None) not in (None, "none"):
        raise CommandError(f"Coordinates are not scaled. Leave out --scale {options.scale}.")
    if options.missing not in (None, "drop"):
        raise CommandError(
            f"--missing {options.missing} cannot place a row that lacks a coordinate. "
            "Use --missing drop."
        )


def count_listed_limits(options: Namespace) -> int | None:
    """Return the number of clusters that a list in --size-min or --size-max implies, if any."""
    limits = options.size_min, options.size_max
    return next((len(limit) for limit in limits if isinstance(limit, list)), None)


def require_limit_count(options: Namespace, k: int) -> None:
    """Raise CommandError unless each list of size limits has one for each of `k` clusters."""
    for option, limit in (("--size-min", options.size_min), ("--size-max", options.size_max)):
        if isinstance(limit, list) and len(limit) != k:
            raise CommandError(
                f"{option} has {len(limit)} numbers, but there {'is' if k == 1 else 'are'} "
                f"{format_count(k, 'cluster')}. Give one number, or one for each cluster, "
                "without thousands separators."
            )


def require_valid_coordinates(dataset: Dataset) -> None:
    """Raise ValueError, which names the line, at the first coordinate that is out of range."""
    try:
        require_coordinates(dataset.values)
    except CoordinateError as error:
        position = dataset.format_position(error.row_index, error.column_index)
        raise ValueError(f"{position}: {error.reason}") from None


def read_fixed_centers(options: Namespace, dataset: Dataset, k: int) -> FixedCenters:
    """Return the centers in the file of --fixed, which has the columns of `dataset`."""
    path: Path = options.fixed
    try:
        fixed = read_fixed_dataset(path, dataset, options.encoding)
        if options.coordinates:
            require_valid_coordinates(fixed)
        if (count := len(fixed.values)) > k:
            raise ValueError(f"there are {count:,} fixed centers, but -k {k} counts them too.")
    except ValueError as error:
        raise CommandError(f"{path}: {error}") from None
    dataset.table.notes += [f"{path}: {note}" for note in fixed.table.notes]
    rows = np.arange(count)
    positions = [f"{path}: {fixed.format_line(row)}" for row in range(count)]
    names = read_names(fixed, find_name_column(fixed), rows)
    return FixedCenters(decode_rows(fixed.coded_table), names, positions)


def get_model_fixed_centers(model: pykmeans.Segmenter, path: Path) -> FixedCenters | None:
    """Return the fixed centers of `model`, which was loaded from `path`, or None if it has none."""
    if not (count := model._fixed_count):
        return None
    names = getattr(model, "table_", {}).get("fixed_names", [])
    positions = [f"{path}: cluster {cluster}" for cluster in range(count)]
    return FixedCenters(model.cluster_centers_[:count], names, positions)


def inherit_size_options(options: Namespace, model: pykmeans.Segmenter) -> None:
    """Give `options` the size limits of `model`, unless they state any of their own."""
    if not has_size_options(options) and (limits := model._get_requested_limits()):
        options.size_min, options.size_max = limits
        options.equal_sizes = all(limit is None for limit in limits)


def assign_within_limits(
    options: Namespace, model: pykmeans.Segmenter, dataset: Dataset
) -> NDArray[np.int32]:
    """Return the cluster of each row of `dataset` under the size limits of `options`."""
    rows = model._encode_query(dataset.coded_table)
    with translate_errors(dataset):
        return model._assign_encoded_rows(rows, dataset.weights, options.size_min, options.size_max)


def list_center_names(
    dataset: Dataset, summary: Summary, fixed_names: Sequence[str | None]
) -> list[str | None]:
    """Return `fixed_names`, and for each other zone the name of its row nearest to the center."""
    if summary.zones is None:
        return list(fixed_names)
    zones, column_index = summary.zones, find_name_column(dataset)
    names = read_names(dataset, column_index, zones.nearest_rows.clip(0))
    for cluster, row in enumerate(zones.nearest_rows):
        if cluster < len(fixed_names) and fixed_names[cluster]:
            names[cluster] = fixed_names[cluster]
        elif row < 0:
            names[cluster] = None
        elif names[cluster] and not np.allclose(
            dataset.values[row], summary.centers[cluster], rtol=0, atol=1e-9
        ):
            names[cluster] = f"near {names[cluster]}"
    return names


@contextmanager
def translate_errors(dataset: Dataset, fixed: FixedCenters | None = None) -> Iterator[None]:
    """Restate errors about size limits and fixed centers in terms of options and lines."""
    # This imports scikit-learn, which the command imports while it reads the table.
    from pykmeans.estimators.constraints import UnmatchedCenterError
    from pykmeans.validation.size_limits import HeavyRowError

    try:
        yield
    except UnmatchedCenterError as error:
        assert fixed is not None
        raise CommandError(
            f"{fixed.positions[error.center_index]}: with --algorithm medoids, each fixed center "
            "must equal a row of its own in the table, but this one does not. Add it as a row, of "
            "weight 0 if you use --weight."
        ) from None
    except HeavyRowError as error:
        raise ValueError(
            f"{dataset.format_line(error.row_index)}: the weight {format_exactly(error.weight)} "
            f"is above --size-max, which allows {format_number(error.capacity)} in one cluster. "
            "Raise the limit, or divide the row into several at the same position."
        ) from None
    except ValueError as error:
        message = PARAMETER.sub(
            lambda match: OPTION_BY_PARAMETER[match[1]] + " " * len(match[2]), str(error)
        )
        raise ValueError(message) from None
