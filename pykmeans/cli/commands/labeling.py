"""Applies a fitted model to a dataset: its labels, its labeled rows and its audit."""

from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

import pykmeans
from pykmeans import progress
from pykmeans.arrays import scratch
from pykmeans.cli.errors import CommandError
from pykmeans.cli.read.dataset import Dataset
from pykmeans.cli.write.tables import write_labeled_rows

BLOCK_CELLS = 1 << 21


def predict_labels(model: pykmeans.Segmenter, dataset: Dataset) -> NDArray[np.int32]:
    """Return the cluster of each row of `dataset`, in memory that does not grow with the rows."""
    labels = scratch.allocate_array((len(dataset.values),), np.int32)
    for rows in scratch.iterate_blocks(dataset.values.shape, BLOCK_CELLS):
        labels[rows] = model.predict(dataset.coded_table.select_rows(rows))
    return labels


def write_clustered_rows(
    path: Path,
    dataset: Dataset,
    model: pykmeans.Segmenter,
    labels: NDArray[np.int32],
    file: BinaryIO,
) -> None:
    """Write the table to `file` with `cluster` and `distance` columns, in the format of `path`."""

    def compute_distances(rows: slice) -> NDArray[Any]:
        return model.distances(dataset.coded_table.select_rows(rows), labels[rows])

    write_labeled_rows(
        file, path, dataset, {"cluster": labels.__getitem__, "distance": compute_distances}
    )


def audit_model(model: pykmeans.Segmenter, dataset: Dataset, row_count: Any) -> pykmeans.Report:
    """Return the report of `pykmeans.verify` on `row_count` rows: a number, "auto" or "all"."""
    with progress.bar("Auditing"):
        return pykmeans.verify(dataset.coded_table, model, dataset.weights, rows=row_count)


def require_auditable(estimator: Any, source: str | Path) -> None:
    """Raise CommandError, which names `source`, if `pykmeans.verify` refuses `estimator`."""
    # This imports every estimator, which is slow.
    from pykmeans.analysis.verify import require_hard_assignment

    try:
        require_hard_assignment(estimator)
    except ValueError as error:
        raise CommandError(f"{source}: {error}") from None
