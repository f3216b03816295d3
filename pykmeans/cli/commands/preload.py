"""Overlaps the import of scikit-learn with the reading of the input."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import pykmeans
from pykmeans.arrays import scratch

# If this many bytes do not fit, the import finishes first, so that the readers' memory budgets
# account for it.
CONCURRENT_IMPORT_BYTES = 512 << 20


@contextmanager
def preload_estimators() -> Iterator[None]:
    """Import the estimators in a thread while the `with` block runs.

    The import takes as long as reading a million rows, and the readers release the GIL.
    """

    def import_kmeans() -> None:
        # The first use in the main thread raises the error again.
        with suppress(ImportError):
            _ = pykmeans.KMeans

    has_enough_memory = scratch.has_memory_for(CONCURRENT_IMPORT_BYTES)
    thread = threading.Thread(target=import_kmeans)
    thread.start()
    if not has_enough_memory:
        thread.join()
    try:
        yield
    finally:
        thread.join()
