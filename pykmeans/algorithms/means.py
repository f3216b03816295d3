"""The exact means of labeled rows."""

from pykmeans.arrays.types import Centers, Labels, LocalRows, Weights
from pykmeans.backends.protocol import LocalBackend


def compute_means(
    backend: LocalBackend, rows: LocalRows, weights: Weights, labels: Labels, defaults: Centers
) -> Centers:
    """Each cluster's correctly rounded mean. An empty cluster gets its row of `defaults`."""
    running_sums = backend.create_running_sums(defaults)
    return backend.accumulate_batch(rows, weights, defaults, running_sums, labels)[0]
